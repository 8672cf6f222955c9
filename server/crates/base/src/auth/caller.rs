//! The authenticated caller, and the checks of role and scope that operations make.

use std::{sync::Arc, time::Duration};

use sea_orm::ConnectionTrait;
use watchbill_entity::{Id, RunId, SupervisorId, Timestamp, TokenId, agent, supervisor, token, user::Role};

use super::{Credential, Subtree, authenticate};
use crate::{
    app::App,
    db::{self, Lock, Record, Tx},
    error::{Error, Result},
    feed::{Actor, Audited},
};

#[derive(Clone, Copy, Debug)]
pub enum Permission {
    Read,
    /// Reading the audit log, users and tokens.
    Audit,
    Operate,
    Administer,
    /// Sending events and checks. Operators lack this permission: made-up events could trigger a policy that
    /// restarts an agent, and restarting by hand needs an admin.
    ActAsAgent,
    /// Taking and answering commands and tasks, and using the gateway.
    TakeWork,
}

impl Permission {
    fn roles(self) -> (&'static [Role], &'static str) {
        match self {
            Self::Read => (
                &[Role::Viewer, Role::Auditor, Role::Operator, Role::Admin],
                "VIEWER, AUDITOR, OPERATOR or ADMIN",
            ),
            Self::Audit => (&[Role::Auditor, Role::Admin], "AUDITOR or ADMIN"),
            Self::Operate => (&[Role::Operator, Role::Admin], "OPERATOR or ADMIN"),
            Self::Administer => (&[Role::Admin], "ADMIN"),
            Self::ActAsAgent | Self::TakeWork => (&[Role::Agent, Role::Admin], "AGENT or ADMIN"),
        }
    }
}

/// An authenticated user or token, with the server that is being called.
#[derive(Clone)]
pub struct Caller {
    pub app: App,
    pub credential: Credential,
    pub actor: Actor,
    pub role: Role,
    /// The subtree that the caller is limited to; `None` is the whole server.
    pub scope: Option<SupervisorId>,
    pub can_approve: bool,
    /// A user's groups. Tokens have none.
    pub groups: Vec<String>,
    pub expires_at: Option<Timestamp>,
    /// The token's row, if the caller presented a stored token.
    pub token: Option<Arc<token::Model>>,
    /// The signed-in user, or the user who owns the token.
    pub person: Option<Actor>,
    /// The agent's name, if the caller presented a reporting token, which may only report and check as that agent.
    pub reports_for: Option<String>,
    /// Set when the server acts for a run.
    pub run: Option<RunOrigin>,
    pub preconditions: super::Preconditions,
}

/// The run on whose behalf the server makes a request.
#[derive(Clone)]
pub struct RunOrigin {
    pub id: RunId,
    /// The chain of agents that delegated the work, in order.
    pub agent_path: Vec<String>,
    /// The identities of whoever started the run.
    pub requesters: Vec<String>,
    /// How long a person has to answer an approval, unless a policy sets another deadline.
    pub deadline: Duration,
}

impl Caller {
    /// A caller for the server itself, acting for `actor` with an admin's rights over `scope`. It cannot approve.
    pub fn internal(app: &App, actor: Actor, scope: Option<SupervisorId>) -> Self {
        Self {
            app: app.clone(),
            credential: Credential::Internal,
            actor,
            role: Role::Admin,
            scope,
            can_approve: false,
            groups: Vec::new(),
            expires_at: None,
            token: None,
            person: None,
            reports_for: None,
            run: None,
            preconditions: Default::default(),
        }
    }

    /// A stable key for the token or user, under which leases and idempotency keys are stored: its id, or else its
    /// label.
    pub fn principal_key(&self) -> String {
        self.actor.id.map_or_else(|| self.actor.label.clone(), |id| id.to_string())
    }

    /// Authenticates the same credential again. Long-lived work calls this repeatedly, so that a revocation takes
    /// effect.
    pub async fn refresh(&self) -> Result<Self> {
        authenticate(&self.app, &self.credential).await
    }

    pub fn require(&self, permission: Permission) -> Result<()> {
        if matches!(permission, Permission::TakeWork) && self.reports_for.is_some() {
            return Err(Error::forbidden(
                "this is the token that wrap gives its program, which only reports and checks; use one of your own",
            ));
        }
        let (roles, names) = permission.roles();
        if roles.contains(&self.role) {
            return Ok(());
        }
        Err(Error::forbidden(format!("this needs the role {names}, and yours is {}", self.role)))
    }

    pub fn require_approver(&self, to: &str) -> Result<()> {
        if self.can_approve {
            Ok(())
        } else {
            Err(Error::forbidden(format!("a token needs `can_approve` to {to}")))
        }
    }

    /// Starts a transaction in the caller's name, if their role allows it.
    pub async fn begin(&self, permission: Permission, lock: Lock) -> Result<Tx> {
        self.require(permission)?;
        // Storing a repeated idempotency key fails a statement, which would spoil a commit shared with other
        // requests.
        let is_alone = self.preconditions.idempotency_key.is_some() && matches!(lock, Lock::Grouped);
        let tx = self.app.begin(self.actor.clone(), if is_alone { Lock::Shared } else { lock }).await?;
        self.use_idempotency_key(&tx).await.map(|()| tx)
    }

    /// Refuses unless the caller's scope covers `subtree`, where `None` is the whole server.
    pub async fn require_scope(
        &self,
        db: &impl ConnectionTrait,
        subtree: Option<SupervisorId>,
    ) -> Result<()> {
        if Subtree(self.scope).covers(db, subtree).await? { Ok(()) } else { Err(out_of_scope()) }
    }

