//! Carries an MCP server's questions to the client whose call it is serving, and the answers back.
//!
//! A client of the earlier revision is asked on the call's own stream, and posts its answer. One of the current
//! revision gets the question as the call's result, and makes the call again with the answer. Either way the call stays
//! on the node that checked it, and the answer may reach any node, so it travels through the database.

use std::time::Duration;

use rmcp::{
    ErrorData, RoleServer,
    model::{
        CallToolResponse, InputRequest, InputRequests, InputRequiredResult, InputResponses, ServerResult,
    },
    service::RequestContext,
};
use sea_orm::{ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, sea_query::Expr};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use watchbill_base::{
    bulk,
    db::{Lock, Tx, Wake},
    encryption,
    error::{Error, Result},
    feed::Actor,
};
use watchbill_entity::{
    AnyId,
    gateway_question::{Column, Entity, Model},
};

use super::GatewayRequest;

/// How long a person has to answer.
const ANSWER_DEADLINE: Duration = Duration::from_secs(600);
/// Catches a wake-up that was lost between nodes.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub(super) type CallReply = std::result::Result<CallToolResponse, ErrorData>;

/// The request that waits to hear what a call does next.
pub(super) enum ReplyTo {
    FirstRequest(oneshot::Sender<CallReply>),
    /// The request that answered this question, on any node.
    Answerer(AnyId),
    Nobody,
}

impl GatewayRequest {
    pub(super) async fn reply(&self, to: ReplyTo, reply: CallReply) {
        match to {
            ReplyTo::FirstRequest(request) => drop(request.send(reply)),
            ReplyTo::Answerer(id) => {
                if let Err(error) = self.fill(id, Column::Reply, json!(reply.map(ServerResult::from))).await {
                    tracing::warn!(%error, "a forwarded call's result could not be passed on");
                }
            }
            ReplyTo::Nobody => {}
        }
    }

    /// Puts a server's questions to the client. `None` if it cannot be asked, or does not answer.
    pub(super) async fn ask(
        &self,
        requests: InputRequests,
        context: &RequestContext<RoleServer>,
        reply_to: &mut ReplyTo,
    ) -> Result<Option<InputResponses>> {
        // A server may not borrow the client's model or see its folders, since no policy would judge that.
        if !requests.values().all(|request| matches!(request, InputRequest::Elicitation(_))) {
            return Ok(None);
        }
        let Some(capabilities) = context.meta.client_capabilities() else {
            return self.ask_on_stream(requests, context).await;
        };
        if capabilities.elicitation.is_none() {
            return Ok(None);
        }
        let id = self.open_question().await?;
        let question = InputRequiredResult::new(Some(requests), Some(id.to_string()));
        self.reply(std::mem::replace(reply_to, ReplyTo::Nobody), Ok(question.into())).await;
        let answers = self.wait_for(id, |question| question.answer).await?;
        match answers {
            Some(_) => *reply_to = ReplyTo::Answerer(id),
            None => self.close_question(id).await?,
        }
        Ok(answers)
    }

    async fn ask_on_stream(
        &self,
        requests: InputRequests,
        context: &RequestContext<RoleServer>,
    ) -> Result<Option<InputResponses>> {
        let mut answers = InputResponses::new();
        for (key, request) in requests {
            let id = self.open_question().await?;
            let request = json!(request);
            let message =
                json!({"jsonrpc": "2.0", "id": id, "method": request["method"], "params": request["params"]});
            drop(self.own_messages.unbounded_send(message));
            let answer =
                context.ct.run_until_cancelled(self.wait_for::<Value>(id, |question| question.answer)).await;
            self.close_question(id).await?;
            // A client that cannot show a question answers with an error, which has no result.
            let Some(answer) = answer.transpose()?.flatten().filter(Value::is_object) else {
                return Ok(None);
            };
            answers.insert(key, answer);
        }
        Ok(Some(answers))
    }

