//! GraphQL types and resolvers for users and tokens.

use std::sync::Arc;

use async_graphql::{ComplexObject, Context, Object, Result};
use watchbill_base::{
    api::{Paged, batched, caller, editor, object, page_cost, referenced},
    auth::{Caller, Permission},
    edits::{EditVersion, Editable},
    paging::PageRequest,
};
use watchbill_entity::{
    SupervisorId, Timestamp, TokenId, UserId, older_secret, token,
    user::{self, Role},
};
use watchbill_macros::boxed_resolvers;

use super::{
    SignInThrottle,
    rotation::{self, OlderSecrets},
    sessions,
    tokens::{self, CreateTokenInput},
    users::{self, CreateUserInput, UpdateUserInput},
};

object! {
    /// Whoever is making the request.
    Me from caller: &Caller {
        /// What the audit log calls them.
        name: String = caller.actor.label.clone(),
        /// What they may do.
        role: Role,
        /// The subtree they are limited to; null is the whole server.
        supervisor_id: Option<SupervisorId> = caller.scope,
        /// Whether they may decide the approvals that their role allows.
        can_approve: bool,
    }
}

object! {
    /// A person who signs in.
    User from user: user::Model {
        /// Pass it as `basedOn` with an update.
        edit_version: EditVersion = user.edit_version(),
        /// Its id.
        id: UserId,
        /// The name they sign in with.
        username: String,
        /// What they may do.
        role: Role,
        /// The subtree they are limited to; null is the whole server.
        supervisor_id: Option<SupervisorId>,
        /// Names that a policy can ask for approval by.
        groups: Vec<String> = user.groups.0,
        /// Whether they sign in through OpenID Connect, which then sets their role, subtree and groups.
        is_from_provider: bool = user.identity.is_some(),
        /// A disabled user cannot sign in.
        disabled: bool,
        /// Their member ID in Slack, under which they may press its buttons.
        slack_user_id: Option<String>,
        /// When it was created.
        created_at: Timestamp,
        /// When it last changed.
        updated_at: Timestamp,
    }
}

object! {
    /// An API token, without its secret.
    #[graphql(complex)]
    Token from token: token::Model {
        /// Its id.
        id: TokenId,
        /// What the audit log calls it.
        name: String,
        /// What it may do.
        role: Role,
        /// The subtree it is limited to; null is the whole server.
        supervisor_id: Option<SupervisorId>,
        /// Whether it may decide approvals.
        can_approve: bool,
        /// The one agent that it acts for.
        agent: Option<String>,
        /// Whether it acts for the agents that it registers.
        fleet: bool,
        /// The person behind it. Unless it is an AGENT token, it has no more than they have now.
        owner_id: Option<UserId>,
        /// Who made it.
        created_by: String,
        /// When it was created.
        created_at: Timestamp,
        /// When it stops working.
        expires_at: Option<Timestamp>,
        /// When it was revoked.
        revoked_at: Option<Timestamp>,
        /// When its present secret was last used, to the minute.
        last_used_at: Option<Timestamp>,
        /// When it got its present secret, if that is not its first.
        rotated_at: Option<Timestamp>,
    }
}

object! {
    /// A secret that a token had before it was rotated.
    OlderSecret from secret: older_secret::Model {
        /// When it stops working.
        expires_at: Timestamp,
        /// When it was last used, to the minute.
        last_used_at: Option<Timestamp>,
    }
}

object! {
    /// What offboarding a person has done.
    Offboarding from done: super::Offboarded {
        /// The person, now disabled.
        user: User = done.user.into(),
        /// The tokens that acted for them.
        revoked: Vec<Token> = done.revoked.into_iter().map(Into::into).collect(),
        /// Their AGENT tokens, which go on working. Rotate these, since they may know the secrets.
        handed_over: Vec<Token> = done.handed_over.into_iter().map(Into::into).collect(),
        /// How many of their votes on pending calls no longer count.
        votes_dropped: usize,
        /// How many of their allowances have ended.
        allowances_ended: usize,
    }
}

#[boxed_resolvers]
#[ComplexObject]
impl Token {
    /// The secrets from before a rotation that still work.
    async fn older_secrets(&self, ctx: &Context<'_>) -> Result<Vec<OlderSecret>> {
        let secrets = batched::<OlderSecrets>(ctx, self.id).await?.filter(|_| self.revoked_at.is_none());
        Ok(secrets.into_iter().flat_map(|secrets| secrets.0).map(Into::into).collect())
    }
    /// The username of the person behind it.
    async fn owner(&self, ctx: &Context<'_>) -> Result<Option<String>> {
        Ok(referenced::<user::Model, user::Model>(ctx, self.owner_id).await?.map(|owner| owner.username))
    }
}

object! {
    /// A new token.
    IssuedToken from issued: tokens::IssuedToken {
        /// The secret. It is shown this once.
        token: String,
        /// Everything else about it.
        record: Token = issued.record.into(),
    }
}

#[derive(Default)]
pub struct AccountQuery;

