//! Conversations as the pipeline keeps and reads them. Their content is in their events, or in an imported chat log.

mod cache;
pub mod read;
mod risk_models;
pub mod timeline;
mod unsaved;

use watchbill_base::app::App;
use watchbill_entity::AgentId;

pub use self::risk_models::{RiskModels, RiskSummary, TrainedModels};
pub(crate) use self::{cache::ConversationCache, unsaved::Unsaved};
use crate::Pipeline;

impl Pipeline {
    /// Brings the rows of one agent's conversations, or of all, up to date. On SQLite they are written with the keys of
    /// their events, and so may lag.
    pub async fn save_conversations(&self, app: &App, agent: Option<AgentId>) {
        if sea_orm::ConnectionTrait::get_database_backend(&app.db) != sea_orm::DbBackend::Sqlite {
            return;
        }
        // A failure is logged where it arises. What is stored already can be read all the same, as on a full disk.
        drop(match agent {
            Some(id) => self.save_agents(app, &[id]).await,
            None => self.flush(app).await,
        });
    }
}
