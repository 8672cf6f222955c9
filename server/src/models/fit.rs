//! Makes a conversation fit a model's context, since servers drop what does not without a word.

use watchbill_policy::clip;

use super::{Failure, Message, Request};
use crate::config::Model;

/// On the safe side for English and code, and about right for scripts of three bytes a character.
const BYTES_PER_TOKEN: usize = 3;
const BYTES_PER_MESSAGE: usize = 16;
const LEAST_RESULT_BYTES: usize = 200;
const OMITTED: &str = "\n\n[Some earlier steps are left out for lack of room. Do not repeat them.]";

impl Model {
    pub(crate) fn reply_tokens(&self) -> u32 {
        self.output_tokens.min(self.context_tokens / 4)
    }

    /// How many bytes it may be sent.
    pub(crate) fn room(&self) -> usize {
        (self.context_tokens - self.reply_tokens()) as usize * BYTES_PER_TOKEN
    }
}

/// About `max_bytes` of `text`, saying how much is missing.
pub fn cut(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let shown = text[..text.floor_char_boundary(max_bytes)].chars().count();
    format!("{} [cut: {shown} of {} characters are shown]", clip(text, shown + 1), text.chars().count())
}

pub fn tokens_in(bytes: usize) -> i64 {
    bytes.div_ceil(BYTES_PER_TOKEN).try_into().unwrap_or(i64::MAX)
}

impl Message {
    pub(super) fn size(&self) -> usize {
        BYTES_PER_MESSAGE
            + match self {
                Self::User(text) => text.len(),
                Self::Assistant(reply) => serde_json::json!(reply).to_string().len(),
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

    /// Keeps the system prompt, the task and the latest turn. A turn goes together with its results.
    /// Gives a warning for each thing that had to go.
    pub(super) fn fit(&mut self, model: &Model) -> Result<Vec<String>, Failure> {
        let (room, mut warnings) = (model.room(), Vec::new());
        let mut is_cut = self.cut_results(room / 3);
        let mut excess = self.size().saturating_sub(room - OMITTED.len());
        let mut turns_dropped = 0;
        while let Some(next) = self.second_turn().filter(|_| excess > 0) {
            excess = excess.saturating_sub(self.messages.drain(1..next).map(|each| each.size()).sum());
            turns_dropped += 1;
        }
        if let Some(Message::User(task)) = self.messages.first_mut().filter(|_| turns_dropped > 0) {
            task.push_str(OMITTED);
            warnings.push("Earlier turns were left out to fit the model's context_tokens.".to_owned());
        }
        let mut share = room / 3;
        while self.size() > room && share / 2 >= LEAST_RESULT_BYTES {
            share /= 2;
            is_cut |= self.cut_results(share);
        }
        warnings.extend(is_cut.then(|| "A result was cut to fit the model's context_tokens.".to_owned()));
        if self.size() > room {
            let (needed, limit) = (tokens_in(self.size()), tokens_in(room));
            return Err(Failure(format!(
                "the prompt needs about {needed} tokens, and context_tokens leaves {limit}"
            )));
        }
        if self.is_paired() { Ok(warnings) } else { Err(Failure("a call has lost its result".to_owned())) }
    }

    fn second_turn(&self) -> Option<usize> {
        let turns =
            self.messages.iter().enumerate().filter(|(_, each)| matches!(each, Message::Assistant(_)));
        turns.map(|(place, _)| place).nth(1)
    }

    fn cut_results(&mut self, max_bytes: usize) -> bool {
        let mut is_cut = false;
        for message in &mut self.messages {
            let Message::Results(results) = message else { continue };
            for result in results.iter_mut().filter(|result| result.text.len() > max_bytes) {
                (result.text, is_cut) = (cut(&result.text, max_bytes), true);
            }
        }
        is_cut
    }

    fn is_paired(&self) -> bool {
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
