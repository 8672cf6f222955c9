//! One agent's conversation with its model. It lasts for one dispatch of one run, and is rebuilt from the journal
//! when the run resumes.

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use watchbill_base::config::Model;
use watchbill_entity::{
    JsonText,
    hosting::Hosting,
    run::EndReason,
    run_step::{Model as Step, StepKind, StepStatus},
};
use watchbill_llm::{CallResult, Completion, Message, Reply, Request, StopReason};

use super::{
    Work,
    background::Background,
    model_step,
    offer::{CallTarget, ToolOffer},
    team::Team,
    tool_call::ToolCall,
};
use crate::{
    flow::{Flow, StepLocation, Stop, ending},
    journal::{decode, encode},
};

pub type Scorer<'a> = &'a (dyn Fn(&Reply) -> Option<f64> + Sync);

/// One reply from a model, as stored in the journal.
#[derive(Serialize, Deserialize)]
pub struct ModelTurn {
    pub reply: Reply,
    pub targets: Vec<CallTarget>,
    /// Watchbill's name for the model that replied, not the provider's.
    model: String,
    #[serde(skip)]
    pub place: StepLocation,
}

pub struct Dialogue<'a> {
    work: &'a Work<'a>,
    place: StepLocation,
    /// The name of this dialogue's steps, which is also part of their keys.
    purpose: &'static str,
    persona: Hosting,
    task: String,
    pub background: Background,
    /// Set when the model may delegate to the team's members.
    pub team: Option<&'a Team>,
    pub scorer: Option<Scorer<'a>>,
    pub corrections_left: u32,
    /// The messages so far, each with the name of the model that wrote it, if one did.
    messages: Vec<(Message, Option<String>)>,
    turns: u32,
    offer: Option<ToolOffer>,
}

impl<'a> Dialogue<'a> {
    pub fn new(
        work: &'a Work<'a>,
        place: StepLocation,
        purpose: &'static str,
        persona: Hosting,
        task: String,
    ) -> Self {
        let corrections_left = work.journal.run.settings.limits.max_corrections;
        let background = Background::default();
        let messages = Vec::new();
        Self {
            work,
            place,
            purpose,
            persona,
            task,
            background,
            team: None,
            scorer: None,
            corrections_left,
            messages,
            turns: 0,
            offer: None,
        }
    }

    pub fn push_user_message(&mut self, text: String) {
        self.messages.push((Message::User(text), None));
    }

    /// Uses up one of the corrections allowed, or ends the work with `reason` if none is left.
    pub fn use_correction(&mut self, reason: EndReason) -> Flow<()> {
        let fault = match reason {
            EndReason::PolicyViolations => "went on violating policies",
            _ => "gave no reply that could be used",
        };
        let exhausted =
            || Stop::ended(reason, format!("The model of {} {fault} (max_corrections).", self.place.agent));
        self.corrections_left = self.corrections_left.checked_sub(1).ok_or_else(exhausted)?;
        Ok(())
    }

    /// Returns the next reply that has text or calls. The caller must add the results of any calls before asking for
    /// another reply.
    pub async fn next(&mut self) -> Flow<ModelTurn> {
        loop {
            self.turns += 1;
            let place = self.place.at(format!("{}{}", self.purpose, self.turns));
            let step = match self.work.journal.get(&place) {
                Some(step) if !step.status.is_open() => step,
                begun => self.call_model(&place, begun).boxed().await?,
            };
            if step.status != StepStatus::Succeeded {
                return Err(step.ending.map_or(Stop::Abandoned, |ending| Stop::Ended(ending.0)));
            }
            let turn = ModelTurn { place, ..decode(step.output.as_ref())? };
            let is_paused = turn.reply.calls.is_empty() && turn.reply.stop == StopReason::Paused;
            let is_unusable = turn.reply.said().is_empty() || turn.reply.stop == StopReason::Malformed;
            if turn.reply.calls.is_empty() && is_unusable && !is_paused {
                self.use_correction(EndReason::InvalidOutput)?;
                continue;
            }
            let reply = Reply { text: turn.reply.said().to_owned(), ..turn.reply.clone() };
            self.messages.push((Message::Assistant(reply), Some(turn.model.clone())));
            if !is_paused {
                return Ok(turn);
            }
        }
    }

    /// Returns the next reply that makes no calls, for a dialogue that offers no tools.
    pub async fn next_text(&mut self) -> Flow<ModelTurn> {
        loop {
            let turn = self.next().await?;
            if turn.targets.is_empty() {
                return Ok(turn);
            }
            self.use_tools(&turn).await?;
        }
    }

    /// Makes a turn's tool calls concurrently, adds their results to the dialogue, and returns their steps. None of
    /// the calls may be a delegation.
    pub async fn use_tools(&mut self, turn: &ModelTurn) -> Flow<Vec<Step>> {
        let this = &*self;
        let steps = self
            .work
            .run_concurrently(&turn.place, turn.targets.len(), |index| this.call(turn, index).boxed())
            .await?;
        self.answer(turn, &steps).map(|()| steps)
    }

    pub async fn call(&self, turn: &ModelTurn, index: usize) -> Flow<Step> {
        let place = turn.place.at(index);
        let call = turn.reply.calls.get(index).ok_or(Stop::Abandoned)?;
        match (turn.targets.get(index), &call.arguments) {
            (Some(CallTarget::Tool(identity)), Ok(arguments)) => {
                self.work
                    .call_tool(&place, ToolCall { granted: &self.persona.tools, identity, arguments })
                    .await
            }
            (Some(CallTarget::Malformed(fault)), _) => self.work.reject_call(&place, call, fault).await,
            _ => self.work.reject_call(&place, call, "Not run: you have no such tool.").await,
        }
    }

