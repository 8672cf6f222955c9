//! Trims a conversation to fit a model's context window, since servers may silently drop the excess.

use watchbill_base::config::Model;
use watchbill_policy::clip;

use super::{Message, ModelError, Request};

/// A conservative estimate for English and code, and about right for scripts of three bytes a character.
const BYTES_PER_TOKEN: usize = 3;
const BYTES_PER_MESSAGE: usize = 16;
const MIN_RESULT_BYTES: usize = 200;
const OMITTED: &str = "\n\n[Some earlier steps are left out for lack of room. Do not repeat them.]";

pub fn reply_tokens(model: &Model) -> u32 {
    model.output_tokens.max(model.max_output_tokens.unwrap_or(0)).min(model.context_tokens / 4)
}

/// The largest prompt that leaves room for the reply.
pub fn max_prompt_bytes(model: &Model) -> usize {
    (model.context_tokens - reply_tokens(model)) as usize * BYTES_PER_TOKEN
}

/// Truncates `text` to about `max_bytes`, and appends a note of how much is shown.
pub fn truncate(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let shown = text[..text.floor_char_boundary(max_bytes)].chars().count();
    format!("{} [cut: {shown} of {} characters are shown]", clip(text, shown + 1), text.chars().count())
}

fn json_size(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

pub fn estimate_tokens(bytes: usize) -> i64 {
    bytes.div_ceil(BYTES_PER_TOKEN).try_into().unwrap_or(i64::MAX)
}

impl Message {
    pub(super) fn size(&self) -> usize {
        BYTES_PER_MESSAGE
            + match self {
                Self::User(text) => text.len(),
                // Reasoning is mostly sent in base64, which takes about twice the bytes for a token.
                Self::Assistant(reply) => {
                    reply.text.len() + json_size(&reply.calls) + json_size(&reply.native) / 2
                }
                Self::Results(results) => {
                    results.iter().map(|each| BYTES_PER_MESSAGE + each.text.len()).sum()
                }
            }
    }
}

impl Request {
    pub(super) fn size(&self) -> usize {
        let tools = self
            .tools
            .iter()
            .map(|tool| tool.name.len() + tool.description.len() + tool.parameters.to_string().len());
        self.system.len() + tools.sum::<usize>() + self.messages.iter().map(Message::size).sum::<usize>()
    }

    /// Truncates tool results and drops the oldest turns, each with its results, until the request fits. The system
    /// prompt, the task and the latest turn are always kept. Returns warnings about what was removed.
    pub(super) fn fit(&mut self, model: &Model) -> Result<Vec<String>, ModelError> {
        let max_prompt_bytes = max_prompt_bytes(model);
        let mut warnings = Vec::new();
        let mut is_cut = self.truncate_results(max_prompt_bytes / 3);
        let mut excess = self.size().saturating_sub(max_prompt_bytes - OMITTED.len());
        let mut turns_dropped = 0;
        while let Some(next) = self.second_turn().filter(|_| excess > 0) {
            excess = excess.saturating_sub(self.messages.drain(1..next).map(|each| each.size()).sum());
            turns_dropped += 1;
        }
        if let Some(Message::User(task)) = self.messages.first_mut().filter(|_| turns_dropped > 0) {
            task.push_str(OMITTED);
            warnings.push("Earlier turns were left out to fit the model's context_tokens.".to_owned());
        }
        let mut share = max_prompt_bytes / 3;
        while self.size() > max_prompt_bytes && share / 2 >= MIN_RESULT_BYTES {
            share /= 2;
            is_cut |= self.truncate_results(share);
        }
        warnings.extend(is_cut.then(|| "A result was cut to fit the model's context_tokens.".to_owned()));
        if self.size() > max_prompt_bytes {
            let needed = estimate_tokens(self.size());
            let limit = estimate_tokens(max_prompt_bytes);
            return Err(ModelError(format!(
                "the prompt needs about {needed} tokens, and context_tokens leaves {limit}"
            )));
        }
        if self.calls_match_results() {
            Ok(warnings)
        } else {
            Err(ModelError("a call has lost its result".to_owned()))
        }
    }

    fn second_turn(&self) -> Option<usize> {
        let turns =
            self.messages.iter().enumerate().filter(|(_, each)| matches!(each, Message::Assistant(_)));
        turns.map(|(place, _)| place).nth(1)
    }

    fn truncate_results(&mut self, max_bytes: usize) -> bool {
        let mut is_cut = false;
        for message in &mut self.messages {
            let Message::Results(results) = message else { continue };
            for result in results.iter_mut().filter(|result| result.text.len() > max_bytes) {
                result.text = truncate(&result.text, max_bytes);
                is_cut = true;
            }
        }
        is_cut
    }

    /// Whether every call is directly followed by its result, in order.
    fn calls_match_results(&self) -> bool {
        let mut awaited: Vec<&str> = Vec::new();
        let in_step = self.messages.iter().all(|message| match message {
            Message::Results(results) => {
                results.iter().map(|each| &*each.id).eq(std::mem::take(&mut awaited))
            }
            Message::Assistant(reply) => {
                std::mem::replace(&mut awaited, reply.calls.iter().map(|call| &*call.id).collect()).is_empty()
            }
            Message::User(_) => awaited.is_empty(),
        });
        in_step && awaited.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use crate::chat::{Call, CallResult, Reply};
    use serde_json::json;

    use super::*;

    fn model(context_tokens: u32) -> Model {
        serde_json::from_value(json!({"provider": "openai", "model": "m", "context_tokens": context_tokens}))
            .unwrap()
    }

    fn conversation(turns: usize, result_bytes: usize) -> Request {
        let mut request = Request::new("system", "the task".to_owned());
        for id in (0..turns).map(|turn| turn.to_string()) {
            let call = Call {
                id: id.clone(),
                name: "t".into(),
                arguments: Ok(json!({})),
                extra: Default::default(),
            };
            request.messages.push(Message::Assistant(Reply { calls: vec![call], ..Reply::default() }));
            request.messages.push(Message::Results(vec![CallResult {
                id,
                text: "é".repeat(result_bytes / 2),
                is_error: false,
            }]));
        }
        request
    }

    #[test]
    fn the_oldest_turns_go_and_the_task_and_the_latest_stay() {
        let mut request = conversation(20, 1_000);
        assert_eq!(request.fit(&model(4_000)).ok().unwrap().len(), 1);
        assert!(request.size() <= max_prompt_bytes(&model(4_000)) && request.calls_match_results());
        assert!(matches!(&request.messages[0], Message::User(task) if task.starts_with("the task")));
        assert!(matches!(request.messages.last(), Some(Message::Results(results)) if results[0].id == "19"));
    }

    #[test]
    fn a_long_result_is_cut_and_a_long_task_is_refused() {
        let warnings = conversation(1, 100_000).fit(&model(4_000)).ok().unwrap();
        assert_eq!(warnings, ["A result was cut to fit the model's context_tokens."]);
        assert!(Request::new("system", "a".repeat(100_000)).fit(&model(4_000)).is_err());
    }
}