    /// Takes the answer that a client of the earlier revision posts. Returns false if the body is something else.
    pub async fn take_posted_answer(&self, body: &[u8]) -> Result<bool> {
        #[derive(serde::Deserialize)]
        struct Posted {
            id: AnyId,
            method: Option<serde::de::IgnoredAny>,
            #[serde(default)]
            result: Value,
        }
        let Ok(Posted { id, method: None, result }) = serde_json::from_slice(body) else { return Ok(false) };
        self.fill(id, Column::Answer, result).await.map(|_| true)
    }

    /// Takes the answers with which a client of the current revision makes its call again, and waits for what the call
    /// does next. Nothing is forwarded anew, so the call needs no second check, and the answers count only once.
    pub(super) async fn continue_call(&self, state: &str, answers: InputResponses) -> Result<CallReply> {
        let closed = || Error::conflict("that question is no longer open");
        let id = state.parse().map_err(|_| closed())?;
        if !self.fill(id, Column::Answer, json!(answers)).await? {
            return Err(closed());
        }
        let reply = self
            .wait_for::<std::result::Result<ServerResult, ErrorData>>(id, |question| question.reply)
            .await?;
        self.close_question(id).await?;
        match reply {
            Some(Ok(ServerResult::CallToolResult(result))) => Ok(Ok(result.into())),
            Some(Ok(ServerResult::InputRequiredResult(more))) => Ok(Ok(more.into())),
            Some(Err(refusal)) => Ok(Err(refusal)),
            _ => Err(Error::conflict("the call's result was lost, and it may have had its effect")),
        }
    }

    async fn begin(&self) -> Result<Tx> {
        self.caller.app.begin(Actor::system(), Lock::Shared).await
    }

    async fn open_question(&self) -> Result<AnyId> {
        let tx = self.begin().await?;
        Entity::delete_many().filter(Column::ExpiresAt.lt(tx.now)).exec(&tx).await?;
        let id = AnyId::generate();
        let question = Model {
            id,
            owner: self.owner(),
            answer: None,
            reply: None,
            expires_at: tx.now + ANSWER_DEADLINE,
        };
        bulk::insert_all(&tx, vec![question.into_active_model()]).await?;
        tx.commit().await.map(|()| id)
    }

    async fn close_question(&self, id: AnyId) -> Result<()> {
        let tx = self.begin().await?;
        Entity::delete_by_id(id).exec(&tx).await?;
        tx.commit().await
    }

    /// Sets a column of an open question of this client's, unless it is set already.
    async fn fill(&self, id: AnyId, column: Column, value: Value) -> Result<bool> {
        let value = encryption::encrypt(&self.caller.app.digest_key, &value)?;
        let tx = self.begin().await?;
        let change = Entity::update_many()
            .col_expr(column, Expr::value(value))
            .col_expr(Column::ExpiresAt, Expr::value(tx.now + ANSWER_DEADLINE + self.upstream.timeout()))
            .filter(Column::Id.eq(id))
            .filter(Column::Owner.eq(self.owner()))
            .filter(Column::ExpiresAt.gt(tx.now))
            .filter(column.is_null());
        let is_filled = change.exec(&tx).await?.rows_affected == 1;
        tx.wake(Wake::Questions);
        tx.commit().await.map(|()| is_filled)
    }

    /// Waits for a column of a question. `None` once the question has expired, or the server stops.
    async fn wait_for<T: DeserializeOwned>(
        &self,
        id: AnyId,
        column: fn(Model) -> Option<String>,
    ) -> Result<Option<T>> {
        let app = &self.caller.app;
        let mut changed = app.db.wakers.questions.subscribe();
        loop {
            let next_look = app.clock.now() + POLL_INTERVAL;
            let open = Entity::find_by_id(id).filter(Column::ExpiresAt.gt(app.clock.now()));
            let Some(question) = open.one(&app.db).await? else { return Ok(None) };
            if let Some(stored) = column(question) {
                return Ok(encryption::decrypt(&app.digest_key, &stored));
            }
            tokio::select! {
                _ = changed.changed() => {}
                () = app.clock.sleep_until(next_look) => {}
                () = app.stopping.cancelled() => return Ok(None),
            }
        }
    }
}
