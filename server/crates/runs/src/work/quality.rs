//! The quality gate of the iterative pattern. A score passes, fails or is unavailable, and an unavailable score
//! never counts as a pass.

use serde_json::Value;
use watchbill_entity::{
    approval::{self, ApprovalKind, ApprovalStatus},
    run::{EndReason, RunMetadata, Verdict},
    run_setup::Criterion,
    run_step::StepStatus,
};
use watchbill_llm::Reply;
use watchbill_policy::{RunDecision, clip};

use super::{
    ask,
    background::Background,
    dialogue::{Dialogue, Scorer},
    dispatch::WorkOrder,
    prompts,
    response::Response,
    rules::PolicyStage,
    supervision::Supervision,
    team::Member,
};
use crate::{
    flow::{Flow, StepLocation, Stop, catch_non_fatal, is_under},
    hosted::setups,
};

const MAX_SHOWN_CHARS: usize = 8_000;
const MAX_METADATA_ITEMS: usize = 20;

pub enum Grade<T> {
    Final(T),
    /// Carries the feedback for the next try.
    Retry(String),
}

fn in_range(score: &Value) -> Option<f64> {
    score.as_f64().filter(|score| (1.0..=10.0).contains(score))
}

/// Computes the mean score here rather than trusting the model's. Returns `None` unless every criterion has a valid
/// score.
fn mean_score(reply: &Reply, rubric: &[Criterion]) -> Option<f64> {
    let said = reply.json::<Value>()?;
    let scores = said["scores"].as_object()?;
    let score = |criterion: &Criterion| {
        in_range(scores.iter().find(|(name, _)| name.to_lowercase() == criterion.name.to_lowercase())?.1)
    };
    // Rounded, or floating-point error could put a mean of exactly 8 just under a threshold of 8.
    Some((rubric.iter().map(score).sum::<Option<f64>>()? / rubric.len() as f64 * 1e6).round() / 1e6)
}

fn feedback(score: f64, threshold: f64, said: &Value) -> String {
    format!(
        "That scored {score:.1} out of 10, and needs {threshold}. Feedback: {}",
        said["feedback"].as_str().unwrap_or("none was given.")
    )
}

