//! Setup snippets for each integration. The agent's name is escaped for the shell, URL or JSON that it appears in.

use crate::api::providers::{Provider, ProviderProtocol};
use serde_json::json;

pub const INTEGRATIONS: &[(&str, &str)] = &[
    ("", "Model proxy"),
    ("python", "Python SDK"),
    ("opentelemetry", "OpenTelemetry"),
    ("mcp", "MCP gateway"),
    ("claude-code", "Claude Code"),
    ("prometheus", "Prometheus"),
    ("wrap", "Any program"),
    ("graphql", "GraphQL"),
];

pub struct SnippetContext {
    pub site: String,
    pub agent: String,
    pub token: String,
    pub mcp_servers: Vec<String>,
    pub providers: Vec<Provider>,
}

/// A code snippet, as `(caption, code)`.
pub struct Snippet(pub &'static str, pub String);

pub struct Integration {
    pub sees: &'static str,
    pub stops: &'static str,
    pub snippets: Vec<Snippet>,
}

fn shell_quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn url_encode(text: &str) -> String {
    js_sys::encode_uri_component(text).into()
}

impl SnippetContext {
    pub fn integration(&self, name: &str) -> Integration {
        match name {
            "opentelemetry" => self.opentelemetry(),
            "mcp" => self.gateway(),
            "claude-code" => self.claude_code(),
            "prometheus" => self.prometheus(),
            "wrap" => self.wrap(),
            "graphql" => self.graphql(),
            "python" => self.python(),
            _ => self.proxy(),
        }
    }

    fn variables(&self) -> String {
        format!("export WATCHBILL_URL={}\nexport WATCHBILL_TOKEN={}", shell_quote(&self.site), self.token)
    }

    fn proxy(&self) -> Integration {
        let Self { site, token, providers, agent, .. } = self;
        let variables = |name: &str, protocol, has_key| {
            let (caption, prefix, version) = match protocol {
                ProviderProtocol::Openai => ("For a client of OpenAI's API", "OPENAI", "/v1"),
                ProviderProtocol::Anthropic => {
                    ("For Claude Code, or a client of Anthropic's API", "ANTHROPIC", "")
                }
            };
            let note = "\n# Watchbill has no key for this provider. If it needs one, keep yours here, and send the token as X-Watchbill-Token.";
            let key = format!("export {prefix}_API_KEY={token}{}", if has_key { "" } else { note });
            Snippet(
                caption,
                format!(
                    "export {prefix}_BASE_URL={}\n{key}",
                    shell_quote(&format!("{site}/proxy/{name}{version}"))
                ),
            )
        };
        let mut snippets =
            Vec::from_iter(providers.iter().map(|each| variables(&each.name, each.protocol, each.has_key)));
        if providers.is_empty() {
            let declare = "[providers.openai]\nprotocol = \"openai\"  # or \"anthropic\"\napi_key = \"OPENAI\"   # the key is in WATCHBILL_SECRET_OPENAI";
            snippets.push(Snippet(
                "Add a provider to Watchbill's config file, and restart it",
                declare.to_owned(),
            ));
            snippets.push(variables("openai", ProviderProtocol::Openai, true));
        } else if !providers.iter().all(|each| each.is_open) {
            let grant = format!("grant.agents = [{}]", json!(agent));
            snippets.push(Snippet(
                "In Watchbill's config file, grant the provider to this agent, and restart it",
                grant,
            ));
        }
        Integration {
            sees: "Each model call with its tokens and cost, the tool calls in its reply, and the conversation.",
            stops: "A model call, before money is spent. Any tool call: it can be denied, held for a person, or edited.",
            snippets,
        }
    }

    fn python(&self) -> Integration {
        let install = format!(
            "# From Watchbill's source. For an adapter, add [langchain], [openai-agents] or [pydantic-ai].\npip install './sdk/python'\n{}",
            self.variables()
        );
        let guard = format!(
            "from watchbill import Agent\n\nagent = Agent({})\n\n@agent.guard\ndef refund(order: int, amount: float) -> str: ...",
            json!(self.agent)
        );
        let adapters = "# LangChain and LangGraph\n\
            from watchbill.langchain import WatchbillMiddleware\n\
            graph = create_agent(model, tools, middleware=[WatchbillMiddleware(agent)])\n\n\
            # OpenAI Agents SDK\n\
            from watchbill.openai_agents import supervise\n\
            assistant = supervise(assistant, agent)\n\n\
            # Pydantic AI\n\
            from watchbill.pydantic_ai import WatchbillCapability\n\
            assistant = pydantic_ai.Agent(model, capabilities=[WatchbillCapability(agent)])";
        Integration {
            sees: "Heartbeats and guarded calls. With an adapter, the framework's tool calls, model calls and tokens.",
            stops: "Any guarded call: it can be denied, held for a person, or edited. An adapter also steers the model.",
            snippets: vec![
                Snippet("In a shell", install),
                Snippet("Guard a function", guard),
                Snippet("Or guard every tool of a framework", adapters.to_owned()),
            ],
        }
    }

    fn opentelemetry(&self) -> Integration {
        let Self { site, agent, token, .. } = self;
        let variables = format!(
            "export OTEL_EXPORTER_OTLP_TRACES_ENDPOINT={}\n\
             export OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf\n\
             export OTEL_EXPORTER_OTLP_TRACES_HEADERS=Authorization=Bearer%20{token}\n\
             export OTEL_RESOURCE_ATTRIBUTES={}",
            shell_quote(&format!("{site}/v1/traces")),
            shell_quote(&format!("watchbill.agent={}", url_encode(agent))),
        );
        Integration {
            sees: "Agent, model and tool spans in the GenAI, OpenInference and OpenLLMetry conventions, with their tokens.",
            stops: "Nothing. A span arrives after its call, so policies can alert and intervene, but not deny.",
            snippets: vec![Snippet("Set these where your instrumented agent runs", variables)],
        }
    }

    fn gateway(&self) -> Integration {
        let Self { site, token, mcp_servers, agent, .. } = self;
        let example = ["time".to_owned()];
        let entry = |name: &String| {
            let url = format!("{site}/mcp/gateway/{}", url_encode(name));
            (
                name.clone(),
                json!({"type": "http", "url": url, "headers": {"Authorization": format!("Bearer {token}")}}),
            )
        };
        let servers: serde_json::Map<_, _> =
            if mcp_servers.is_empty() { &example[..] } else { mcp_servers }.iter().map(entry).collect();
        let grant = format!("grant.agents = [{}]", json!(agent));
        let declare = Some(match mcp_servers.first() {
            None => Snippet(
                "Add a server to Watchbill's config file, and restart it",
                format!(
                    "[mcp_servers.time]\ncommand = [\"uvx\", \"mcp-server-time\"]  # or: url = \"https://…\"\n{grant}"
                ),
            ),
            Some(_) => {
                Snippet("In Watchbill's config file, grant each server to this agent, and restart it", grant)
            }
        });
        Integration {
            sees: "Each tool call that the client makes of that server, and how it went.",
            stops: "Any of those calls: it can be denied, held for a person, or edited. The client's other tools are not seen.",
            snippets: declare
                .into_iter()
                .chain([Snippet(
                    "In your MCP client's settings",
                    format!("{:#}", json!({"mcpServers": servers})),
                )])
                .collect(),
        }
    }

    fn claude_code(&self) -> Integration {
        let commands = format!(
            "{}\nwatchbill claude-code  # merge what it prints into .claude/settings.json\nclaude",
            self.variables()
        );
        Integration {
            sees: "Each tool that Claude Code is about to use, with its input, and whether it worked.",
            stops: "Any tool call. Your own permission prompts stay, and a server that cannot answer denies.",
            snippets: vec![Snippet("In your project's folder", commands)],
        }
    }

    fn prometheus(&self) -> Integration {
        let (scheme, host) = self.site.split_once("://").unwrap_or_default();
        let agent = json!(self.agent);
        let token = &self.token;
        let settings = format!(
            "alerting:\n  alertmanagers:\n    - scheme: {scheme}\n      static_configs: [{{targets: [{}]}}]\n      authorization: {{credentials: {token}}}",
            json!(host)
        );
        Integration {
            sees: "Alerts as they fire and resolve. One with no agent label goes to its team, or to the token's supervisor.",
            stops: "Nothing by itself. Policies can answer an agent's alert with an intervention.",
            snippets: vec![
                Snippet("In prometheus.yml", settings),
                Snippet(
                    "On each rule that is about this agent",
                    format!("labels: {{agent: {agent}, severity: critical}}"),
                ),
            ],
        }
    }

    fn wrap(&self) -> Integration {
        let commands = format!(
            "{}\nwatchbill wrap --name={} -- python3 my_agent.py",
            self.variables(),
            shell_quote(&self.agent)
        );
        Integration {
            sees: "Whether the process lives, its memory and CPU, and how it exits. Not its tool calls.",
            stops: "The whole process: it can be paused, quarantined, restarted or terminated.",
            snippets: vec![Snippet("Start your program with it", commands)],
        }
    }

    fn graphql(&self) -> Integration {
        let check = json!({
            "query": "mutation($call: CheckInput!) { check(input: $call) { verdict reason } }",
            "variables": {"call": {"agent": self.agent, "tool": {"name": "refund", "args": {"amount": 900}}}},
        });
        let command = format!(
            "curl {} \\\n  -H 'Authorization: Bearer {}' -H 'Content-Type: application/json' \\\n  -d {}",
            shell_quote(&format!("{}/graphql", self.site)),
            self.token,
            shell_quote(&format!("{check:#}")),
        );
        Integration {
            sees: "Whatever your code reports, and each call that it asks about.",
            stops: "A call that your code checks first, and makes only when it is allowed.",
            snippets: vec![Snippet("Ask before a call", command)],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_end_its_quotes_in_a_shell() {
        assert_eq!(shell_quote("it's $HOME"), r"'it'\''s $HOME'");
    }
}
