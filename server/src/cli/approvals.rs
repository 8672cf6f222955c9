//! `watchbill approvals`: lists, approves and rejects pending approvals, and lists and ends allowances.

use std::{io::Write, time::Duration};

use anyhow::Context;
use reqwest::Method;
use serde_json::{Value, json};
use watchbill_base::edits::Editable;
use watchbill_entity::{ApprovalId, approval::HeldCall};

use super::{
    display_text, each, lookup,
    output::{Output, cell},
    time, with_client,
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the pending approvals, most urgent first. This is the default.
    List,
    /// Say yes.
    Approve {
        id: ApprovalId,
        /// A note for the record
        #[arg(long)]
        comment: Option<String>,
        /// Other arguments for a held call, the parts of a plan to replace, or {"tasks": [IDS]} of a ranked set
        #[arg(long, value_name = "JSON")]
        args: Option<String>,
        /// Change one argument of a held call and keep the rest, as in amount=450 or to.city=Oslo
        #[arg(long, value_name = "KEY=VALUE", conflicts_with = "args")]
        set: Vec<String>,
        /// Confirm an edit that adds or drops an argument, or changes its type
        #[arg(long)]
        reshape: bool,
        #[command(flatten)]
        similar: Similar,
    },
    /// Say no.
    Reject {
        id: ApprovalId,
        /// Why. The agent is told it
        #[arg(long, visible_alias = "reason")]
        comment: Option<String>,
    },
    /// List the allowances that --allow-similar has given and that are still in force.
    Allowances,
    /// End an allowance early, so that such calls wait for a person again.
    EndAllowance {
        /// The approval that gave it
        id: ApprovalId,
    },
}

#[derive(clap::Args)]
struct Similar {
    /// Also allow later calls of this tool in this conversation, with the same arguments. A deny still applies
    #[arg(long)]
    allow_similar: bool,
    /// An argument that may have any value in those calls
    #[arg(long, value_name = "KEY", value_delimiter = ',', requires = "allow_similar")]
    any_value: Vec<String>,
    /// An argument that may be any number from 0 to the approved one
    #[arg(long, value_name = "KEY", value_delimiter = ',', requires = "allow_similar")]
    at_most: Vec<String>,
    /// How long to allow them, up to a day
    #[arg(long = "for", value_name = "LENGTH", default_value = "1h", value_parser = time::length, requires = "allow_similar")]
    length: Duration,
    /// How many of them to allow
    #[arg(long, value_name = "COUNT", default_value_t = 10, requires = "allow_similar")]
    max_calls: u32,
}

const ALLOWANCE_FIELDS: &str =
    "id summary allowance { description uses expires_at: expiresAt ended_by: endedBy }";

pub fn run(Arguments { command, json }: Arguments) -> anyhow::Result<()> {
    let mut settings = Vec::new();
    let (id, verb, mut body) = match command.unwrap_or(Command::List) {
        Command::List => return list(json),
        Command::Allowances => return list_allowances(Output { json }),
        Command::EndAllowance { id } => return end_allowance(id, Output { json }),
        Command::Approve { id, comment, args, set, reshape, similar } => {
            settings = set;
            let args = args
                .map(|args| serde_json::from_str::<Value>(&args))
                .transpose()
                .context("--args is not JSON")?;
            let mut body = json!({"comment": comment, "args": args, "reshape": reshape});
            if let Similar { allow_similar: true, any_value, at_most, length, max_calls } = similar {
                body["allow_similar"] = json!({"any_value": any_value, "at_most": at_most, "seconds": length.as_secs(), "max_calls": max_calls});
            }
            (id, "approve", body)
        }
        Command::Reject { id, comment } => (id, "reject", json!({"comment": comment})),
    };
    let approval: Value = with_client(async |client| {
        let path = ["api", "v1", "approvals", &id.to_string(), verb];
        let mut request = client.request(Method::PUT, &path);
        if !settings.is_empty() {
            let held: Value = watchbill_client::send(client.request(Method::GET, &path[..4])).await?;
            let call: HeldCall =
                serde_json::from_value(held["held_call"].clone()).context("--set is for a held call")?;
            request = request.header("If-Match", format!("\"{}\"", call.edit_version().0));
            body["args"] =
                apply_set_flags(call.edited_args.or(call.args).unwrap_or_else(|| json!({})), &settings)?;
        }
        let mut approval: Value = watchbill_client::send(request.json(&body)).await?;
        if !approval["held_call"]["allowance"].is_null() {
            let query = format!("query($id: UUID!) {{ approval(id: $id) {{ {ALLOWANCE_FIELDS} }} }}");
            let answer = client.graphql(&query, json!({"id": id})).await;
            let mut answer = answer.context("the call is approved, but its allowance cannot be shown")?;
            approval["allowance"] = answer["approval"]["allowance"].take();
        }
        Ok(approval)
    })?;
    let outcome = match approval["status"].as_str() {
        Some("APPROVED") => "Approved",
        Some("REJECTED") => "Rejected",
        _ => "Counted, and waiting for more approvers",
    };
    let mut said = format!("{outcome}: {}", display_text(&approval["summary"]));
    if let Some(allowance) = approval.get("allowance") {
        let covered = cell(&allowance["description"]);
        said += &format!("\n{covered}\nTo end that early: watchbill approvals end-allowance {id}");
    }
    Output { json }.print(&approval, &said)
}

