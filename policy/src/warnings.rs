//! Warnings about things that are valid in a policy but are probably mistakes.

use serde_json::json;

use crate::{
    context::Surroundings, diagnostic::Diagnostic, document::Policy, eval_input::Scope, state::Counters,
    truth::Truth, vocabulary::OnUnknown,
};

impl Policy {
    pub fn warnings(&self) -> Vec<Diagnostic> {
        // These errors are refused on save, so only a policy loaded with `Limits::NONE` can have one.
        let mistakes =
            self.condition.windows().into_iter().filter_map(|window| window.placeholder_error.clone());
        let quoted = self.condition.quoted_numbers(&self.variables).into_iter().map(|number| {
            self.condition_at
                .error(format!("`\"{number}\"` is text, so comparing a number with it is always unknown"))
                .suggest("write digits alone, without quotes")
        });
        mistakes
            .chain(quoted)
            .chain(self.undeclared_variables())
            .chain(self.unknown_for_other_tools())
            .collect()
    }

    fn undeclared_variables(&self) -> impl Iterator<Item = Diagnostic> {
        let declared = Scope::of_variables(&self.variables);
        let undeclared = self
            .fields()
            .into_iter()
            .filter(move |field| field.is_below("variables") && declared.get(field).is_none());
        undeclared.map(|field| {
            self.condition_at
                .error(format!("`{}` is not declared", field.path))
                .suggest("add it under `variables`")
        })
    }

    fn unknown_for_other_tools(&self) -> Option<Diagnostic> {
        let fate = match self.on_unknown {
            _ if !self.is_guard() || self.judges_model_requests => return None,
            OnUnknown::Ignore => return None,
            OnUnknown::Hold => "held",
            OnUnknown::Deny => "denied",
        };
        let mut context = json!(Surroundings::for_agent_name("agent"));
        Counters::default().write_to(&mut context["agent"]);
        context["tool"] = json!({"name": "an unrelated tool", "args": {}, "repeats": 1});
        context["event"] = json!({
            "id": "1", "agent": "agent", "kind": "tool_call", "at": "2026-01-01T00:00:00Z", "tool": context["tool"],
        });
        context["conversation"] = json!({
            "calls": [], "call_count": 0, "last_user_message": "", "last_assistant_message": "", "labels": {}, "cost": 0, "tokens": 0,
        });
        let evaluation = self.evaluate(&context);
        (evaluation.result == Truth::Unknown).then(|| {
            let cause = evaluation.trace.evidence().join("; ");
            self.condition_at
                .error(format!(
                    "this guard is unknown for unrelated tools, so their calls would be {fate} ({cause})"
                ))
                .suggest("test `tool.name` in an AND with it, or set `on_unknown: ignore`")
        })
    }
}
