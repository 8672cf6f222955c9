//! The tools offered at `/mcp`. Each only translates arguments and results; the operation that it calls enforces the
//! rules.

use std::sync::Arc;

use rmcp::model::{Tool, ToolAnnotations};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use watchbill_base::{
    auth::{Caller, Permission},
    encoding::decode,
    error::Result,
    paging::{Page, PageRequest},
};
use watchbill_entity::{ApprovalId, PolicyId, SupervisorId, TaskId, approval::ApprovalStatus};
use watchbill_fleet::{
    agents::{self, AgentFilter},
    approvals::{self, ApprovalFilter},
    supervisors,
};
use watchbill_planning::{
    cycle::{
        Options,
        digest::{self, Digest},
        render,
    },
    roadmaps::{
        self,
        candidates::{self, Candidate},
        intake::{self, IntakeInput},
        rulings,
    },
};
use watchbill_supervision::{
    alerts::{self, AlertGroupFilter},
    policies,
};

use super::Assistant;

macro_rules! tools {
    ($($name:ident($arguments:ty) $permission:ident $description:literal;)+) => {
        pub fn offered_to(caller: &Caller) -> Vec<Tool> {
            let all = [$((Permission::$permission, tool_definition::<$arguments>(stringify!($name), $description, Permission::$permission))),+];
            all.into_iter().filter(|(needs, _)| caller.require(*needs).is_ok()).map(|(_, tool)| tool).collect()
        }

        /// Returns `None` if no tool has this name.
        pub async fn call(assistant: &Assistant, name: &str, arguments: Value) -> Option<Result<Value>> {
            Some(match name {
                $(stringify!($name) => Box::pin(async { assistant.$name(decode(arguments)?).await }).await,)+
                _ => return None,
            })
        }
    };
}

tools! {
    get_digest(Whose) Read "The latest digest: what needs a decision, is ready, is new, is blocked and is degraded. It runs no cycle.";
    list_fleet(Listing) Read "The supervisors, and a page of agents with their status, capabilities and cost tier.";
    list_alerts(Listing) Read "Unresolved alert groups, newest first.";
    list_approvals(Listing) Read "What waits for a person, most urgent first, each with the link where they decide it.";
    list_roadmaps(Listing) Read "Roadmaps with their tasks: what is ready, in flight and blocked, and on what.";
    list_policies(Paging) Read "Policies with their source and effectiveness.";
    simulate_policy(Simulation) Read "What a saved policy, or a draft, says about a context. It stores nothing.";
    get_approval_link(WhichApproval) Read "The link where a person approves or rejects something. You cannot do that yourself.";
    intake(Intake) Operate "Turns a request into planned tasks, or reports the existing work that matches. Pass your own sizing as `breakdown`. It starts nothing.";
    run_cycle(RunCycle) Operate "Senses, deduplicates and ranks, and gives the digest with the link where a person approves the ranked set.";
    submit_candidates(Submit) Operate "Proposes work for the next cycle. Keys that are known already are suppressed.";
    score_task(Scoring) Operate "Says what a candidate or an unapproved roadmap task is worth. The next cycle ranks by it.";
}