    /// The record with this id, if it lies in the caller's scope.
    pub async fn fetch<R: Record + Audited>(&self, db: &impl ConnectionTrait, id: Id<R::Kind>) -> Result<R> {
        let record: R = db::get(db, id).await?;
        self.require_scope(db, record.owner()).await?;
        Ok(record)
    }

    /// [`Self::fetch`] for an operation that only reads.
    pub async fn read<R: Record + Audited>(&self, id: Id<R::Kind>) -> Result<R> {
        self.require(Permission::Read)?;
        self.fetch(&self.app.db, id).await
    }

    /// The supervisor with this id, if it lies in the caller's scope and has not been deleted.
    pub async fn supervisor(&self, db: &impl ConnectionTrait, id: SupervisorId) -> Result<supervisor::Model> {
        let supervisor: supervisor::Model = self.fetch(db, id).await?;
        match supervisor.deleted_at {
            Some(_) => Err(Error::not_found(format!("the supervisor {id} has been deleted"))),
            None => Ok(supervisor),
        }
    }

    /// Returns the scope for something that the caller creates: `wanted` if it is within the caller's scope, and by
    /// default that scope.
    pub async fn scope_to_grant(
        &self,
        db: &impl ConnectionTrait,
        wanted: Option<SupervisorId>,
    ) -> Result<Option<SupervisorId>> {
        match wanted.or(self.scope) {
            Some(id) => Ok(Some(self.supervisor(db, id).await?.id)),
            None => Ok(None),
        }
    }

    /// Checks `permission`, and returns the subtree that a list may show: that of `wanted`, or else the caller's
    /// whole scope.
    pub async fn subtree(&self, permission: Permission, wanted: Option<SupervisorId>) -> Result<Subtree> {
        self.require(permission)?;
        if let Some(id) = wanted {
            self.fetch::<supervisor::Model>(&self.app.db, id).await?;
        }
        Ok(Subtree(wanted.or(self.scope)))
    }

    /// The name of the agent that the token is bound to, if any.
    pub fn bound_agent(&self) -> Option<&str> {
        self.reports_for.as_deref().or_else(|| self.token.as_ref()?.agent.as_deref())
    }

    /// Picks the agent's name where a protocol has no field for it: `asked`, else the token's bound agent, else the
    /// token's name, else `otherwise`. Refuses a name that the token is not bound to.
    pub fn agent_name(&self, asked: Option<String>, otherwise: &str) -> Result<String> {
        let own = self.bound_agent().or(self.token.as_ref().map(|token| &*token.name));
        let name = self
            .app
            .config
            .limits
            .name("agent", asked.unwrap_or_else(|| own.unwrap_or(otherwise).to_owned()))?;
        self.require_agent_name(&name).map(|()| name)
    }

    /// Refuses a name other than the one that the token is bound to.
    pub fn require_agent_name(&self, name: &str) -> Result<()> {
        self.require(Permission::ActAsAgent)?;
        match self.bound_agent() {
            Some(bound) if bound != name => {
                Err(Error::forbidden(format!("this token acts only for the agent `{bound}`")))
            }
            _ => Ok(()),
        }
    }

    /// Refuses unless the caller may act for `agent`, whose supervisor is `supervisor`.
    pub fn require_agent(&self, agent: &agent::Model, supervisor: &supervisor::Model) -> Result<()> {
        let registrar = agent.registered_by.or(self.fleet_token().filter(|_| agent.awaits_token));
        self.require_may_act_for(&agent.name, registrar, supervisor.is_within(self.scope))
    }

    /// As [`Self::require_agent`], given only the facts that decide it instead of the whole rows.
    pub fn require_may_act_for(
        &self,
        name: &str,
        registered_by: Option<TokenId>,
        is_in_scope: bool,
    ) -> Result<()> {
        self.require_agent_name(name)?;
        if self.fleet_token().is_some_and(|token| registered_by != Some(token)) {
            return Err(Error::forbidden(format!("this fleet token did not register the agent `{name}`")));
        }
        if is_in_scope { Ok(()) } else { Err(out_of_scope()) }
    }

    pub fn is_user(&self) -> bool {
        matches!(self.credential, Credential::Session(_))
    }

    /// The names that count as this caller: its own, its token's creator's and its token's owner's. For a run, those
    /// of the requesters.
    pub fn identities(&self) -> Vec<String> {
        if let Some(run) = &self.run {
            return run.requesters.clone();
        }
        [&self.actor.label]
            .into_iter()
            .chain(self.token.iter().map(|token| &token.created_by))
            .chain(self.person.iter().map(|person| &person.label))
            .cloned()
            .collect()
    }

    /// Refuses unless the caller's scope covers `authority`, the scope of whoever made the thing that is to be
    /// changed. `who` and `did` describe that act in the error.
    pub async fn require_authority(
        &self,
        db: &impl ConnectionTrait,
        authority: Option<SupervisorId>,
        who: &str,
        did: &str,
    ) -> Result<()> {
        if Subtree(self.scope).covers(db, authority).await? {
            return Ok(());
        }
        Err(Error::forbidden(format!("{who} {did}, and has a wider scope than yours")))
    }

    /// The token's id, if it is a fleet token: one that acts for the agents that it registers.
    pub fn fleet_token(&self) -> Option<TokenId> {
        self.token.as_ref().filter(|token| token.fleet).map(|token| token.id)
    }
}

fn out_of_scope() -> Error {
    Error::forbidden("that lies outside the subtree that you are limited to")
}
