//! One supervisor's part in a run, from intake of the request to release of the answer.

use std::future::poll_fn;

use futures_util::{FutureExt, future::BoxFuture};
use watchbill_entity::{
    SupervisorId,
    run_step::{Model as Step, StepKind, StepStatus},
};
use watchbill_policy::PolicyType;

use super::{Answered, Work, team::Team};
use crate::{
    flow::{Flow, StepLocation, Stop, is_under},
    journal::decode,
};

pub struct Supervision<'a> {
    pub work: &'a Work<'a>,
    pub place: StepLocation,
    pub team: Team,
    /// The run's request, then each task delegated from it in turn. The last is the one that this supervisor was
    /// given.
    pub requests: Vec<String>,
}

/// More than one supervisor's work takes, even in a debug build.
const STACK_PER_LEVEL: usize = 1_500_000;

impl Work<'_> {
    pub(super) fn supervise(
        &self,
        place: StepLocation,
        id: SupervisorId,
        requests: Vec<String>,
    ) -> BoxFuture<'_, Flow<Answered>> {
        let mut supervising = async move {
            let intake = self.journal.get(&place.at("intake"));
            let (team, delegates, faults) = match &intake {
                Some(step) => (decode(step.output.as_ref())?, Vec::new(), Vec::new()),
                None => self.load_team(id, requests.len() == 1).await?,
            };
            let mut place = StepLocation { agent: team.agent.clone(), supervisor_id: Some(id), ..place };
            place.agent_path.extend(place.agent_path.is_empty().then(|| team.name.clone()));
            let mut supervision = Supervision { work: self, place, team, requests };
            let intake = match intake {
                Some(step) => step,
                None => supervision.run_intake(&delegates, faults).await?,
            };
            intake.ending.map_or(Ok(()), |ending| Err(Stop::Ended(ending.0)))?;
            supervision.run_pattern().await
        }
        .boxed();
        // A child supervisor is polled inside its parent, so a deep tree would overflow the thread's stack.
        poll_fn(move |context| {
            stacker::maybe_grow(STACK_PER_LEVEL, 4 * STACK_PER_LEVEL, || supervising.poll_unpin(context))
        })
        .boxed()
    }
}

impl Supervision<'_> {
    pub fn request(&self) -> &str {
        self.requests.last().map_or("", String::as_str)
    }

    /// Whether `step` is a dispatch made by this supervision, rather than by one above or below it.
    pub fn is_own_dispatch(&self, step: &Step) -> bool {
        step.kind == StepKind::Dispatch
            && step.supervisor_id == self.team.id
            && is_under(&step.key, &self.place.key)
    }

    pub fn all_succeeded_dispatches(&self) -> Vec<Step> {
        self.work
            .journal
            .select(|step| (step.kind, step.status) == (StepKind::Dispatch, StepStatus::Succeeded))
    }

    /// Stages a step, and marks the run as sealed if an output formatter policy is enforced. Only admins see the
    /// content of a sealed run's steps.
    pub async fn stage_and_update_seal(&self, step: &mut Step) -> Flow<()> {
        let rules = self.work.rules().await?;
        let is_formatter = |each: &&watchbill_supervision::policies::Binding| {
            each.suppression.is_none() && each.policy.policy_type == PolicyType::OutputFormatter
        };
        if self.bindings(&rules).iter().any(is_formatter) {
            self.work.journal.seal();
        }
        self.work.journal.stage(step);
        Ok(())
    }
}