fn tool_definition<A: JsonSchema>(
    name: &'static str,
    description: &'static str,
    permission: Permission,
) -> Tool {
    // Inline subschemas, because many clients do not follow `$ref`.
    let generator =
        SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true).into_generator();
    let schema = generator.into_root_schema_for::<A>().as_object().cloned().unwrap_or_default();
    let hints = ToolAnnotations::new()
        .read_only(matches!(permission, Permission::Read))
        .destructive(false)
        .open_world(false);
    Tool::new(name, description, Arc::new(schema)).with_annotations(hints)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Whose {
    /// A supervisor's name or id. The default is the token's own, or the only root.
    supervisor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Paging {
    /// The `next` of the page before.
    after: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Listing {
    /// Only this supervisor's subtree, by name or id.
    supervisor: Option<String>,
    /// The `next` of the page before.
    after: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Simulation {
    /// A saved policy's id.
    #[schemars(with = "Option<String>")]
    policy_id: Option<PolicyId>,
    /// Or a policy document, as YAML.
    source: Option<String>,
    /// What the policy reads, such as `{"tool": {"name": "refund", "args": {"amount": 900}}}`.
    context: serde_json::Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WhichApproval {
    #[schemars(with = "String")]
    approval_id: ApprovalId,
}

#[derive(Deserialize, JsonSchema)]
struct Intake {
    /// A supervisor's name or id. The default is the token's own, or the only root.
    supervisor: Option<String>,
    // Decoded in a second step, since flattening would let unknown keys through.
    #[serde(flatten)]
    #[schemars(with = "IntakeInput")]
    input: Value,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RunCycle {
    /// A supervisor's name or id. The default is the token's own, or the only root.
    supervisor: Option<String>,
    /// Sense even if nothing has changed.
    #[serde(default)]
    force: bool,
    /// Store nothing, and run no sensor that writes.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Submit {
    /// A supervisor's name or id. The default is the token's own, or the only root.
    supervisor: Option<String>,
    candidates: Vec<Candidate>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Scoring {
    #[schemars(with = "String")]
    task_id: TaskId,
    #[schemars(range(min = 0, max = 100))]
    value: i32,
    /// Why. The digest shows it.
    reason: String,
}

fn after(after: Option<String>) -> PageRequest {
    PageRequest { first: None, after }
}

fn page_json<T, U: Serialize>(page: Page<T>, show: impl Fn(T) -> U) -> Value {
    let next = page.rows.last().filter(|_| page.has_next).map(|(cursor, _)| cursor.clone());
    json!({"items": page.rows.into_iter().map(|(_, row)| show(row)).collect::<Vec<_>>(), "next": next})
}

/// Renders the digest as text, with the ids that an assistant needs. The structured digest repeats each task in
/// several parts.
fn digest_summary(digest: &Digest) -> Value {
    let ranked = digest.ranked.iter().filter(|it| it.is_open);
    let ranked = ranked.map(
        |it| json!({"rank": it.rank, "task_id": it.item.id, "label": it.item.label, "is_new": it.is_new}),
    );
    json!({
        "digest": render::lines(digest).join("\n"),
        "link": digest.link,
        "cycle_id": digest.cycle.as_ref().map(|cycle| cycle.id),
        "unchanged": digest.unchanged,
        "gates": digest.needs_decision.gates,
        "ranked": ranked.collect::<Vec<_>>(),
        "degraded": digest.degraded,
    })
}

impl Assistant {
    async fn resolve_supervisor(&self, wanted: Option<String>) -> Result<SupervisorId> {
        Ok(supervisors::by_name_or_default(&self.caller, wanted.as_deref()).await?.id)
    }

    async fn resolve_subtree_filter(&self, wanted: Option<String>) -> Result<Option<SupervisorId>> {
        if wanted.is_some() { self.resolve_supervisor(wanted).await.map(Some) } else { Ok(None) }
    }

    async fn get_digest(&self, it: Whose) -> Result<Value> {
        Ok(digest_summary(&digest::get(&self.caller, self.resolve_supervisor(it.supervisor).await?).await?))
    }

    async fn list_fleet(&self, it: Listing) -> Result<Value> {
        let supervisor_id = self.resolve_subtree_filter(it.supervisor).await?;
        let all =
            PageRequest { first: i32::try_from(self.caller.app.config.limits.page_size).ok(), after: None };
        let tree = supervisors::list(&self.caller, supervisor_id, None, all).await?;
        let agents = agents::list(
            &self.caller,
            AgentFilter { supervisor_id, ..AgentFilter::default() },
            after(it.after),
        )
        .await?;
        let mut fleet = page_json(agents, |agent| agent);
        fleet["has_more_supervisors"] = json!(tree.has_next);
        fleet["supervisors"] = page_json(
            tree,
            |it| json!({"id": it.id, "name": it.name, "parent_id": it.parent_id, "status": it.status}),
        )["items"]
            .take();
        Ok(fleet)
    }

    async fn list_alerts(&self, it: Listing) -> Result<Value> {
        let filter = AlertGroupFilter {
            supervisor_id: self.resolve_subtree_filter(it.supervisor).await?,
            resolved: Some(false),
            ..AlertGroupFilter::default()
        };
        Ok(page_json(alerts::list(&self.caller, filter, after(it.after)).await?, |group| group))
    }

    async fn list_approvals(&self, it: Listing) -> Result<Value> {
        let filter = ApprovalFilter {
            supervisor_id: self.resolve_subtree_filter(it.supervisor).await?,
            status: Some(vec![ApprovalStatus::Pending]),
            ..Default::default()
        };
        let pending = approvals::list(&self.caller, filter, after(it.after)).await?;
        Ok(page_json(pending, |approval| {
            let mut shown = json!(digest::gate(&self.caller, approval.clone()));
            shown["reason"] = json!(approval.reason);
            shown["evidence"] = json!(approval.evidence);
            shown["call"] = json!(approval.held_call);
            shown
        }))
    }

    async fn list_roadmaps(&self, it: Listing) -> Result<Value> {
        let page = roadmaps::list(
            &self.caller,
            self.resolve_subtree_filter(it.supervisor).await?,
            false,
            after(it.after),
        )
        .await?;
        let mut items = std::collections::HashMap::new();
        let all = roadmaps::WorkItemCache::default();
        for (_, roadmap) in &page.rows {
            items.insert(roadmap.id, all.of(&self.caller, roadmap).await?);
        }
        Ok(page_json(
            page,
            |it| json!({"id": it.id, "name": it.name, "description": it.description, "tasks": items.get(&it.id)}),
        ))
    }

    async fn list_policies(&self, it: Paging) -> Result<Value> {
        Ok(page_json(policies::list(&self.caller, after(it.after)).await?, |policy| policy))
    }

    async fn simulate_policy(&self, it: Simulation) -> Result<Value> {
        Ok(json!(
            policies::simulate(&self.caller, it.policy_id, it.source, &Value::Object(it.context)).await?
        ))
    }

    async fn get_approval_link(&self, it: WhichApproval) -> Result<Value> {
        let approval = approvals::get(&self.caller, it.approval_id).await?;
        if approval.status != ApprovalStatus::Pending {
            return Err(approvals::already_decided(&approval));
        }
        Ok(json!(digest::gate(&self.caller, approval)))
    }

    async fn intake(&self, it: Intake) -> Result<Value> {
        Ok(json!(
            intake::intake(&self.caller, self.resolve_supervisor(it.supervisor).await?, decode(it.input)?)
                .await?
        ))
    }

    async fn run_cycle(&self, it: RunCycle) -> Result<Value> {
        let options = Options { force: it.force, dry_run: it.dry_run, ..Options::default() };
        Ok(digest_summary(
            &self.cycles.run(&self.caller, self.resolve_supervisor(it.supervisor).await?, options).await?,
        ))
    }

    async fn submit_candidates(&self, it: Submit) -> Result<Value> {
        Ok(json!(
            candidates::submit(&self.caller, self.resolve_supervisor(it.supervisor).await?, it.candidates)
                .await?
        ))
    }

    async fn score_task(&self, it: Scoring) -> Result<Value> {
        let task = rulings::score(&self.caller, it.task_id, it.value, it.reason).await?;
        Ok(json!({"task_id": task.id, "title": task.title, "value": it.value}))
    }
}
