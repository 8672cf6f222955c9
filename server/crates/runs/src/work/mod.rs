//! The logic of a run. This code is replayed from the top whenever the run resumes, so every input to a decision,
//! other than the request, must be read from the journal or recorded there.

mod answer;
mod ask;
mod background;
mod branches;
mod dialogue;
mod dispatch;
mod external;
mod fixed_list;
mod gate;
mod intake;
mod model_led;
mod model_step;
mod offer;
mod plan;
mod prompts;
mod quality;
mod reports;
mod response;
mod rules;
mod supervision;
mod team;
mod tool_call;

use std::{collections::HashSet, sync::Arc, time::Duration};

use watchbill_base::{
    app::App,
    auth::{Caller, RunOrigin},
    feed::Actor,
};
use watchbill_entity::run::Verdict;
use watchbill_pipeline::Pipeline;
use watchbill_supervision::policies::RuleBook;

use self::background::Background;
use super::{
    Runner,
    flow::{Flow, StepLocation},
    journal::Journal,
};
use crate::toolbox::Toolbox;

pub struct Answered {
    pub text: String,
    pub verdict: Option<Verdict>,
    pub work: Completeness,
}

/// How much of the work behind an answer was done, according to the journal and regardless of what the answer
/// claims.
#[derive(Clone, Copy)]
pub enum Completeness {
    All,

    /// The last dispatches did not all succeed, or part of an approved plan was left out.
    Partial,
    /// No work was done. Carries the message that explains why.
    Nothing(&'static str),
}

pub struct Work<'a> {
    app: &'a App,
    pipeline: &'a Pipeline,
    toolbox: &'a Toolbox,
    journal: &'a Journal,
    /// The history, selected text and documents that came with the request.
    background: Background,
    /// Held while reports are sent, so that no branch is judged before another's report has arrived. It holds
    /// the agents whose conversations have been given the request.
    reporting: tokio::sync::Mutex<HashSet<String>>,
}

impl<'a> Work<'a> {
    pub async fn new(Runner { app, pipeline, toolbox }: &'a Runner, journal: &'a Journal) -> Flow<Self> {
        let background = Background::of(app, &journal.run).await?;
        let work = Self { app, pipeline, toolbox, journal, background, reporting: Default::default() };
        // The previous driver may have died between writing a step and reporting it to the pipeline.
        if journal.run.attempt > 1 {
            journal.report_later(journal.select(|step| !step.status.is_open()));
        }
        Ok(work)
    }

    pub async fn perform(&self) -> Flow<Answered> {
        let run = &self.journal.run;
        let top = StepLocation { supervisor_id: Some(run.supervisor_id), ..StepLocation::default() };
        self.supervise(top, run.supervisor_id, vec![run.request.text.clone()]).await
    }

    /// Stores the staged steps and sends their reports. On SQLite the two share a commit.
    async fn save(&self) -> Flow<()> {
        let (stored, reported) = tokio::join!(self.journal.flush(), self.send_reports());
        stored.and(reported)
    }

    async fn rules(&self) -> Flow<Arc<RuleBook>> {
        Ok(self.pipeline.rules().latest(self.app).await?)
    }

    fn origin(&self, place: &StepLocation) -> RunOrigin {
        let run = &self.journal.run;
        let own_deadline =
            run.settings.approval_deadline_seconds.map(|seconds| Duration::from_secs(seconds.into()));
        RunOrigin {
            id: run.id,
            agent_path: place.agent_path.clone(),
            requesters: run.requesters.0.clone(),
            deadline: own_deadline.unwrap_or(self.app.config.approval_deadline),
        }
    }

    /// An internal caller that acts for this run, scoped to its supervisor's subtree.
    fn caller(&self, place: &StepLocation) -> Caller {
        let run = &self.journal.run;
        let actor = Actor { label: format!("run:{}", run.started_by), id: Some(run.id.untyped()) };
        Caller { run: Some(self.origin(place)), ..Caller::internal(self.app, actor, Some(run.supervisor_id)) }
    }
}
