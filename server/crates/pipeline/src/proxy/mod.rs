//! What the model proxy asks of the pipeline: to admit a call and reserve its cost, and later to settle it.

mod admit;
mod conversations;
mod duplicates;
mod rate;
mod rows;
mod settle;

use std::time::Duration;

use watchbill_base::{
    app::App,
    auth::Caller,
    db,
    error::{Error, Result},
    feed::Actor,
};
use watchbill_entity::{AnyId, event::DenialCause};
use watchbill_policy::Event;

pub use self::conversations::{ReplyKeys, RequestKeys};
pub(crate) use self::rows::ProxyRows;
use crate::{
    Pipeline,
    submission::{Outcome, Work},
};

/// A reservation that its node has not renewed for this long stands as spent.
pub const RESERVATION_LEASE: Duration = Duration::from_secs(30);

/// Begins the ids that the proxy makes for checks, messages and conversations.
pub const ID_PREFIX: &str = "proxy-";

pub struct Admission {
    /// That of its reservation.
    pub id: AnyId,
    /// A `model_call` with its `model_request`. With no `conversation`, that is recognised by `keys`.
    pub request: Event,
    pub replies: u64,
    /// `None` for an embedding, which has no messages.
    pub keys: Option<RequestKeys>,
    /// The messages and results that have come since the model's last reply. A result comes with the provider's id for
    /// its call.
    pub news: Vec<(Event, Option<String>)>,
    /// Whether the request repeats earlier turns, which have not been reported.
    pub has_unreported_turns: bool,
}

pub enum Admitted {
    Go(Permit),
    /// The conversation is new to the proxy. Report its earlier turns under this name, and ask again.
    NeedsEarlierTurns(String),
    Denied(Refused),
    /// The error is that of a rate limit.
    TooSoon(Error),
}

pub struct Refused {
    pub cause: DenialCause,
    pub reason: String,
    /// Only the reservations of other calls stand in its way.
    pub is_temporary: bool,
}

pub struct Permit {
    pub conversation: Option<String>,
    pub captures_content: bool,
    /// The output tokens that are reserved.
    pub output_tokens: u64,
    /// The limit that the request must be given.
    pub lowered_limit: Option<u64>,
    /// The provider's ids of the calls that were taken out of the reply that it continues.
    pub denied_calls: Vec<String>,
}

pub struct Settlement {
    pub id: AnyId,
    /// The `model_call`, with its usage.
    pub call: Event,
    pub message: Option<Event>,
    /// An embedding is no turn of its conversation.
    pub is_turn: bool,
    /// `None` if the client gets no whole reply.
    pub keys: Option<ReplyKeys>,
}

impl Pipeline {
    /// Once this has answered `Go`, the reservation is on disk.
    pub async fn admit_model_call(
        &self,
        caller: &Caller,
        admission: Admission,
    ) -> Result<(Admission, Admitted)> {
        caller.require_agent_name(&admission.request.agent)?;
        self.admit_rate(caller, 1 + admission.news.len())?;
        match self.submit(caller, Work::Admit(Box::new(admission))).await? {
            (Work::Admit(admission), Outcome::Admitted(answer)) => Ok((*admission, answer)),
            _ => Err(Error::internal("an admission was answered as something else")),
        }
    }

    /// Reports the call in place of its reservation, and returns what it cost. Settling it again changes nothing. It needs
    /// no caller, since the money is spent even if the token has been revoked meanwhile.
    pub async fn settle_model_call(&self, app: &App, sender: Actor, settlement: Settlement) -> Result<f64> {
        let caller = Caller::internal(app, sender, None);
        let settling = self.submit(&caller, Work::Settle(Box::new(settlement)));
        match db::with_deadline(db::RESPONSE_DEADLINE, settling).await?.1 {
            Outcome::Settled(cost) => Ok(cost),
            _ => Err(Error::internal("a settlement was answered as something else")),
        }
    }
}