impl Supervision<'_> {
    /// Returns the score and the model's whole JSON reply, or `None` if no try gave a readable score.
    async fn score<'d>(&self, mut dialogue: Dialogue<'d>, scorer: Scorer<'d>) -> Flow<Option<(f64, Value)>> {
        dialogue.scorer = Some(scorer);
        dialogue.corrections_left = 0;
        for _ in 0..=self.team.settings.quality.max_retries {
            let Ok(turn) = catch_non_fatal(dialogue.next_text().await)? else { continue };
            match scorer(&turn.reply).zip(turn.reply.json()) {
                None => dialogue.push_user_message(prompts::ONLY_JSON.to_owned()),
                scored => return Ok(scored),
            }
        }
        Ok(None)
    }

    /// Whether a person has been asked to accept the response. If so, the decision stays with them even if a score
    /// could be obtained now.
    fn was_sent_for_approval(&self, place: &StepLocation) -> bool {
        self.work.journal.get(&place.at("accept")).is_some()
    }

    async fn ask_to_accept(
        &self,
        place: &StepLocation,
        whose: &str,
        reason: &str,
        (task, text): (&str, &str),
    ) -> Flow<approval::Model> {
        let mut question = self.work.question(
            place,
            ApprovalKind::Quality,
            format!("Accept the response of {whose}"),
            reason,
        );
        for (title, text) in [("The task", task), ("The response", text)] {
            question.evidence.push(format!("{title}: {}", clip(&self.masked(text).await?, MAX_SHOWN_CHARS)));
        }
        self.work.ask(&place.at("accept"), "response", question).await
    }

    /// Has the monitor score a delegate's response.
    pub async fn grade(
        &self,
        place: &StepLocation,
        member: &Member,
        order: &WorkOrder,
        response: Response,
        may_retry: bool,
    ) -> Flow<Grade<Response>> {
        let quality = &self.team.settings.quality;
        let text = response.text.clone().unwrap_or_default();
        let monitor = match &quality.monitor {
            Some(name) => catch_non_fatal(
                setups::monitor(&self.work.app.db, self.team.id, name).await.map_err(Stop::from),
            )?
            .map(Some),
            None => Ok(None),
        };
        let scorer = |reply: &Reply| in_range(&reply.json::<Value>()?["score"]);
        let scored = match monitor {
            _ if self.was_sent_for_approval(place) => {
                let scores = self
                    .work
                    .journal
                    .select(|step| step.parent_id == place.parent_id && is_under(&step.key, &place.key));
                scores.iter().rev().find_map(|step| step.score).map(|score| (score, Value::Null))
            }
            Ok(monitor) => {
                let agent = monitor.as_ref().map_or(&self.team.agent, |(agent, _)| &agent.name).clone();
                let persona = prompts::monitor(&self.team, monitor.map(|(_, hosting)| hosting));
                let task = format!("Score the response to this task:\n{}", order.brief());
                let mut dialogue =
                    Dialogue::new(self.work, StepLocation { agent, ..place.clone() }, "score", persona, task);
                dialogue.background = self.work.background.clone().with("The response", &text);
                self.score(dialogue, &scorer).await?
            }
            Err(_) => None,
        };
        let response = Response { score: scored.as_ref().map(|(score, _)| *score), ..response };
        let reason = match &scored {
            Some((score, _)) if *score >= quality.agent_threshold => return Ok(Grade::Final(response)),
            Some((score, said)) if may_retry && !self.was_sent_for_approval(place) => {
                return Ok(Grade::Retry(feedback(*score, quality.agent_threshold, said)));
            }
            Some((score, _)) => {
                format!("It scores {score}, needs {}, and cannot be tried again.", quality.agent_threshold)
            }
            None => "The monitor gave no score that could be read.".to_owned(),
        };
        let approval = self.ask_to_accept(place, &member.name, &reason, (&order.brief(), &text)).await?;
        if approval.status == ApprovalStatus::Approved {
            return Ok(Grade::Final(response));
        }
        let error = format!(
            "Its response did not pass the quality gate, and must not be used. {}",
            ask::describe_decision(&approval)
        );
        Ok(Grade::Final(Response { status: StepStatus::Failed, text: None, error: Some(error), ..response }))
    }

    /// Has the supervisor's model score its own answer against the rubric.
    pub async fn review(
        &self,
        place: &StepLocation,
        draft: &str,
        results: &Background,
    ) -> Flow<Grade<Verdict>> {
        let quality = &self.team.settings.quality;
        let rubric = prompts::rubric(quality);
        let task = format!("Score the answer to this request:\n{}", self.request());
        let mut dialogue =
            Dialogue::new(self.work, place.clone(), "review", prompts::reviewer(&self.team, &rubric), task);
        dialogue.background = self.work.background.clone().and(results).with("The answer", draft);
        let scorer = |reply: &Reply| mean_score(reply, &rubric);
        let scored =
            if self.was_sent_for_approval(place) { None } else { self.score(dialogue, &scorer).await? };
        match scored {
            Some((score, said)) if score >= quality.answer_threshold => {
                Ok(Grade::Final(self.filter_verdict(verdict(&said)).await?))
            }
            Some((score, said)) => Ok(Grade::Retry(feedback(score, quality.answer_threshold, &said))),
            None => {
                let reason = "Its model gave no scores that could be read.";
                let approval =
                    self.ask_to_accept(place, &self.team.name, reason, (self.request(), draft)).await?;
                match approval.status {
                    ApprovalStatus::Approved => Ok(Grade::Final(Verdict::default())),
                    _ if approval.expired => Err(Stop::ended(
                        EndReason::ApprovalExpired,
                        "Nobody accepted its unscored answer in time.",
                    )),
                    _ => Err(Stop::ended(
                        EndReason::QualityRejected,
                        "A person turned its unscored answer down.",
                    )),
                }
            }
        }
    }

    /// Applies the output policies to the verdict's text, which the caller sees along with the answer. If a policy
    /// blocks it, only the confidence is kept.
    async fn filter_verdict(&self, verdict: Verdict) -> Flow<Verdict> {
        let bare = Verdict { confidence: verdict.confidence, ..Verdict::default() };
        let mut text = serde_json::json!(verdict).to_string();
        for each in self
            .evaluate_policies(PolicyStage::Remarks(&text.clone()), None, true)
            .await?
            .into_iter()
            .filter(|each| each.is_enforced())
        {
            match each.run_decision {
                RunDecision::Block { .. } => return Ok(bare),
                RunDecision::Redact { text: redacted } => text = redacted,
                _ => {}
            }
        }
        Ok(serde_json::from_str(&text).unwrap_or(bare))
    }
}

/// Reads the verdict from the reviewer's reply. Malformed parts are dropped, since none of them affects a decision.
fn verdict(said: &Value) -> Verdict {
    let text = |value: &Value| value.as_str().map(watchbill_base::validate::storable_text);
    let texts = |key: &str| {
        said[key].as_array().into_iter().flatten().filter_map(text).take(MAX_METADATA_ITEMS).collect()
    };
    Verdict {
        confidence: said["confidence"].as_f64().filter(|confidence| (0.0..=1.0).contains(confidence)),
        tone: text(&said["tone"]),
        format: text(&said["format"]),
        metadata: RunMetadata {
            tags: texts("tags"),
            emotional_context: text(&said["emotional_context"]),
            key_insights: texts("key_insights"),
            recommendations: texts("recommendations"),
        },
    }
}
