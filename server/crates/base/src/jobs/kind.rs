//! The kinds of job, and the records that queued jobs still need.

use sea_orm::{EntityTrait, QuerySelect};
use serde::Deserialize;
use serde_json::Value;
use watchbill_entity::{AnyId, ApprovalId, InterventionId, JsonText, RunId, job};

use crate::{db::Db, error::Result};

/// A kind is stored with each job under its name in snake case, so a variant is never renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum JobKind {
    AdjustPolicy,
    AgentMoved,
    AgentRetired,
    AlertUnacknowledged,
    AnnounceAlertGroup,
    ApprovalDeadlineNears,
    ApprovalWaitedLong,
    AssessAlignment,
    BudgetDeleted,
    ChangePolicy,
    CommandAnswered,
    Deliver,
    DeliverCommand,
    DispatchInterventions,
    DispatchWork,
    DriveRun,
    EscalationArrived,
    ExpireApproval,
    FlushChannel,
    InterventionConcluded,
    LapseFiring,
    LearnRisk,
    NudgeRun,
    Ping,
    PlaceWaitingSpans,
    ReviewSilences,
    ScheduledCycle,
    ScoreConversations,
    SettingsChanged,
    SettleAlertGroup,
    StepTeamIntervention,
    SupervisorStopped,
    TimeOutIntervention,
    WithdrawEmptySets,
}

/// A record that a job will read, of the kinds that an admin can prune.
#[derive(Debug, PartialEq)]
pub enum JobSubject {
    Run(RunId),
    Intervention(InterventionId),
    Approval(ApprovalId),
}

impl JobKind {
    fn subject(self, payload: &Value) -> Option<JobSubject> {
        let id = |field: &str| AnyId::deserialize(&payload[field]).ok();
        match self {
            Self::DriveRun | Self::NudgeRun => Some(JobSubject::Run(id("id")?.typed())),
            Self::ChangePolicy | Self::InterventionConcluded | Self::StepTeamIntervention => {
                Some(JobSubject::Intervention(id("id")?.typed()))
            }
            Self::TimeOutIntervention => Some(JobSubject::Intervention(id("intervention_id")?.typed())),
            Self::ApprovalDeadlineNears | Self::ApprovalWaitedLong | Self::ExpireApproval => {
                Some(JobSubject::Approval(id("id")?.typed()))
            }
            _ => None,
        }
    }
}

/// The records that the queued jobs will read.
pub async fn subjects(db: &Db) -> Result<Vec<JobSubject>> {
    let jobs = job::Entity::find().select_only().columns([job::Column::Kind, job::Column::Payload]);
    let jobs: Vec<(String, JsonText<Value>)> = jobs.into_tuple().all(db).await?;
    Ok(jobs.iter().filter_map(|(kind, payload)| kind.parse::<JobKind>().ok()?.subject(payload)).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_job_needs_the_record_that_its_kind_names_and_no_other() {
        let id = InterventionId::generate();
        let payload = json!({"intervention_id": id});
        assert_eq!(JobKind::TimeOutIntervention.subject(&payload), Some(JobSubject::Intervention(id)));
        assert_eq!(JobKind::Deliver.subject(&json!({"id": id})), None);
    }
}
