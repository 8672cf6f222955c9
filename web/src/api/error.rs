//! A request's failure, and its wording for people.

use std::fmt;

use serde_json::{Value, json};

use crate::format::sentence_case;

#[derive(Clone, Debug, PartialEq)]
pub struct ApiError {
    pub message: String,
    /// A GraphQL error's `extensions`.
    pub details: Value,
}

impl ApiError {
    /// Reads an error from the GraphQL or REST API. A body with no `message` did not come from Watchbill, so it
    /// counts as unreachable.
    pub(super) fn from_response(error: &Value) -> Self {
        let message = match error["message"].as_str() {
            None => return Self::unreachable(),
            // Ids and times that do not parse can only come from the page's address.
            Some(text) if text.contains(r#"Failed to parse "UUID""#) => {
                "nothing has the id in this address".to_owned()
            }
            Some(text) if text.contains(r#"Failed to parse "DateTime""#) => {
                "that is not a date and time".to_owned()
            }
            Some(text) => text.replace("confirm with `reshape`", "press Approve anyway"),
        };
        Self { message, details: error.get("extensions").unwrap_or(&error["details"]).clone() }
    }

    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), details: Value::Null }
    }

    /// An error in one field, in the server's form. `constraint` completes a sentence that starts with the field.
    pub fn invalid(field: &str, constraint: impl fmt::Display) -> Self {
        Self { message: format!("{field} {constraint}"), details: json!({"field": field}) }
    }

    pub fn unreachable() -> Self {
        Self::new("the server cannot be reached")
    }

    /// The API's path to the field at fault, such as `config.max_hierarchy_depth`.
    pub fn field(&self) -> Option<&str> {
        self.details["field"].as_str()
    }

    /// The error as a sentence, in which the field at fault is called `label`.
    pub fn about(&self, label: &str) -> String {
        let constraint = self.field().and_then(|field| self.message.strip_prefix(field)?.strip_prefix(' '));
        let text =
            constraint.map_or_else(|| self.message.clone(), |constraint| format!("{label} {constraint}"));
        format!("{}.", sentence_case(text.trim_end_matches('.')))
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.field().and_then(|field| field.rsplit('.').next()).unwrap_or_default();
        f.write_str(&self.about(&name.trim_end_matches("_id").replace('_', " ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_never_called_by_the_name_that_the_api_gives_it() {
        let error = ApiError::invalid("parent_id", "would make a cycle");
        assert_eq!(error.about("New parent"), "New parent would make a cycle.");
        assert_eq!(error.to_string(), "Parent would make a cycle.");
        assert_eq!(ApiError::invalid("limits.max_cost", "is too low").to_string(), "Max cost is too low.");
    }

    #[test]
    fn a_message_that_does_not_start_with_its_field_is_kept() {
        let error = json!({"message": "a team named `a` exists already", "extensions": {"field": "name"}});
        assert_eq!(ApiError::from_response(&error).about("Name"), "A team named `a` exists already.");
    }
}
