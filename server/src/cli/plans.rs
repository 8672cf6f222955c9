//! `watchbill intake` and `watchbill roadmap`.

use std::{
    io::{Read, Write},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, anyhow};
use reqwest::Method;
use serde_json::{Value, json};
use watchbill_base::encoding::decode_text;
use watchbill_client::Client;
use watchbill_entity::planning::Effort;
use watchbill_planning::roadmaps::intake::{IntakeOutcome, IntakeReport};

use super::{chores::Subject, display_text, each, input, lookup, output::Output, printable, with_client};

const IMPORT_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub struct SupervisorArg {
    /// The supervisor's name or id [default: the token's own, or the only root]
    #[arg(short, long, value_name = "NAME", global = true)]
    pub supervisor: Option<String>,
}

impl SupervisorArg {
    pub async fn id(&self, client: &Client) -> anyhow::Result<String> {
        Ok(display_text(&lookup::supervisor(client, self.supervisor.as_deref()).await?["id"]))
    }
}

#[derive(clap::Args)]
pub struct Intake {
    /// What is wanted, in plain words. With `-`, it is read from standard input
    #[arg(allow_hyphen_values = true)]
    request: String,
    #[command(flatten)]
    supervisor_arg: SupervisorArg,
    /// The roadmap to put it in, which is made if need be [default: the one that fits best]
    #[arg(long, value_name = "NAME")]
    roadmap: Option<String>,
    /// XS, S, M, L or XL [default: guessed from the wording]
    #[arg(long, value_parser = |word: &str| word.parse::<Effort>().map_err(|_| "must be XS, S, M, L or XL"))]
    effort: Option<Effort>,
    /// From 0 to 100
    #[arg(long)]
    priority: Option<i32>,
    /// What an agent needs to do it
    #[arg(long, value_name = "NAME")]
    capability: Option<String>,
    /// A task that must complete first. It may be given more than once
    #[arg(long, value_name = "KEY")]
    depends_on: Vec<String>,
    /// Plan it even though existing work matches
    #[arg(long)]
    insist: bool,
    /// Say what would be planned, and store nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

fn print(lines: impl IntoIterator<Item = String>) -> anyhow::Result<()> {
    Ok(lines.into_iter().try_for_each(|line| writeln!(std::io::stdout(), "{}", printable(&line)))?)
}

pub fn intake(mut arguments: Intake) -> anyhow::Result<()> {
    if arguments.request == "-" {
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes)?;
        arguments.request = decode_text(&bytes).map_err(|fault| anyhow!("the request {fault}"))?;
    }
    let Intake {
        request,
        supervisor_arg,
        roadmap,
        effort,
        priority,
        capability,
        depends_on,
        insist,
        dry_run,
        json,
    } = arguments;
    let input = json!({
        "request": request, "roadmap": roadmap, "effort": effort, "priority": priority, "capability": capability,
        "depends_on": depends_on, "insist": insist, "dry_run": dry_run,
    });
    let report = with_client(async |client| {
        Ok(client.post(&["supervisors", &supervisor_arg.id(&client).await?, "intake"], &input).await?)
    })?;
    if json {
        return Ok(writeln!(std::io::stdout(), "{report}")?);
    }
    let report: IntakeReport = serde_json::from_value(report)?;
    let mut lines = Vec::new();
    if report.outcome == IntakeOutcome::Duplicate {
        lines.push(
            "Nothing was made, since existing work matches. To plan it anyway, add --insist.".to_owned(),
        );
        lines.extend(
            report
                .matches
                .iter()
                .map(|it| format!("  {}  {} ({})", it.task.label, it.task.title, it.task.status)),
        );
        return print(lines);
    }
    lines.push(format!(
        "{} in {}:",
        if dry_run { "Would plan" } else { "Planned" },
        report.roadmap.unwrap_or_default()
    ));
    for task in report.tasks {
        lines.push(format!(
            "  {}  {} ({}, priority {})",
            task.key, task.title, task.planning.effort, task.priority
        ));
        lines.extend(task.blockers.iter().map(|blocker| format!("    Blocked: {}", blocker.why)));
    }
    print(
        lines
            .into_iter()
            .chain(report.notes)
            .chain(["Nothing starts until a cycle has ranked it and a person has approved it.".to_owned()]),
    )
}

