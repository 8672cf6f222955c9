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
mod outcomes;
mod report;
mod settings;
mod states;
mod table;
mod time;
mod trace;

pub use badge::badge;
pub use button::{Button, ButtonVariant};
pub use chart::{Bars, Chart};
pub use choices::{ModelSelect, SupervisorSelect, TeamSelect, all_supervisors, selected_id};
pub use dialog::Dialog;
pub use diff::diff;
pub use filters::{
    FilterBox, FilterSelect, Tabs, download_link, export_link, url_parameter, url_with_parameter,
};
pub use form::{Field, Form, FormError, NumberInput, parse_number};
pub use icon::{Icon, Symbol};
pub use layout::{Callout, Card, PageHeader, copyable, fact, meter};
pub use links::{agent_link, conversation_link, supervisor_link, team_link};
pub use outcomes::touched_outcomes;
pub use report::report;
pub use settings::{Control, Setting, SettingsForm};
pub use states::{Empty, when_answered, when_loaded};
pub use table::{Pager, Table, oldest_first};
pub use time::{DAY_MS, ago, axis_time, iso_time, time_left, upcoming};
pub use trace::explanation;
