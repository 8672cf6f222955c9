//! The parts that pages are made of.

mod badge;
mod button;
mod chart;
mod choices;
mod dialog;
mod diff;
mod form;
mod histogram;
mod icon;
mod layout;
mod links;
mod report;
mod settings;
mod states;
mod table;
mod time;
mod trace;

pub use badge::badge;
pub use button::{Button, Look};
pub use chart::Chart;
pub use choices::{SupervisorSelect, TeamSelect, chosen};
pub use dialog::Dialog;
pub use diff::diff;
pub use form::{Field, FormError, NumberInput};
pub use icon::{Icon, Symbol};
pub use layout::{Callout, Card, PageHeader, fact, meter};
pub use links::{agent_link, supervisor_link, team_link};
pub use report::report;
pub use settings::{Control, Setting, SettingsForm};
pub use states::{Empty, loaded};
pub use table::{Pager, Table, Tabs, url_parameter};
pub use time::{ago, axis_time, time_left};
pub use trace::explanation;
