//! One agent's conversation with its model. It lives in one dispatch of one run, and is rebuilt from
//! the journal on resuming.

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use watchbill_entity::{
    JsonText,
    hosting::Hosting,
    run::EndReason,
    run_step::{Model as Step, StepKind, StepStatus},
};

use super::{
    Work,
    background::Background,
    offer::{Offer, Target},
    team::Team,
    tool_call::ToolCall,
};
use crate::{
    budgets::PriceBook,
    config::Model,
    models::{self, CallResult, Completion, Message, Reply, Request},
    runs::{
        flow::{Flow, Place, Stop, ending},
        journal::{decode, encode},
    },
};

pub type Scorer<'a> = &'a (dyn Fn(&Reply) -> Option<f64> + Sync);

/// A reply, as the journal has it.
#[derive(Serialize, Deserialize)]
pub struct Turn {
    pub reply: Reply,
    pub targets: Vec<Target>,
    /// Our name for the model that gave it.
    model: String,
    #[serde(skip)]
    pub place: Place,
}

pub struct Dialogue<'a> {
    work: &'a Work<'a>,
    place: Place,
    /// What its steps are named.
    purpose: &'static str,
    persona: Hosting,
    task: String,
    pub background: Background,
    /// Set where the model may delegate.
    pub team: Option<&'a Team>,
    pub scorer: Option<Scorer<'a>>,
    pub corrections_left: u32,
    /// Each with the model that wrote it, if one did.
    messages: Vec<(Message, Option<String>)>,
    turns: u32,
    offer: Option<Offer>,
}

