//! The tools that hosted agents call: HTTP endpoints, MCP servers, built-in tools, and tools written in Rust.
//!
//! A tool's identity is its name, or `server/tool` for a tool of an MCP server. Policies match on the identity.

mod built_in;
pub mod catalog;
pub mod graphql;
mod http;
mod mcp;
mod notes;
pub mod upstream;

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use watchbill_base::{app::App, error::Result};
use watchbill_entity::{RunStepId, SupervisorId, supervisor};
use watchbill_policy::JsonSchema;

use self::catalog::Source;

/// The gate checks a dispatch as a call to a tool named with this prefix and the delegate's name.
pub const DELEGATE_PREFIX: &str = "delegate_to_";
const CUSTOM_TOOL_TIMEOUT: Duration = Duration::from_secs(60);

/// A tool as it is described to a model.
#[derive(Clone)]
pub struct ToolDefinition {
    pub identity: String,
    pub description: String,
    pub schema: Arc<JsonSchema>,
}

impl ToolDefinition {
    /// Compiles the schema, adding `type` and `properties` if they are missing, since some providers reject a whole
    /// request over one schema without `properties`. The error is a phrase that follows "the schema".
    pub fn new(identity: &str, description: &str, mut schema: Value) -> Result<Self, String> {
        let object = schema.as_object_mut().ok_or("must be a mapping")?;
        if *object.entry("type").or_insert(json!("object")) != "object" {
            return Err("must be of type `object`".to_owned());
        }
        let properties = object.entry("properties").or_insert(Value::Null);
        if properties.is_null() {
            *properties = json!({});
        }
        let schema = Arc::new(JsonSchema::compile(schema)?);
        Ok(Self { identity: identity.to_owned(), description: description.to_owned(), schema })
    }
}

/// The tools that a list of names resolves to, with a message for each that cannot be used.
#[derive(Default)]
pub struct ToolListing {
    pub tools: Vec<ToolDefinition>,
    pub faults: Vec<String>,
}

impl ToolListing {
    fn add(&mut self, identity: &str, description: &str, schema: Value) {
        match ToolDefinition::new(identity, description, schema) {
            Ok(_) if self.tools.iter().any(|known| known.identity == identity) => {}
            Ok(tool) => self.tools.push(tool),
            Err(fault) => self.faults.push(format!("The tool {identity} is left out: its schema {fault}.")),
        }
    }
}

/// The result of a tool call.
pub enum ToolOutcome {
    Done(String),
    Failed(String),
    /// No result came back, so the call may or may not have had its effect.
    Unknown(String),
}

/// Identifies a tool call, and the supervisor and user that it is made for.
#[derive(Clone, Copy)]
pub struct CallContext<'a> {
    pub call_id: RunStepId,
    pub supervisor_id: SupervisorId,
    pub owner: &'a str,
}

#[derive(Clone)]
pub struct Toolbox {
    app: App,
    sessions: Arc<mcp::Sessions>,
}

/// A tool that is ready to be called.
pub struct ResolvedTool {
    source: Source,
    identity: String,
    pub is_read_only: bool,
}

fn split_identity(identity: &str) -> (&str, Option<&str>) {
    identity.split_once('/').map_or((identity, None), |(server, tool)| (server, Some(tool)))
}

/// Whether an agent configured with `names` may call the tool. Naming an MCP server grants all of its tools.
pub fn grants(names: &[String], identity: &str) -> bool {
    names.iter().any(|name| name == identity || name == split_identity(identity).0)
}

impl Toolbox {
    pub fn new(app: App) -> Self {
        Self { app, sessions: Arc::default() }
    }

    /// Resolves `names` to tool definitions for an agent under the supervisor `home`.
    pub async fn list(&self, names: &[String], home: &supervisor::Model) -> Result<ToolListing> {
        let mut listing = ToolListing::default();
        for name in names {
            match catalog::source(&self.app.db, &self.app.config, name, home).await {
                Ok(source) => self.describe(name, source, &mut listing).await,
                Err(error) if error.is_refusal() => {
                    listing.faults.push(format!("A tool is left out: {error}."))
                }
                Err(error) => return Err(error),
            }
        }
        Ok(listing)
    }

