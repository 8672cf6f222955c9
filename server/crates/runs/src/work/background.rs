//! The context that a model is shown alongside its task. Unlike the task, it may be truncated to fit.

use sea_orm::{
    ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait,
    sea_query::{Expr, ExprTrait},
};
use watchbill_base::{app::App, error::Result};
use watchbill_entity::{
    run::{self, Column},
    run_step::{self, StepKind, StepStatus},
};

const EARLIER_RUNS: u64 = 20;
const HISTORY: &str = "Earlier in this conversation";

/// A list of `(title, text)` sections.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Background(Vec<(String, String)>);

impl Background {
    pub async fn of(app: &App, run: &run::Model) -> Result<Self> {
        let context = &run.request.context;
        let mut lines = earlier_turns(app, run).await?;
        lines.extend(context.history.iter().map(|message| format!("{}: {}", message.role, message.text)));
        let mut background = Self::default().with(HISTORY, &lines.join("\n"));
        background = background.with("Selected text", context.selected_text.as_deref().unwrap_or_default());
        Ok(context
            .documents
            .iter()
            .fold(background, |so_far, each| so_far.with(&format!("Document {:?}", each.name), &each.text)))
    }

    pub fn with(mut self, title: &str, text: &str) -> Self {
        self.0.extend((!text.is_empty()).then(|| (title.to_owned(), text.to_owned())));
        self
    }

    pub fn and(mut self, more: &Self) -> Self {
        self.0.extend(more.0.iter().cloned());
        self
    }

    pub fn render(&self) -> String {
        self.render_within(usize::MAX).0
    }

    /// Renders the sections in about `max_bytes`, truncating the longest first. Also returns whether any was
    /// truncated.
    pub fn render_within(&self, max_bytes: usize) -> (String, bool) {
        let mut sizes: Vec<usize> = self.0.iter().map(|(_, text)| text.len()).collect();
        sizes.sort_unstable();
        let mut left = max_bytes;
        let mut share = usize::MAX;
        for (place, size) in sizes.iter().enumerate() {
            share = left / (sizes.len() - place);
            if *size > share {
                break;
            }
            left -= size;
        }
        let part = |(title, text): &(String, String)| match text.len().checked_sub(share) {
            Some(excess @ 1..) if title == HISTORY => {
                format!("{title}:\n[cut] {}\n\n", &text[text.ceil_char_boundary(excess)..])
            }
            _ => format!("{title}:\n{}\n\n", watchbill_llm::truncate(text, share)),
        };
        (self.0.iter().map(part).collect(), sizes.last().is_some_and(|longest| *longest > share))
    }
}

/// The requests and answers of the conversation's earlier runs. Requests that did not pass intake are left out, or a
/// user could have a blocked one carried out by asking to "go on".
async fn earlier_turns(app: &App, run: &run::Model) -> Result<Vec<String>> {
    if run.conversation_id == run.id {
        return Ok(Vec::new());
    }
    let taken_in = run_step::Entity::find()
        .filter(Expr::col((run_step::Entity, run_step::Column::RunId)).equals((run::Entity, Column::Id)))
        .filter(run_step::Column::ParentId.is_null())
        .filter(run_step::Column::Kind.eq(StepKind::Intake))
        .filter(run_step::Column::Status.eq(StepStatus::Succeeded));
    let earlier = run::Entity::find()
        .filter(Column::ConversationId.eq(run.conversation_id))
        .filter(Column::FinishedAt.lte(run.created_at))
        .filter(Expr::exists(taken_in.into_query()));
    let earlier = earlier.order_by_desc(Column::Id).limit(EARLIER_RUNS).all(&app.db).await?;
    let turn = |each: &run::Model| {
        let answer = each
            .answer
            .as_deref()
            .unwrap_or("[This request was not finished. Parts of it may have been done.]");
        format!("user: {}\nassistant: {answer}", each.request.text)
    };
    Ok(earlier.iter().rev().map(turn).collect())
}
