//! The models that were added through the API. The config file declares others.

use crate::prelude::*;

stored_enum! {
    /// The API that a model is called by.
    #[derive(Default)]
    ModelProvider {
        /// The Responses API at OpenAI itself, and chat completions at any `base_url`.
        #[default]
        Openai,
        /// The Responses API, at any server.
        OpenaiResponses,
/// The Messages API.
        Anthropic,
    }
}

stored_enum! {
    /// What is sent as the content of a turn that holds only calls. Servers disagree on it.
    #[derive(Default)]
    EmptyContent {
        /// JSON's null.
        #[default]
        Null,
        /// An empty string.
        Blank,
    }
}

settings! {
    /// How a language model is called.
    ModelSettings, "ModelSettingsInput" {
        /// The API that it is called by.
        provider: ModelProvider,
        /// The provider's name for it.
        model: String,
        /// Up to and including the version, as in `https://api.openai.com/v1`.
        base_url: Option<String>,
        /// The name of the secret that holds the key. It must start with `MODEL_`.
        api_key: Option<String>,
        /// For one try: 1 to 3600.
        timeout_seconds: u32 = 60,
        /// Further tries after a failure that may pass.
        retries: u8 = 2,
        /// How much it can read and write in one call. Older turns are left out to stay within it.
        context_tokens: u32 = 128000,
        /// The room that is kept for its reply.
        output_tokens: u32 = 4096,
        /// For compatible servers that refuse one form or the other.
        empty_content: EmptyContent,
        /// How hard it is to reason, in the provider's words, such as `low`.
        reasoning_effort: Option<String>,
        /// The most that it may write in one reply, reasoning included.
        max_output_tokens: Option<u32>,
        /// An object that is merged into every request's body. A null in it removes that key.
        extra_body: Option<serde_json::Value>,
    }
}

#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Serialize)]
#[sea_orm(table_name = "models")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: LanguageModelId,
    pub name: String,
    pub settings: JsonText<ModelSettings>,
    /// Whether an admin has chosen it as the default. With none chosen, the oldest is.
    pub is_default: bool,
    pub updated_at: Timestamp,
}

#[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
pub enum Relation {}

impl ActiveModelBehavior for ActiveModel {}
