//! The parts that pages are made of.

mod badge;
mod button;
mod chart;
mod dialog;
mod form;
mod icon;
mod layout;
mod states;
mod table;
mod time;

pub use badge::badge;
pub use button::{Button, Look};
pub use chart::Chart;
pub use dialog::Dialog;
pub use form::{Field, FormError};
pub use icon::{Icon, Symbol};
pub use layout::{Callout, Card, PageHeader, fact};
pub use states::{Empty, loaded};
pub use table::{Pager, Table, Tabs, url_parameter};
pub use time::{ago, time_left};
