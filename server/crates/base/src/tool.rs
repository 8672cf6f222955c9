//! Tools written in Rust, for programs that embed the server. Add them to [`Config::tools`](crate::config::Config).

use std::pin::Pin;

use serde_json::Value;

/// The text that the model receives: the tool's result, or an error message.
pub type Answer<'a> = Pin<Box<dyn Future<Output = Result<String, String>> + Send + 'a>>;

/// A tool that hosted agents can be given by name.
pub trait Tool: Send + Sync {
    /// The name that agents list the tool by, and that policies match.
    fn name(&self) -> &str;

    fn description(&self) -> &str;

    /// A JSON Schema of its arguments.
    fn parameters(&self) -> Value;

    /// Whether it changes nothing, so that nobody is asked about a call that got no answer.
    fn is_read_only(&self) -> bool {
        false
    }

    /// Runs the tool. It is called at most once for each call that the gate allows, with arguments that fit the
    /// schema, and times out after a minute.
    fn call(&self, arguments: Value) -> Answer<'_>;
}
