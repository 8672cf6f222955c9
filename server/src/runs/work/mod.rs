//! What a run does. This code runs again from the top each time that the run resumes, so whatever it
//! decides by, beside the request, it must take from the journal or write there.

mod answer;
mod ask;
mod background;
mod branches;
mod dialogue;
mod dispatch;
mod external;
mod gate;
mod intake;
mod led;
mod listed;
mod offer;
mod plan;
mod prompts;
mod quality;
mod response;
mod rules;
mod supervision;
mod team;
mod tool_call;

use std::{sync::Arc, time::Duration};

use watchbill_entity::run::Verdict;

use self::background::Background;
use super::{
    Runner,
    flow::{Flow, Place},
    journal::Journal,
};
use crate::{
    app::App,
    auth::{Caller, RunOrigin},
    feed::Actor,
    pipeline::Pipeline,
    policies::RuleBook,
    toolbox::Toolbox,
};

pub struct Answered {
    pub text: String,
    pub verdict: Option<Verdict>,
    pub work: Done,
}

/// How much of the work behind an answer was done, by the journal and whatever the answer says.
#[derive(Clone, Copy)]
pub enum Done {
    All,
    /// The answer needed no agent.
    NoneAsked,
    /// The last dispatches did not all succeed, or part of an approved plan was left out.
    Part,
    /// With why.
    Nothing(&'static str),
}

pub struct Work<'a> {
    app: &'a App,
    pipeline: &'a Pipeline,
    toolbox: &'a Toolbox,
    journal: &'a Journal,
    /// What the request came with.
    background: Background,
}

impl<'a> Work<'a> {
    pub async fn new(Runner { app, pipeline, toolbox }: &'a Runner, journal: &'a Journal) -> Flow<Self> {
        let work =
            Self { app, pipeline, toolbox, journal, background: Background::of(app, &journal.run).await? };
        // The last driver may have died between writing a step and reporting it.
        if journal.run.attempt > 1 {
            work.report(&journal.select(|step| !step.status.is_open())).await?;
        }
        Ok(work)
    }

    pub async fn perform(&self) -> Flow<Answered> {
        let run = &self.journal.run;
        let top = Place { supervisor_id: Some(run.supervisor_id), ..Place::default() };
        self.supervise(top, run.supervisor_id, vec![run.request.text.clone()]).await
    }

    async fn rules(&self) -> Flow<Arc<RuleBook>> {
        Ok(self.pipeline.rules().latest(self.app).await?)
    }

    fn origin(&self, place: &Place) -> RunOrigin {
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

    /// The server, acting for this run within its supervisor's subtree.
    fn caller(&self, place: &Place) -> Caller {
        let run = &self.journal.run;
        let actor = Actor { label: format!("run:{}", run.started_by), id: Some(run.id) };
        Caller { run: Some(self.origin(place)), ..Caller::internal(self.app, actor, Some(run.supervisor_id)) }
    }
}
