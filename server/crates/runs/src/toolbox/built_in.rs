//! The tools that every server has.

use serde_json::{Value, json};
use watchbill_base::app::App;

use super::{CallContext, ToolOutcome, notes};

#[derive(Clone, Copy)]
pub enum BuiltIn {
    CurrentTime,
    SaveNote,
    SearchNotes,
    DeleteNote,
}

impl BuiltIn {
    pub const ALL: [(&str, Self); 4] = [
        ("current_time", Self::CurrentTime),
        ("delete_note", Self::DeleteNote),
        ("save_note", Self::SaveNote),
        ("search_notes", Self::SearchNotes),
    ];

    pub fn description(self) -> &'static str {
        match self {
            Self::CurrentTime => "Gives the date and time, in UTC.",
            Self::SaveNote => "Keeps a text for this user, to be found in later runs.",
            Self::SearchNotes => {
                "Finds this user's notes by their words, best first. With no query, the latest."
            }
            Self::DeleteNote => "Deletes one of this user's notes for good.",
        }
    }

    pub fn parameters(self) -> Value {
        let collection = json!({"type": "string", "maxLength": 100, "description": "A kind of note, such as entries or facts."});
        let (properties, required) = match self {
            Self::CurrentTime => (json!({}), json!([])),
            Self::SaveNote => (
                json!({"text": {"type": "string", "minLength": 1}, "collection": collection}),
                json!(["text"]),
            ),
            Self::SearchNotes => (json!({"query": {"type": "string"}, "collection": collection}), json!([])),
            Self::DeleteNote => (json!({"id": {"type": "string"}}), json!(["id"])),
        };
        json!({"type": "object", "properties": properties, "required": required})
    }

    pub fn is_read_only(self) -> bool {
        matches!(self, Self::CurrentTime | Self::SearchNotes)
    }

    pub async fn call(self, app: &App, arguments: &Value, context: CallContext<'_>) -> ToolOutcome {
        let given = |key: &str| arguments[key].as_str().filter(|text| !text.trim().is_empty());
        let text = |key: &str| given(key).unwrap_or_default();
        let answer = match self {
            Self::CurrentTime => Ok(json!({"now": app.clock.now()})),
            Self::SaveNote => notes::save(app, context, given("collection"), text("text")).await,
            Self::SearchNotes => notes::search(app, context, given("collection"), text("query")).await,
            Self::DeleteNote => notes::delete(app, context, text("id")).await,
        };
        match answer {
            Ok(answer) => ToolOutcome::Done(answer.to_string()),
            Err(error) if error.is_refusal() => ToolOutcome::Failed(error.message),
            Err(error) => ToolOutcome::Unknown(error.message),
        }
    }
}
