//! One supervisor's part in a run, from taking the request in to letting the answer out.

use futures_util::{FutureExt, future::BoxFuture};
use watchbill_entity::{
    Id,
    run_step::{Model as Step, StepKind, StepStatus},
};
use watchbill_policy::PolicyType;

use super::{Answered, Work, team::Team};
use crate::runs::{
    flow::{Flow, Place, Stop, is_under},
    journal::decode,
};

pub struct Supervision<'a> {
    pub work: &'a Work<'a>,
    pub place: Place,
    pub team: Team,
    /// The run's request, then each task handed down from it. The last is this supervisor's.
    pub requests: Vec<String>,
}

impl Work<'_> {
    pub(super) fn supervise(
        &self,
        place: Place,
        id: Id,
        requests: Vec<String>,
    ) -> BoxFuture<'_, Flow<Answered>> {
        async move {
            let intake = self.journal.get(&place.at("intake"));
            let (team, delegates, faults) = match &intake {
                Some(step) => (decode(step.output.as_ref())?, Vec::new(), Vec::new()),
                None => self.gather(id, requests.len() == 1).await?,
            };
            let mut place = Place { agent: team.agent.clone(), supervisor_id: Some(id), ..place };
            place.agent_path.extend(place.agent_path.is_empty().then(|| team.name.clone()));
            let mut supervision = Supervision { work: self, place, team, requests };
            let intake = match intake {
                Some(step) => step,
                None => supervision.take_in(&delegates, faults).await?,
            };
            intake.ending.map_or(Ok(()), |ending| Err(Stop::Ended(ending.0)))?;
            supervision.carry_out().await
        }
        .boxed()
    }
}

impl Supervision<'_> {
    pub fn request(&self) -> &str {
        self.requests.last().map_or("", String::as_str)
    }

    /// Whether it is a dispatch of this supervision, and not of one above or below it.
    pub fn is_own(&self, step: &Step) -> bool {
        step.kind == StepKind::Dispatch
            && step.supervisor_id == self.team.id
            && is_under(&step.key, &self.place.key)
    }

    pub fn succeeded_anywhere(&self) -> Vec<Step> {
        self.work
            .journal
            .select(|step| (step.kind, step.status) == (StepKind::Dispatch, StepStatus::Succeeded))
    }

    /// Writes a step, and seals the run if a formatter is in force.
    pub async fn write_sealing(&self, step: &mut Step) -> Flow<()> {
        let rules = self.work.rules().await?;
        let is_formatter = |each: &&crate::policies::Binding| {
            each.restraint.is_none() && each.policy.policy_type == PolicyType::OutputFormatter
        };
        let mut entry = self.work.journal.open().await?;
        entry.run.sealed |= self.bindings(&rules).iter().any(is_formatter);
        self.work.journal.write_in(entry, step).await
    }
}
