//! The components that pages share.

mod badge;
mod button;
mod chart;
mod choices;
mod dialog;
mod diff;
pub mod editing;
mod filters;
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
pub use button::{Button, ButtonVariant};
pub use chart::{Bars, Chart};
pub use choices::{SupervisorSelect, TeamSelect, all_supervisors, selected_id};
pub use dialog::Dialog;
pub use diff::diff;
pub use filters::{FilterBox, FilterSelect, Tabs, export_link, url_parameter};
pub use form::{Field, FormError, NumberInput, parse_number};
pub use icon::{Icon, Symbol};
pub use layout::{Callout, Card, PageHeader, copyable, fact, meter};
pub use links::{agent_link, supervisor_link, team_link};
pub use report::report;
pub use settings::{Control, Setting, SettingsForm};
pub use states::{Empty, when_loaded};
pub use table::{Pager, Table, oldest_first};
pub use time::{DAY_MS, ago, axis_time, iso_time, time_left};
pub use trace::explanation;
