//! Supervised runs.
//!
//! A run is ordinary code (`work`) in which every call of a model, a tool or a person is a step of a
//! `journal`. To resume after a wait or a crash, the `driver` runs that code again from the top: a
//! step that is in the journal gives its stored result, and only new ones do anything.

pub mod details;
mod driver;
mod flow;
pub mod graphql;
mod journal;
mod lifecycle;
mod limits;
mod masking;
mod notices;
mod start;
pub mod updates;
pub mod view;
mod work;

pub use lifecycle::nudge;
pub use start::{StartRunInput, ready_settings, start_in};

use crate::{app::App, pipeline::Pipeline, toolbox::Toolbox};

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
