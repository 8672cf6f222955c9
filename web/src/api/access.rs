use super::{schema, types::Role};

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
pub struct Me {
    pub name: String,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq, cynic::QueryFragment)]
#[cynic(graphql_type = "Query")]
pub struct WhoAmI {
    pub me: Me,
}
