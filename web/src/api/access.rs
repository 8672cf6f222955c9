//! GraphQL operations for users, tokens and the signed-in account.

use super::{
    schema,
    types::{ByIdFields, DateTime, EditVersion, Id, PageInfo, PagingFields, Role},
};

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Me {
    pub name: String,
    pub role: Role,
    pub supervisor_id: Option<Id>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct WhoAmI {
    pub me: Me,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct User {
    pub id: Id,
    pub username: String,
    pub role: Role,
    pub supervisor_id: Option<Id>,
    pub groups: Vec<String>,
    pub disabled: bool,
    pub is_from_provider: bool,
    pub slack_user_id: Option<String>,
    pub created_at: DateTime,
    pub edit_version: EditVersion,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct UserConnection {
    pub nodes: Vec<User>,
    pub page_info: PageInfo,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Paging")]
pub struct Users {
    #[arguments(first: 50, after: $after)]
    pub users: UserConnection,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Token {
    pub id: Id,
    pub name: String,
    pub role: Role,
    pub supervisor_id: Option<Id>,
    pub can_approve: bool,
    pub agent: Option<String>,
    pub fleet: bool,
    pub owner: Option<String>,
    pub created_by: String,
    pub created_at: DateTime,
    pub expires_at: Option<DateTime>,
    pub revoked_at: Option<DateTime>,
    pub last_used_at: Option<DateTime>,
    pub rotated_at: Option<DateTime>,
    pub older_secrets: Vec<OlderSecret>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct OlderSecret {
    pub expires_at: DateTime,
    pub last_used_at: Option<DateTime>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct TokenConnection {
    pub nodes: Vec<Token>,
    pub page_info: PageInfo,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Paging")]
pub struct Tokens {
    #[arguments(first: 50, after: $after)]
    pub tokens: TokenConnection,
    #[arguments(toHandOver: true, first: 50)]
    #[cynic(rename = "tokens", alias)]
    pub to_hand_over: TokenConnection,
}

#[derive(cynic::InputObject)]
pub struct CreateUserInput {
    pub username: String,
    pub password: String,
    pub role: Role,
    pub supervisor_id: Option<Id>,
    pub groups: Vec<String>,
}

#[derive(cynic::InputObject)]
pub struct UpdateUserInput {
    pub role: Option<Role>,
    pub supervisor_id: Option<Id>,
    pub groups: Vec<String>,
    pub password: Option<String>,
}

#[derive(cynic::InputObject)]
pub struct CreateTokenInput {
    pub name: String,
    pub role: Role,
    pub supervisor_id: Option<Id>,
    pub can_approve: bool,
    pub agent: Option<String>,
    pub fleet: bool,
    pub expires_at: Option<DateTime>,
}

#[derive(cynic::QueryVariables)]
pub struct UserSwitch {
    pub id: Id,
    pub disabled: bool,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "UserSwitch")]
pub struct SwitchUser {
    #[arguments(id: $id, input: { disabled: $disabled })]
    pub update_user: User,
}

#[derive(cynic::QueryVariables)]
pub struct NewUser {
    pub input: CreateUserInput,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewUser")]
pub struct CreateUser {
    #[arguments(input: $input)]
    pub create_user: User,
}

#[derive(cynic::QueryVariables)]
pub struct UserChange {
    pub id: Id,
    pub input: UpdateUserInput,
    pub based_on: Option<EditVersion>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "UserChange")]
pub struct UpdateUser {
    #[arguments(id: $id, input: $input, basedOn: $based_on)]
    pub update_user: User,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct CreateSignInLink {
    #[arguments(userId: $id)]
    pub create_sign_in_link: String,
}

#[derive(cynic::QueryVariables)]
pub struct Passwords {
    pub current: String,
    pub new: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Passwords")]
pub struct ChangePassword {
    #[arguments(currentPassword: $current, newPassword: $new)]
    pub change_password: User,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct IssuedToken {
    pub token: String,
    pub record: TokenName,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Token")]
pub struct TokenName {
    pub id: Id,
    pub name: String,
}

#[derive(cynic::QueryVariables)]
pub struct NewToken {
    pub input: CreateTokenInput,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "NewToken")]
pub struct CreateToken {
    #[arguments(input: $input)]
    pub create_token: IssuedToken,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct RevokeToken {
    #[arguments(id: $id)]
    pub revoke_token: Token,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "ById")]
pub struct TakeOverToken {
    #[arguments(id: $id)]
    pub hand_over_token: Token,
}

#[derive(cynic::QueryVariables)]
pub struct Rotation {
    pub id: Id,
    pub overlap_seconds: i32,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Rotation")]
pub struct RotateToken {
    #[arguments(id: $id, overlapSeconds: $overlap_seconds)]
    pub rotate_token: IssuedToken,
}

#[derive(cynic::QueryVariables)]
pub struct Handover {
    pub id: Id,
    pub to: Id,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Handover")]
pub struct PassAgents {
    #[arguments(fromTokenId: $id, toTokenId: $to)]
    pub pass_agents: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Offboarding {
    pub revoked: Vec<TokenName>,
    pub handed_over: Vec<TokenName>,
    pub votes_dropped: i32,
    pub allowances_ended: i32,
}

#[derive(cynic::QueryVariables)]
pub struct Leaver {
    pub id: Id,
    pub hand_over_to: Option<Id>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "Leaver")]
pub struct Offboard {
    #[arguments(id: $id, handOverTo: $hand_over_to)]
    pub offboard_user: Offboarding,
}

#[derive(cynic::QueryVariables)]
pub struct SlackUser {
    pub id: Id,
    pub slack_user_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Mutation", variables = "SlackUser")]
pub struct SetSlackUser {
    #[arguments(id: $id, slackUserId: $slack_user_id)]
    pub set_slack_user: User,
}
