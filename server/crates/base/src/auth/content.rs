//! Decides who may read content. Viewers see who did what, but no messages, arguments or results.
//!
//! Records that hold content implement [`Content`]. Text that a policy filled from content carries marks, which each
//! transport resolves with [`ContentReader`] as it sends.

use std::borrow::Cow;

use serde_json::json;
use watchbill_entity::{
    JsonText,
    approval::{self, ApprovalKind},
    event, task,
    user::Role,
};
use watchbill_policy::{
    Trace,
    content::{self, HIDDEN},
};

use super::Caller;

/// Resolves content marks for one caller, by either removing the marks or hiding the marked text.
#[derive(Clone, Copy, PartialEq)]
pub enum ContentReader {
    Everything,
    NoContent,
}

impl ContentReader {
    pub fn text(self, text: &str) -> Cow<'_, str> {
        match self {
            Self::Everything => content::unmark(text),
            Self::NoContent => content::hide(text),
        }
    }

    pub fn json(self, json: &str) -> Cow<'_, str> {
        match self {
            Self::Everything => content::unmark(json),
            Self::NoContent => content::hide_in_json(json),
        }
    }
}

pub trait Content {
    fn remove_content(&mut self);
}

impl Caller {
    pub fn reader(&self) -> ContentReader {
        if self.role == Role::Viewer { ContentReader::NoContent } else { ContentReader::Everything }
    }

    pub fn reads_content(&self) -> bool {
        self.reader() == ContentReader::Everything
    }

    /// The record as this caller may see it.
    pub fn view<T: Content>(&self, mut record: T) -> T {
        if !self.reads_content() {
            record.remove_content();
        }
        record
    }
}

impl Content for Trace {
    fn remove_content(&mut self) {
        self.hide_content_values();
    }
}

impl Content for event::Model {
    fn remove_content(&mut self) {
        let event = &mut self.body.0;
        let args = event.tool.as_mut().and_then(|tool| tool.args.take());
        let had_content = [
            args.is_some(),
            event.text.take().is_some(),
            event.data.take().is_some(),
            event.result.take().is_some(),
        ]
        .contains(&true);
        for text in event.escalation.iter_mut().flat_map(|it| [&mut it.summary, &mut it.reason]) {
            HIDDEN.clone_into(text);
        }
        for finding in &mut self.decision.findings {
            finding.trace.iter_mut().for_each(Content::remove_content);
            // A refusal quotes its target, which may have been filled from content.
            finding.actions.iter_mut().for_each(|action| drop(action.note.take_if(|_| had_content)));
        }
        self.gate.iter_mut().flat_map(|gate| &mut gate.0.edit).for_each(|edit| edit.args = json!({}));
    }
}

impl Content for approval::Model {
    fn remove_content(&mut self) {
        let is_runs_own = self.run_id.is_some() && self.kind != ApprovalKind::Call;
        self.evidence.retain(|line| !is_runs_own && content::hide(line) == *line);
        if self.kind == ApprovalKind::Dispatch {
            HIDDEN.clone_into(&mut self.reason);
        }
        self.plan = None;
        if let Some(call) = &mut self.held_call {
            call.args = None;
            call.edited_args = None;
        }
    }
}

impl Content for task::Model {
    fn remove_content(&mut self) {
        self.payload = JsonText(json!({}));
        self.result = None;
        self.error.take_if(|_| self.run_id.is_some());
    }
}
