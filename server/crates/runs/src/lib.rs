//! Supervised runs.
//!
//! A run is ordinary code (`work`) in which every call to a model, a tool or a person is recorded as a step in a
//! `journal`. To resume after a wait or a crash, the `driver` replays that code from the top: a step that is already
//! in the journal returns its stored result, and only new steps have effects.

pub mod details;
mod driver;
mod flow;
pub mod graphql;
pub mod hosted;
mod journal;
mod lifecycle;
mod limits;
mod masking;
mod notices;
mod start;
pub mod toolbox;
pub mod updates;
pub mod view;
mod work;

pub use lifecycle::nudge;
pub use start::{StartRunInput, runnable_settings, start_in};
use watchbill_base::app::App;
use watchbill_pipeline::Pipeline;

use crate::toolbox::Toolbox;

#[derive(Clone)]
pub struct Runner {
    app: App,
    pipeline: Pipeline,
    pub toolbox: Toolbox,
}

impl Runner {
    pub fn new(app: App, pipeline: Pipeline) -> Self {
        Self { toolbox: Toolbox::new(app.clone()), app, pipeline }
    }
}