impl<'a> Dialogue<'a> {
    pub fn new(
        work: &'a Work<'a>,
        place: Place,
        purpose: &'static str,
        persona: Hosting,
        task: String,
    ) -> Self {
        let corrections_left = work.journal.run.settings.limits.max_corrections;
        let (background, messages) = (Background::default(), Vec::new());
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

    pub fn tell(&mut self, text: String) {
        self.messages.push((Message::User(text), None));
    }

    /// Uses up one correction, or ends the work for `reason`.
    pub fn correct(&mut self, reason: EndReason) -> Flow<()> {
        let fault = match reason {
            EndReason::PolicyViolations => "went on violating policies",
            _ => "gave no reply that could be used",
        };
        let exhausted =
            || Stop::ended(reason, format!("The model of {} {fault} (max_corrections).", self.place.agent));
        self.corrections_left = self.corrections_left.checked_sub(1).ok_or_else(exhausted)?;
        Ok(())
    }

    /// The next reply that has text or calls. Calls must be answered before the one after.
    pub async fn next(&mut self) -> Flow<Turn> {
        loop {
            self.turns += 1;
            let place = self.place.at(format!("{}{}", self.purpose, self.turns));
            let step = match self.work.journal.get(&place) {
                Some(step) if !step.status.is_open() => step,
                begun => self.think(&place, begun).boxed().await?,
            };
            if step.status != StepStatus::Succeeded {
                return Err(step.ending.map_or(Stop::Abandoned, |ending| Stop::Ended(ending.0)));
            }
            let turn = Turn { place, ..decode(step.output.as_ref())? };
            if turn.reply.calls.is_empty() && turn.reply.said().is_empty() {
                self.correct(EndReason::InvalidOutput)?;
                continue;
            }
            let reply = Reply { text: turn.reply.said().to_owned(), calls: turn.reply.calls.clone() };
            self.messages.push((Message::Assistant(reply), Some(turn.model.clone())));
            return Ok(turn);
        }
    }

    /// The next reply of a dialogue that offers no tools.
    pub async fn next_text(&mut self) -> Flow<Turn> {
        loop {
            let turn = self.next().await?;
            if turn.targets.is_empty() {
                return Ok(turn);
            }
            self.use_tools(&turn).await?;
        }
    }

    /// Makes a turn's calls, none of which delegates, and gives their steps.
    pub async fn use_tools(&mut self, turn: &Turn) -> Flow<Vec<Step>> {
        let this = &*self;
        let steps = self
            .work
            .side_by_side(&turn.place, turn.targets.len(), |index| this.call(turn, index).boxed())
            .await?;
        self.answer(turn, &steps).map(|()| steps)
    }

    pub async fn call(&self, turn: &Turn, index: usize) -> Flow<Step> {
        let (place, call) = (turn.place.at(index), turn.reply.calls.get(index).ok_or(Stop::Abandoned)?);
        match (turn.targets.get(index), &call.arguments) {
            (Some(Target::Tool(identity)), Ok(arguments)) => {
                self.work
                    .call_tool(&place, ToolCall { granted: &self.persona.tools, identity, arguments })
                    .await
            }
            (Some(Target::Malformed(fault)), _) => self.work.reject_call(&place, call, fault).await,
            _ => self.work.reject_call(&place, call, "Not run: you have no such tool.").await,
        }
    }

    /// Gives the model one result for each call of the turn, in their order.
    pub fn answer(&mut self, turn: &Turn, steps: &[Step]) -> Flow<()> {
        let results = turn.reply.calls.iter().zip(steps).map(|(call, step)| CallResult {
            id: call.id.clone(),
            text: told(step),
            is_error: step.status != StepStatus::Succeeded,
        });
        self.messages.push((Message::Results(results.collect()), None));
        let is_malformed = turn.targets.iter().any(|target| matches!(target, Target::Malformed(_)));
        if is_malformed { self.correct(EndReason::InvalidOutput) } else { Ok(()) }
    }

    async fn think(&mut self, place: &Place, begun: Option<Step>) -> Flow<Step> {
        let Work { app, journal, .. } = *self.work;
        let mut step = begun.unwrap_or_else(|| journal.draft(place, StepKind::Model, self.purpose));
        journal.admit(place, &step)?;
        let (name, model) = models::catalog::find(app, self.persona.model.as_deref()).await?;
        if let Some(denial) = self.work.standing_denial(place, &place.agent).await? {
            return self
                .fail(
                    step,
                    StepStatus::Blocked,
                    EndReason::Denied,
                    format!("{} may not work. {denial}", place.agent),
                )
                .await;
        }
        step.model_name = Some(model.model.clone());
        journal.write(&mut step).await?;

        let asking = async {
            let request = self.request(&name, &model, &mut step.warnings).await?;
            Flow::Ok(models::complete_with(app, (&name, &model), "run", request).await)
        };
        let completion = tokio::select! {
            biased;
            stop = journal.interruption(place) => return Err(stop),
            completion = asking => completion?,
        };
        let Completion { reply, used, warnings } = match completion {
            Ok(completion) => completion,
            Err(_) if app.stopping.is_cancelled() => return Err(journal.interruption(place).await),
            Err(failure) => {
                return self
                    .fail(
                        step,
                        StepStatus::Failed,
                        EndReason::ModelFailed,
                        format!("The model {name} failed: {failure}"),
                    )
                    .await;
            }
        };
        step.warnings.extend(warnings);
        step.status = StepStatus::Succeeded;
        step.input_tokens = used.input_tokens;
        step.output_tokens = used.output_tokens;
        step.cached_input_tokens = used.cached_input_tokens;
        step.cache_write_tokens = used.cache_write_tokens;
        step.reasoning_tokens = used.reasoning_tokens;
        PriceBook::load(&app.db, &app.config).await?.price_step(&mut step);
        step.score = self.scorer.and_then(|score| score(&reply));
        let targets = self.offer.get_or_insert_default().resolve(&reply.calls);
        step.output = encode(Turn { reply, targets, model: name, place: Place::default() });
        self.finish(step).await
    }

    async fn fail(
        &self,
        mut step: Step,
        status: StepStatus,
        reason: EndReason,
        message: String,
    ) -> Flow<Step> {
        (step.status, step.error, step.ending) =
            (status, Some(message.clone()), Some(JsonText(ending(reason, message))));
        self.finish(step).await
    }

    async fn finish(&self, mut step: Step) -> Flow<Step> {
        self.work.journal.write_outcome(&mut step).await?;
        self.work.report(std::slice::from_ref(&step)).await.map(|()| step)
    }

    async fn request(&mut self, name: &str, model: &Model, warnings: &mut Vec<String>) -> Flow<Request> {
        if self.offer.is_none() {
            let rules = self.work.rules().await?;
            let home = self.place.supervisor_id.and_then(|id| rules.find(id));
            let home =
                home.ok_or_else(|| Stop::ended(EndReason::NotSetUp, "Its supervisor has been deleted."))?;
            let listing = self.work.toolbox.list(&self.persona.tools, home).await?;
            warnings.extend(listing.faults);
            self.offer = Some(Offer::new(self.team, listing.tools));
        }
        let (background, is_cut) = self.background.within(model.room() / 2);
        warnings.extend(is_cut.then(|| "The context was cut to fit the model's context_tokens.".to_owned()));
        let opening = if background.is_empty() {
            self.task.clone()
        } else {
            format!("{background}Your task:\n{}", self.task)
        };
        let mut request = Request::new(self.persona.prompt.as_deref().unwrap_or_default(), opening);
        request.tools = self.offer.iter().flat_map(Offer::tools).collect();
        for (mut message, author) in self.messages.iter().cloned() {
            // A provider's own fields mean nothing to another, which may refuse them.
            if let Message::Assistant(reply) = &mut message
                && author.as_deref() != Some(name)
            {
                reply.calls.iter_mut().for_each(|call| call.extra.clear());
            }
            request.messages.push(message);
        }
        Ok(request)
    }
}

/// A step's outcome, as the model that asked for it is told.
pub fn told(step: &Step) -> String {
    let (text, error) = (step.output.as_ref().and_then(|output| output.as_str()), step.error.as_deref());
    match (step.status, step.kind) {
        (StepStatus::Succeeded, _) => text.filter(|text| !text.is_empty()).unwrap_or("Done.").to_owned(),
        (_, StepKind::Dispatch) => {
            let said = text.map(|text| format!("\nIt said: {text}")).unwrap_or_default();
            format!("Error: {}{said}", error.unwrap_or("It did not finish."))
        }
        _ => format!("Error: {}", text.or(error).unwrap_or("It did not finish.")),
    }
}
