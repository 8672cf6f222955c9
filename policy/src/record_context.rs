//! The context that policies read of a record. Each part is built when it is first read, since most policies read
//! only a field or two.

use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::{eval_input::descend, field::below, record::Record};

/// The fields of a call that are known only after its check, which no guard could have seen.
const RESULT_FIELDS: [&str; 6] = ["verdict", "ok", "duration_ms", "text", "result", "cut"];

/// The parts built so far. Make a new one if the record changes.
#[derive(Default)]
pub struct RecordContext {
    repeats: Option<u64>,
    tool_name: OnceLock<Option<Value>>,
    parts: [OnceLock<Option<Value>>; 11],
}

impl RecordContext {
    /// `repeats` is the value of `tool.repeats`, if it is known.
    pub fn new(repeats: Option<u64>) -> Self {
        Self { repeats, ..Self::default() }
    }

    pub fn repeats(&self) -> Option<u64> {
        self.repeats
    }

    pub(crate) fn get<'a>(&'a self, record: &'a Record, path: &str, hides_result: bool) -> Option<&'a Value> {
        let tool = record.event.tool.as_ref();
        if let Some(rest) = below(path, "tool.args") {
            return descend(tool?.args.as_ref()?, rest);
        }
        if path == "tool.name" {
            return self.tool_name.get_or_init(|| Some(tool?.name.as_str().into())).as_ref();
        }
        match path.split_once('.') {
            Some((name, rest)) => descend(self.part(record, name, hides_result)?, rest),
            None => self.part(record, path, hides_result),
        }
    }

    fn part<'a>(&'a self, record: &Record, name: &str, hides_result: bool) -> Option<&'a Value> {
        let Record { event, surroundings, .. } = record;
        let cached = |place: usize, build: &dyn Fn() -> Option<Value>| self.parts[place].get_or_init(build);
        let part = match name {
            "agent" => cached(0, &|| {
                let mut agent = json!(surroundings.agent);
                record.facts.counters.write_to(&mut agent);
                Some(agent)
            }),
            "team" => cached(1, &|| surroundings.team.as_ref().map(|team| json!(team))),
            "supervisor" => cached(2, &|| Some(json!(surroundings.supervisor))),
            "tool" => cached(3, &|| event.tool.as_ref().map(|tool| self.with_repeats(json!(tool)))),
            "metrics" => cached(4, &|| event.metrics.as_ref().map(|metrics| json!(metrics))),
            "usage" => cached(5, &|| event.usage.as_ref().map(|usage| json!(usage))),
            "alert" => cached(6, &|| event.alert.as_ref().map(|alert| json!(alert))),
            "escalation" => cached(7, &|| event.escalation.as_ref().map(|escalation| json!(escalation))),
            "model_request" => cached(10, &|| event.model_request.as_ref().map(|request| json!(request))),
            "event" => cached(8 + usize::from(hides_result), &|| {
                let Value::Object(mut fields) = json!(event) else { return None };
                if let Some(tool) = fields.get_mut("tool") {
                    *tool = self.with_repeats(tool.take());
                }
                fields.retain(|key, _| !hides_result || !RESULT_FIELDS.contains(&key.as_str()));
                Some(fields.into())
            }),
            _ => return None,
        };
        part.as_ref()
    }

    fn with_repeats(&self, mut tool: Value) -> Value {
        if let Some(repeats) = self.repeats {
            tool["repeats"] = repeats.into();
        }
        tool
    }
}
