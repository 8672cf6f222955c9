//! Policies over runs. A live run and a simulation ask them in the same way.

mod formatter;
mod rule;
mod ruling;
mod trigger;
mod wording;

pub use formatter::json_in;
pub(crate) use rule::Rule;
pub use ruling::Ruling;
use serde_json::Value;
pub use trigger::Question;
pub(crate) use trigger::Trigger;
pub use wording::fold;

use crate::{diagnostic::Diagnostic, document::Policy, source::Node, template::TextTemplate, truth::Truth};

fn read_reply(node: &Node) -> Result<TextTemplate, Diagnostic> {
    node.filled_text()?;
    TextTemplate::read(node)
}

impl Policy {
    /// What a model could still decide about whether, and how, this policy applies.
    pub fn questions(&self, context: &Value) -> Vec<Question> {
        let scope = self.scope(context.into());
        let applies = self.condition.decide(scope);
        let inner = self.rule.iter().filter(|_| applies != Truth::False).flat_map(Rule::conditions);
        let undecided =
            [&self.condition].into_iter().chain(inner).filter(|each| each.decide(scope) == Truth::Unknown);
        undecided.flat_map(|each| each.triggers()).filter_map(|trigger| trigger.question(scope)).collect()
    }

    /// What it says, given what [`Self::decide`] made of its triggers.
    pub fn ruling(&self, applies: Truth, context: &Value) -> Option<Ruling> {
        self.rule.as_ref()?.rule(applies, self.scope(context.into()))
    }

    /// Whether it is an INTENT_GUARD that lets only what it matches through.
    pub fn is_allow_list(&self) -> bool {
        matches!(self.rule, Some(Rule::IntentGuard { intent: rule::Intent::Allow, .. }))
    }

    /// Policies with a lower number have their say first.
    pub fn turn(&self) -> u8 {
        if let Some(Rule::OutputFormatter(formatter)) = &self.rule { formatter.turn() + 1 } else { 0 }
    }

    /// The delegates that it names.
    pub fn agents_named(&self) -> Vec<&String> {
        self.rule.iter().flat_map(Rule::agents).collect()
    }
}