    /// Adds one result for each of the turn's calls, in call order. A malformed call uses up a correction.
    pub fn answer(&mut self, turn: &ModelTurn, steps: &[Step]) -> Flow<()> {
        let results = turn.reply.calls.iter().zip(steps).map(|(call, step)| CallResult {
            id: call.id.clone(),
            text: outcome_text(step),
            is_error: step.status != StepStatus::Succeeded,
        });
        self.messages.push((Message::Results(results.collect()), None));
        let is_malformed = turn.targets.iter().any(|target| matches!(target, CallTarget::Malformed(_)));
        if is_malformed { self.use_correction(EndReason::InvalidOutput) } else { Ok(()) }
    }

    async fn call_model(&mut self, place: &StepLocation, begun: Option<Step>) -> Flow<Step> {
        let Work { app, journal, .. } = *self.work;
        let mut step = begun.unwrap_or_else(|| journal.draft(place, StepKind::Model, self.purpose));
        journal.admit(place, &step)?;
        let (name, model) = watchbill_llm::catalog::find(app, self.persona.model.as_deref()).await?;
        step.model_name = Some(model.model.clone());
        journal.stage(&mut step);
        self.work.save().await?;
        if let Some(denial) = self.work.agent_denial_reason(place, &place.agent).await? {
            step.model_name = None;
            let message = format!("{} may not work. {denial}", place.agent);
            return Ok(self.fail(step, StepStatus::Blocked, EndReason::Denied, message));
        }

        let asking = async {
            let request = self.request(&name, &model, &mut step.warnings).await?;
            Flow::Ok(watchbill_llm::complete_with(app, (&name, &model), "run", request).await)
        };
        let completion = tokio::select! {
            biased;
            stop = journal.interruption(place) => return Err(stop),
            completion = asking => completion?,
        };
        let Completion { reply, used, answered_by, warnings } = match completion {
            Ok(completion) => completion,
            Err(_) if app.stopping.is_cancelled() => return Err(journal.interruption(place).await),
            Err(failure) => {
                let message = format!("The model {name} failed: {failure}");
                return Ok(self.fail(step, StepStatus::Failed, EndReason::ModelFailed, message));
            }
        };
        step.warnings.extend(warnings);
        model_step::charge(app, &mut step, used, answered_by).await?;
        let ending = model_step::ending(&name, &reply);
        let targets = match reply.stop.fault() {
            Some(_) => vec![CallTarget::Malformed(model_step::NOT_WHOLE.to_owned()); reply.calls.len()],
            None => {
                step.score = self.scorer.and_then(|score| score(&reply));
                self.offer.get_or_insert_default().resolve(&reply.calls)
            }
        };
        step.output = encode(ModelTurn { reply, targets, model: name, place: StepLocation::default() });
        if let Some((reason, message)) = ending {
            return Ok(self.fail(step, StepStatus::Failed, reason, message));
        }
        step.status = StepStatus::Succeeded;
        journal.stage_outcome(&mut step);
        Ok(step)
    }

    fn fail(&self, mut step: Step, status: StepStatus, reason: EndReason, message: String) -> Step {
        step.status = status;
        step.error = Some(message.clone());
        step.ending = Some(JsonText(ending(reason, message)));
        self.work.journal.stage_outcome(&mut step);
        step
    }

    async fn request(&mut self, name: &str, model: &Model, warnings: &mut Vec<String>) -> Flow<Request> {
        if self.offer.is_none() {
            let rules = self.work.rules().await?;
            let home = self.place.supervisor_id.and_then(|id| rules.find(id));
            let home =
                home.ok_or_else(|| Stop::ended(EndReason::NotSetUp, "Its supervisor has been deleted."))?;
            let listing = self.work.toolbox.list(&self.persona.tools, home).await?;
            warnings.extend(listing.faults);
            self.offer = Some(ToolOffer::new(self.team, listing.tools));
        }
        let (background, is_cut) = self.background.render_within(watchbill_llm::max_prompt_bytes(model) / 2);
        warnings.extend(is_cut.then(|| "The context was cut to fit the model's context_tokens.".to_owned()));
        let opening = if background.is_empty() {
            self.task.clone()
        } else {
            format!("{background}Your task:\n{}", self.task)
        };
        let mut request = Request::new(self.persona.prompt.as_deref().unwrap_or_default(), opening);
        request.tools = self.offer.iter().flat_map(ToolOffer::tools).collect();
        for (mut message, author) in self.messages.iter().cloned() {
            // Provider-specific fields go back only to the model that wrote them, since another provider may reject
            // them.
            if let Message::Assistant(reply) = &mut message
                && author.as_deref() != Some(name)
            {
                reply.drop_provider_fields();
            }
            request.messages.push(message);
        }
        Ok(request)
    }
}

/// Describes a step's outcome for the model that requested it.
pub fn outcome_text(step: &Step) -> String {
    let text = step.output.as_ref().and_then(|output| output.as_str());
    let error = step.error.as_deref();
    match (step.status, step.kind) {
        (StepStatus::Succeeded, _) => text.filter(|text| !text.is_empty()).unwrap_or("Done.").to_owned(),
        (_, StepKind::Dispatch) => {
            let said = text.map(|text| format!("\nIt said: {text}")).unwrap_or_default();
            format!("Error: {}{said}", error.unwrap_or("It did not finish."))
        }
        _ => format!("Error: {}", text.or(error).unwrap_or("It did not finish.")),
    }
}