    async fn describe(&self, name: &str, source: Source, listing: &mut ToolListing) {
        let (server_name, wanted) = split_identity(name);
        match &source {
            Source::BuiltIn(tool) => listing.add(name, tool.description(), tool.parameters()),
            Source::Custom(tool) => listing.add(name, tool.description(), tool.parameters()),
            Source::Http(endpoint) => listing.add(name, &endpoint.description, endpoint.parameters.clone()),
            Source::Mcp(server) => {
                let tools = self
                    .with_timeout(server.timeout, self.sessions.list(&self.app, server_name, server))
                    .await;
                let mcp::ToolList { readable, unreadable } =
                    match tools.unwrap_or_else(|| Err("it timed out".to_owned())) {
                        Ok(tools) => tools,
                        Err(cause) => {
                            let cause = server.redact_url(&cause);
                            return listing
                                .faults
                                .push(format!("The MCP server {server_name} is left out: {cause}."));
                        }
                    };
                let unreadable =
                    unreadable.into_iter().filter(|(name, _)| wanted.is_none_or(|wanted| name == wanted));
                listing.faults.extend(
                    unreadable
                        .map(|(name, fault)| format!("The tool {server_name}/{name} is left out: {fault}.")),
                );
                let mut tools = readable.tools;
                tools.retain(|tool| wanted.is_none_or(|wanted| tool.name == wanted));
                if tools.is_empty() {
                    listing.faults.push(format!("The MCP server {server_name} offers nothing as {name}."));
                }
                for tool in tools {
                    let description = tool.description.unwrap_or_default();
                    let schema = (*tool.input_schema).clone();
                    listing.add(&format!("{server_name}/{}", tool.name), &description, schema.into());
                }
            }
        }
    }

    pub async fn find(&self, identity: &str, home: &supervisor::Model) -> Result<ResolvedTool> {
        let source = catalog::source(&self.app.db, &self.app.config, identity, home).await?;
        let is_read_only = match &source {
            Source::BuiltIn(tool) => tool.is_read_only(),
            Source::Custom(tool) => tool.is_read_only(),
            Source::Http(endpoint) => endpoint.is_read_only,
            Source::Mcp(server) => server.read_only,
        };
        Ok(ResolvedTool { source, identity: identity.to_owned(), is_read_only })
    }

    /// Calls the tool once, without retrying, and gives up when the tool's timeout passes.
    pub async fn call(
        &self,
        found: &ResolvedTool,
        arguments: Value,
        context: CallContext<'_>,
    ) -> ToolOutcome {
        let app = &self.app;
        let outcome = match &found.source {
            Source::BuiltIn(tool) => Some(tool.call(app, &arguments, context).await),
            Source::Custom(tool) => {
                let answer = self.with_timeout(CUSTOM_TOOL_TIMEOUT, tool.call(arguments)).await;
                answer.map(|answer| answer.map_or_else(ToolOutcome::Failed, ToolOutcome::Done))
            }
            Source::Http(endpoint) => {
                self.with_timeout(endpoint.timeout, endpoint.call(app, &arguments, context.call_id)).await
            }
            Source::Mcp(server) => {
                let (name, tool) = split_identity(&found.identity);
                match self.with_timeout(server.timeout, self.sessions.open(app, name, server)).await {
                    Some(Ok(session)) => {
                        self.with_timeout(
                            server.timeout,
                            mcp::call(&session, tool.unwrap_or_default(), arguments),
                        )
                        .await
                    }
                    Some(Err(cause)) => Some(ToolOutcome::Failed(format!("It was not called: {cause}."))),
                    None => Some(ToolOutcome::Failed("It was not called: connecting timed out.".to_owned())),
                }
            }
        };
        let outcome = outcome.unwrap_or_else(|| ToolOutcome::Unknown("it timed out".to_owned()));
        match (outcome, &found.source) {
            (ToolOutcome::Unknown(cause), Source::Mcp(server)) => {
                self.sessions.evict(split_identity(&found.identity).0).await;
                ToolOutcome::Unknown(server.redact_url(&cause))
            }
            (ToolOutcome::Failed(text), Source::Mcp(server)) => ToolOutcome::Failed(server.redact_url(&text)),
            (outcome, _) => outcome,
        }
    }

    async fn with_timeout<T>(&self, timeout: Duration, work: impl Future<Output = T>) -> Option<T> {
        let deadline = self.app.clock.now() + timeout;
        tokio::select! {
            done = work => Some(done),
            () = self.app.clock.sleep_until(deadline) => None,
        }
    }
}