#[boxed_resolvers]
#[Object]
impl AccountQuery {
    /// Whoever is making the request.
    async fn me(&self, ctx: &Context<'_>) -> Result<Me> {
        caller(ctx).require(Permission::Read)?;
        Ok(caller(ctx).into())
    }

    /// Users, by name. Admins and auditors only.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn users(&self, ctx: &Context<'_>, first: Option<i32>, after: Option<String>) -> Paged<User> {
        Ok(users::list(caller(ctx), PageRequest { first, after }).await?.into_connection())
    }

    /// One token. Admins and auditors only.
    async fn token(&self, ctx: &Context<'_>, id: TokenId) -> Result<Token> {
        Ok(tokens::get(caller(ctx), id).await?.into())
    }

    /// Tokens, newest first. Admins and auditors only.
    #[graphql(complexity = "page_cost(first, child_complexity)")]
    async fn tokens(
        &self,
        ctx: &Context<'_>,
        #[graphql(
            default,
            desc = "Only the AGENT tokens that still work, though their owner is no longer an admin."
        )]
        to_hand_over: bool,
        first: Option<i32>,
        after: Option<String>,
    ) -> Paged<Token> {
        Ok(tokens::list(caller(ctx), to_hand_over, PageRequest { first, after }).await?.into_connection())
    }
}

#[derive(Default)]
pub struct AccountMutation;

#[boxed_resolvers]
#[Object]
impl AccountMutation {
    /// Creates a user. Admins only.
    async fn create_user(&self, ctx: &Context<'_>, input: CreateUserInput) -> Result<User> {
        Ok(users::create(caller(ctx), input).await?.into())
    }

    /// Changes another user, and ends their sessions. Admins only.
    async fn update_user(
        &self,
        ctx: &Context<'_>,
        id: UserId,
        input: UpdateUserInput,
        based_on: Option<EditVersion>,
    ) -> Result<User> {
        Ok(users::update(&editor(ctx, based_on), id, input).await?.into())
    }

    /// Changes the signed-in user's password, and ends their other sessions.
    async fn change_password(
        &self,
        ctx: &Context<'_>,
        #[graphql(secret)] current_password: String,
        #[graphql(secret)] new_password: String,
    ) -> Result<User> {
        let throttle = ctx.data::<Arc<SignInThrottle>>()?;
        Ok(users::change_password(caller(ctx), throttle, current_password, new_password).await?.into())
    }

    /// A dashboard path that signs the user in, once, within a day. Admins only.
    async fn create_sign_in_link(&self, ctx: &Context<'_>, user_id: UserId) -> Result<String> {
        Ok(sessions::create_link(caller(ctx), user_id).await?)
    }

    /// Creates an API token. Admins only.
    async fn create_token(&self, ctx: &Context<'_>, input: CreateTokenInput) -> Result<IssuedToken> {
        Ok(tokens::create(caller(ctx), input).await?.into())
    }

    /// Makes an admin, by default the caller, the owner of an AGENT token. Its secret stays the same. Admins only.
    async fn hand_over_token(
        &self,
        ctx: &Context<'_>,
        id: TokenId,
        user_id: Option<UserId>,
    ) -> Result<Token> {
        Ok(tokens::hand_over(caller(ctx), id, user_id).await?.into())
    }

    /// Gives a token a new secret. It keeps its id and its agents. Admins only.
    async fn rotate_token(
        &self,
        ctx: &Context<'_>,
        id: TokenId,
        #[graphql(desc = "How much longer its older secrets work: up to 90 days. The default is one day.")]
        overlap_seconds: Option<u32>,
    ) -> Result<IssuedToken> {
        Ok(rotation::rotate(caller(ctx), id, overlap_seconds).await?.into())
    }

    /// Gives one fleet token's agents to another, and answers with their names. Admins only.
    async fn pass_agents(
        &self,
        ctx: &Context<'_>,
        from_token_id: TokenId,
        to_token_id: TokenId,
    ) -> Result<Vec<String>> {
        Ok(rotation::pass_agents(caller(ctx), from_token_id, to_token_id).await?)
    }

    /// Disables a person, and ends their sessions, tokens, votes and allowances. Admins only.
    async fn offboard_user(
        &self,
        ctx: &Context<'_>,
        id: UserId,
        #[graphql(desc = "The admin who gets their AGENT tokens. The default is the caller.")]
        hand_over_to: Option<UserId>,
    ) -> Result<Offboarding> {
        Ok(super::offboard(caller(ctx), id, hand_over_to).await?.into())
    }

    /// Says who a user is in Slack, or with null that they are nobody there. Admins of the whole server only.
    async fn set_slack_user(
        &self,
        ctx: &Context<'_>,
        id: UserId,
        slack_user_id: Option<String>,
    ) -> Result<User> {
        Ok(users::set_slack_user(caller(ctx), id, slack_user_id).await?.into())
    }

    /// Revokes a token, and closes its sockets. Admins only.
    async fn revoke_token(&self, ctx: &Context<'_>, id: TokenId) -> Result<Token> {
        Ok(tokens::revoke(caller(ctx), id).await?.into())
    }
}