#[derive(clap::Args)]
pub struct Roadmap {
    #[command(subcommand)]
    command: Option<RoadmapCommand>,
    #[command(flatten)]
    supervisor_arg: SupervisorArg,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum RoadmapCommand {
    /// Show what is ready, in flight and blocked, and on what. This is the default.
    List,
    /// Add and rewrite roadmaps from a YAML file, wholly or not at all.
    Import {
        file: PathBuf,
        /// Say what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Print the roadmaps as the YAML that `import` takes.
    Export,
    /// Give a roadmap another name.
    Rename { roadmap: String, new_name: String },
    /// Put away a roadmap whose tasks have all ended. It keeps them.
    Retire { roadmap: String },
    /// Put a retired roadmap back in use.
    Restore { roadmap: String },
    /// Delete a roadmap, and reject its unapproved tasks.
    Delete { roadmap: String },
}

pub fn roadmap(Roadmap { command, supervisor_arg, json }: Roadmap) -> anyhow::Result<()> {
    with_client(async |client| {
        let id = supervisor_arg.id(&client).await?;
        let find = async |name: &str| {
            let mut all = roadmaps(&client, &id, "id name", false).await?;
            all.extend(roadmaps(&client, &id, "id name", true).await?);
            let record = lookup::pick(all, "roadmap", "name", name)?;
            anyhow::Ok(Subject { client: &client, kind: "roadmap", record, output: Output { json } })
        };
        let (result, lines) = match command.unwrap_or(RoadmapCommand::List) {
            RoadmapCommand::Rename { roadmap, new_name } => {
                return find(&roadmap)
                    .await?
                    .rename("updateRoadmap(id: $id, input: {name: $name})", &new_name)
                    .await;
            }
            RoadmapCommand::Retire { roadmap } => {
                let effect = "It keeps its tasks, and takes no new ones.";
                return find(&roadmap)
                    .await?
                    .change("retireRoadmap(id: $id) { id }", "Retired", effect)
                    .await;
            }
            RoadmapCommand::Restore { roadmap } => {
                return find(&roadmap)
                    .await?
                    .change("restoreRoadmap(id: $id) { id }", "Restored", "It takes tasks again.")
                    .await;
            }
            RoadmapCommand::Delete { roadmap } => {
                let effect = "Its unapproved tasks are rejected.";
                return find(&roadmap).await?.change("deleteRoadmap(id: $id)", "Deleted", effect).await;
            }
            RoadmapCommand::List => list(&client, &id).await?,
            RoadmapCommand::Import { file, dry_run } => {
                let request = client
                    .request(Method::POST, &["api", "v1", "supervisors", &id, "roadmaps"])
                    .query(&[("dry_run", dry_run)]);
                let request = request.timeout(IMPORT_TIMEOUT).body(input::text(&file)?);
                let report: Value =
                    watchbill_client::send(request).await.with_context(|| input::name(&file))?;
                let signs = [
                    ("added", "+"),
                    ("changed", "~"),
                    ("not_in_file", "not in the file, and left as it is:"),
                ];
                let changes = signs.iter().flat_map(|(part, sign)| {
                    each(&report[part]).map(move |label| format!("{sign} {}", display_text(label)))
                });
                let closing = format!(
                    "{} unchanged.{}",
                    report["unchanged"],
                    if dry_run { " This was a dry run." } else { "" }
                );
                let lines = changes.chain([closing]).collect();
                (report, lines)
            }
            RoadmapCommand::Export => {
                let answer = client
                    .graphql("query($id: UUID!) { exportRoadmaps(supervisorId: $id) }", json!({"id": id}))
                    .await?;
                let source = answer["exportRoadmaps"].as_str().unwrap_or_default();
                if !json {
                    return Ok(write!(std::io::stdout(), "{source}")?);
                }
                (watchbill_policy::read_value(source).map_err(|fault| anyhow!("{fault}"))?, Vec::new())
            }
        };
        if json { Ok(writeln!(std::io::stdout(), "{result}")?) } else { print(lines) }
    })
}

async fn roadmaps(
    client: &Client,
    supervisor_id: &str,
    fields: &str,
    retired: bool,
) -> anyhow::Result<Vec<Value>> {
    let connection =
        ("$id: UUID $retired: Boolean!", "roadmaps(supervisorId: $id, retired: $retired, after: $after)");
    lookup::nodes(client, connection, fields, json!({"id": supervisor_id, "retired": retired})).await
}

async fn list(client: &Client, supervisor_id: &str) -> anyhow::Result<(Value, Vec<String>)> {
    let fields = "id name items { id key title status stage blockers { why needs_person: needsPerson } }";
    let roadmaps = roadmaps(client, supervisor_id, fields, false).await?;
    let mut lines = Vec::from_iter(roadmaps.is_empty().then(|| "There are no roadmaps.".to_owned()));
    for roadmap in &roadmaps {
        lines.push(display_text(&roadmap["name"]));
        for item in each(&roadmap["items"]) {
            let [stage, status] = [&item["stage"], &item["status"]]
                .map(|word| display_text(word).to_lowercase().replace('_', " "));
            lines.push(format!(
                "  {stage:<10}{}  {} ({status})",
                display_text(&item["key"]),
                display_text(&item["title"])
            ));
            lines.extend(
                each(&item["blockers"]).map(|blocker| format!("{:14}{}", "", display_text(&blocker["why"]))),
            );
        }
    }
    Ok((json!({"items": roadmaps}), lines))
}