fn list_allowances(output: Output) -> anyhow::Result<()> {
    let connection = ("", "approvals(filter: {allowing: true}, after: $after)");
    let approvals =
        with_client(async |client| lookup::nodes(&client, connection, ALLOWANCE_FIELDS, json!({})).await)?;
    output.print_list(&approvals, "allowances", ["APPROVAL", "UNTIL", "USES", "GIVEN WITH", "COVERS"], |it| {
        let allowance = &it["allowance"];
        [
            cell(&it["id"]),
            time::show(&allowance["expires_at"]),
            cell(&allowance["uses"]),
            cell(&it["summary"]),
            cell(&allowance["description"]),
        ]
    })
}

fn end_allowance(id: ApprovalId, output: Output) -> anyhow::Result<()> {
    let mutation =
        format!("mutation($id: UUID!) {{ endAllowance(approvalId: $id) {{ {ALLOWANCE_FIELDS} }} }}");
    let answer = with_client(async |client| client.graphql(&mutation, json!({"id": id})).await)?;
    output.print(
        &answer["endAllowance"],
        "The allowance has ended. Calls like that one wait for a person again.",
    )
}

/// Applies `--set KEY=VALUE` edits to a call's arguments. A value that replaces a string stays a string; any other
/// is parsed as JSON if it can be.
fn apply_set_flags(mut args: Value, settings: &[String]) -> anyhow::Result<Value> {
    for setting in settings {
        let (path, value) = setting.split_once('=').context("--set takes KEY=VALUE")?;
        let pointer = format!("/{}", path.replace('~', "~0").replace('/', "~1").replace('.', "/"));
        let place = args.pointer_mut(&pointer);
        let place =
            place.with_context(|| format!("the call has no argument `{path}`; add one with --args"))?;
        *place =
            serde_json::from_str(value).ok().filter(|_| !place.is_string()).unwrap_or_else(|| value.into());
    }
    Ok(args)
}

fn list(json: bool) -> anyhow::Result<()> {
    let pending =
        with_client(async |client| Ok(client.list(&["approvals"], &[("status", "PENDING")]).await?))?;
    let mut out = std::io::stdout();
    if json {
        return Ok(writeln!(out, "{}", json!({"items": pending}))?);
    }
    if pending.is_empty() {
        writeln!(out, "Nothing is waiting.")?;
    }
    for approval in &pending {
        writeln!(out, "{}  {}", display_text(&approval["id"]), display_text(&approval["summary"]))?;
        let call = &approval["held_call"];
        let path =
            Some(&approval["agent_path"]).filter(|path| path[0].is_string()).cloned().unwrap_or_default();
        let parts = [
            ("why", &approval["reason"]),
            ("path", &path),
            ("plan", &approval["plan"]["proposed"]),
            ("args", &call["args"]),
            ("edited", &call["edited_args"]),
            ("until", &approval["expires_at"]),
        ];
        for (label, value) in parts.into_iter().filter(|(_, value)| !value.is_null()) {
            writeln!(out, "  {label:<7}{}", display_text(value))?;
        }
        // Show evidence only for a run's own questions and for ranked sets, which have nothing else to base a
        // decision on.
        for line in each(&approval["evidence"])
            .filter(|_| (call.is_null() && !path.is_null()) || approval["kind"] == "WORK")
        {
            writeln!(out, "  {:<7}{}", "see", display_text(line))?;
        }
    }
    Ok(())
}
