//! Finds events by what a policy said about them, in the stored JSON. Quotes inside text are
//! escaped there, so nothing that an agent sends can pass for a finding.

use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait,
    sea_query::{Expr, ExprTrait},
};
use watchbill_entity::{Id, event::Column, snapshot};
use watchbill_policy::Truth;

/// The events that the policy judged, whatever it said.
pub fn judged_by(policy_id: Id) -> Expr {
    // A list of judges is an array, and surroundings are an object.
    let lists = snapshot::Entity::find().filter(snapshot::Column::Body.like(format!("[%{policy_id}%")));
    Column::Judges.in_subquery(lists.select_only().column(snapshot::Column::Digest).into_query())
}

/// What a policy said, of the events that it judged.
pub struct Found(pub Id);

impl Found {
    pub fn result(&self, result: Truth) -> Expr {
        match result {
            Truth::False => self.followed_by("").not(),
            _ => self.followed_by(&format!(r#","result":"{result}""#)),
        }
    }

    pub fn match_in_shadow(&self) -> Expr {
        self.followed_by(r#","result":"true","shadow":true"#)
    }

    fn followed_by(&self, rest: &str) -> Expr {
        Column::Decision.like(format!(r#"%{{"policy_id":"{}"{rest}%"#, self.0))
    }
}
