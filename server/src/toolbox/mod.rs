//! The tools that hosted agents call: HTTP endpoints, MCP servers, the built-in ones, and Rust's.
//!
//! A tool's identity is its name, or `server/tool` for one of an MCP server. Policies match that.

mod built_in;
pub mod catalog;
pub mod graphql;
mod http;
mod mcp;
mod notes;
pub mod upstream;

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use watchbill_entity::{Id, supervisor};
use watchbill_policy::JsonSchema;

use self::catalog::Source;
use crate::{app::App, error::Result};

/// What the gate is asked before a dispatch: this, and the delegate's name.
pub const DELEGATE_PREFIX: &str = "delegate_to_";
const USUAL_TIMEOUT: Duration = Duration::from_secs(60);

/// A tool as a model is told of it.
#[derive(Clone)]
pub struct Described {
    pub identity: String,
    pub description: String,
    pub schema: Arc<JsonSchema>,
}

impl Described {
    /// Some providers refuse a whole request over one schema without `properties`.
    /// The error completes "the schema …".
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

/// The tools behind some names, and a sentence on each that cannot be used.
#[derive(Default)]
pub struct Listing {
    pub tools: Vec<Described>,
    pub faults: Vec<String>,
}

impl Listing {
    fn add(&mut self, identity: &str, description: &str, schema: Value) {
        match Described::new(identity, description, schema) {
            Ok(_) if self.tools.iter().any(|known| known.identity == identity) => {}
            Ok(tool) => self.tools.push(tool),
            Err(fault) => self.faults.push(format!("The tool {identity} is left out: its schema {fault}.")),
        }
    }
}

/// How a call went.
pub enum Outcome {
    Done(String),
    Failed(String),
    /// It may have had its effect.
    Unknown(String),
}

/// Whom a call is made for.
#[derive(Clone, Copy)]
pub struct Occasion<'a> {
    pub call_id: Id,
    pub supervisor_id: Id,
    pub owner: &'a str,
}

#[derive(Clone)]
pub struct Toolbox {
    app: App,
    sessions: Arc<mcp::Sessions>,
}

/// A tool that is ready to be called.
pub struct Found {
    source: Source,
    identity: String,
    pub is_read_only: bool,
}

fn split(identity: &str) -> (&str, Option<&str>) {
    identity.split_once('/').map_or((identity, None), |(server, tool)| (server, Some(tool)))
}

/// Whether an agent that lists `names` has the tool.
pub fn grants(names: &[String], identity: &str) -> bool {
    names.iter().any(|name| name == identity || name == split(identity).0)
}

impl Toolbox {
    pub fn new(app: App) -> Self {
        Self { app, sessions: Arc::default() }
    }

    /// The tools that `names` give an agent under `home`.
    pub async fn list(&self, names: &[String], home: &supervisor::Model) -> Result<Listing> {
        let mut listing = Listing::default();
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

    async fn describe(&self, name: &str, source: Source, listing: &mut Listing) {
        let (server_name, wanted) = split(name);
        match &source {
            Source::BuiltIn(tool) => listing.add(name, tool.description(), tool.parameters()),
            Source::Custom(tool) => listing.add(name, tool.description(), tool.parameters()),
            Source::Http(endpoint) => listing.add(name, &endpoint.description, endpoint.parameters.clone()),
            Source::Mcp(server) => {
                let tools =
                    self.within(server.timeout, self.sessions.list(&self.app, server_name, server)).await;
                let mut tools = match tools.unwrap_or_else(|| Err("it timed out".to_owned())) {
                    Ok(tools) => tools,
                    Err(cause) => {
                        let cause = server.without_address(&cause);
                        return listing
                            .faults
                            .push(format!("The MCP server {server_name} is left out: {cause}."));
                    }
                };
                tools.retain(|tool| wanted.is_none_or(|wanted| tool.name == wanted));
                if tools.is_empty() {
                    listing.faults.push(format!("The MCP server {server_name} offers nothing as {name}."));
                }
                for tool in tools {
                    let (description, schema) =
                        (tool.description.unwrap_or_default(), (*tool.input_schema).clone());
                    listing.add(&format!("{server_name}/{}", tool.name), &description, schema.into());
                }
            }
        }
    }

    pub async fn find(&self, identity: &str, home: &supervisor::Model) -> Result<Found> {
        let source = catalog::source(&self.app.db, &self.app.config, identity, home).await?;
        let is_read_only = match &source {
            Source::BuiltIn(tool) => tool.is_read_only(),
            Source::Custom(tool) => tool.is_read_only(),
            Source::Http(endpoint) => endpoint.is_read_only,
            Source::Mcp(server) => server.read_only,
        };
        Ok(Found { source, identity: identity.to_owned(), is_read_only })
    }

    /// Calls it once, and ends by its deadline.
    pub async fn call(&self, found: &Found, arguments: Value, occasion: Occasion<'_>) -> Outcome {
        let app = &self.app;
        let outcome = match &found.source {
            Source::BuiltIn(tool) => Some(tool.call(app, &arguments, occasion).await),
            Source::Custom(tool) => {
                let answer = self.within(USUAL_TIMEOUT, tool.call(arguments)).await;
                answer.map(|answer| answer.map_or_else(Outcome::Failed, Outcome::Done))
            }
            Source::Http(endpoint) => {
                self.within(endpoint.timeout, endpoint.call(app, &arguments, occasion.call_id)).await
            }
            Source::Mcp(server) => {
                let (name, tool) = split(&found.identity);
                match self.within(server.timeout, self.sessions.open(app, name, server)).await {
                    Some(Ok(session)) => {
                        self.within(server.timeout, mcp::call(&session, tool.unwrap_or_default(), arguments))
                            .await
                    }
                    Some(Err(cause)) => Some(Outcome::Failed(format!("It was not called: {cause}."))),
                    None => Some(Outcome::Failed("It was not called: connecting timed out.".to_owned())),
                }
            }
        };
        let outcome = outcome.unwrap_or_else(|| Outcome::Unknown("it timed out".to_owned()));
        match (outcome, &found.source) {
            (Outcome::Unknown(cause), Source::Mcp(server)) => {
                self.sessions.forget(split(&found.identity).0).await;
                Outcome::Unknown(server.without_address(&cause))
            }
            (Outcome::Failed(text), Source::Mcp(server)) => Outcome::Failed(server.without_address(&text)),
            (outcome, _) => outcome,
        }
    }

    async fn within<T>(&self, timeout: Duration, work: impl Future<Output = T>) -> Option<T> {
        let deadline = self.app.clock.now() + timeout;
        tokio::select! {
            done = work => Some(done),
            () = self.app.clock.sleep_until(deadline) => None,
        }
    }
}
