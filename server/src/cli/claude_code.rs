//! `watchbill claude-code`: prints the hook settings that connect Claude Code to the server.

use std::io::Write;

use serde_json::json;
use watchbill_client::TOKEN_VARIABLE;

/// Longer than the server waits for an approval, so that the server answers before the hook times out.
const TIMEOUT_SECONDS: u32 = 300;

#[derive(clap::Args)]
pub struct Arguments {
    /// The agent to act as. The default is the token's own.
    #[arg(long)]
    agent: Option<String>,
}

/// A shell command that asks the server, and exits with 2 unless it gets JSON back. Every version of Claude Code takes
/// that as a denial, while the earlier ones go ahead when an HTTP hook fails. The token goes in on a file descriptor,
/// since other users can read a process's arguments.
fn checking_command(url: &url::Url) -> String {
    let url = url.as_str().replace('\'', "%27");
    let wait = TIMEOUT_SECONDS - 5;
    format!(
        "curl -fsSg -m {wait} -H @/dev/fd/3 --data-binary @- '{url}' 3<<END | grep '^{{' || {{ echo 'Watchbill could not check this call.' >&2; exit 2; }}\n\
         Authorization: Bearer ${TOKEN_VARIABLE}\nContent-Type: application/json\nEND\n"
    )
}

pub fn run(Arguments { agent }: Arguments) -> anyhow::Result<()> {
    let mut url = watchbill_client::endpoint_url(
        &watchbill_client::server_from_environment()?,
        &["api", "v1", "hooks", "claude-code"],
    );
    if let Some(agent) = agent {
        url.query_pairs_mut().append_pair("agent", &agent);
    }
    let after = json!({
        "type": "http", "url": url, "timeout": 10,
        "headers": {"Authorization": format!("Bearer ${TOKEN_VARIABLE}")}, "allowedEnvVars": [TOKEN_VARIABLE],
    });
    let before = json!({"type": "command", "command": checking_command(&url), "timeout": TIMEOUT_SECONDS, "onFailure": "block"});
    let before = json!([{"hooks": [before]}]);
    let after = json!([{"hooks": [after]}]);
    let settings = json!({"hooks": {"PreToolUse": before, "PostToolUse": after, "PostToolUseFailure": after, "UserPromptSubmit": after, "Stop": after}});
    writeln!(std::io::stdout(), "{settings:#}")?;
    writeln!(
        std::io::stderr(),
        "Merge this into .claude/settings.json, and start Claude Code with {TOKEN_VARIABLE} set."
    )?;
    Ok(())
}
