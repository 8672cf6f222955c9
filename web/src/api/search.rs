//! The GraphQL query behind the search palette.

use super::{schema, types::Id};

#[derive(Clone, Copy, Debug, PartialEq, Eq, cynic::Enum)]
pub enum SearchKind {
    Agent,
    Supervisor,
    Team,
    Policy,
    Run,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct SearchHit {
    pub kind: SearchKind,
    pub id: Id,
    pub name: String,
}

#[derive(cynic::QueryVariables)]
pub struct Text {
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query", variables = "Text")]
pub struct Search {
    #[arguments(text: $text)]
    pub search: Vec<SearchHit>,
}
