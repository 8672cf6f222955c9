//! Run policies, which govern runs rather than events. Live runs and simulations evaluate them through the same
//! methods.

mod formatter;
mod rule;
mod run_decision;
mod text_match;
mod trigger;

pub use formatter::parse_json_reply;
pub(crate) use rule::Rule;
pub use run_decision::RunDecision;
use serde_json::Value;
pub use text_match::fold_for_matching;
pub use trigger::ModelQuestion;
pub(crate) use trigger::Trigger;

use crate::{diagnostic::Diagnostic, document::Policy, source::Node, template::TextTemplate, truth::Truth};

fn read_reply(node: &Node) -> Result<TextTemplate, Diagnostic> {
    node.non_blank_text()?;
    TextTemplate::read(node)
}

impl Policy {
    /// The questions that a model must still answer to settle whether, and how, this policy applies.
    pub fn questions(&self, context: &Value) -> Vec<ModelQuestion> {
        let scope = self.scope(context.into());
        let applies = self.condition.decide(scope);
        let inner = self.rule.iter().filter(|_| applies != Truth::False).flat_map(Rule::conditions);
        let undecided =
            [&self.condition].into_iter().chain(inner).filter(|each| each.decide(scope) == Truth::Unknown);
        undecided.flat_map(|each| each.triggers()).filter_map(|trigger| trigger.question(scope)).collect()
    }

    /// The policy's decision. `applies` is the result of [`Self::decide`] on its triggers.
    pub fn run_decision(&self, applies: Truth, context: &Value) -> Option<RunDecision> {
        self.rule.as_ref()?.rule(applies, self.scope(context.into()))
    }

    /// Whether this is an INTENT_GUARD that lets through only the requests it matches.
    pub fn is_allow_list(&self) -> bool {
        matches!(self.rule, Some(Rule::IntentGuard { intent: rule::Intent::Allow, .. }))
    }

    /// The policy's sort key: lower numbers are evaluated first.
    pub fn evaluation_order(&self) -> u8 {
        if let Some(Rule::OutputFormatter(formatter)) = &self.rule {
            formatter.evaluation_order() + 1
        } else {
            0
        }
    }

    /// The delegate agents that the policy names.
    pub fn agents_named(&self) -> Vec<&String> {
        self.rule.iter().flat_map(Rule::agents).collect()
    }
}
