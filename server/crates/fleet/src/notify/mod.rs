//! Outbound notifications, executor commands and pings.
//!
//! `route` picks the channels for a notice, in the transaction that causes it. `batch` gathers a channel's notices
//! into deliveries, `format` builds their bodies, and `deliver` sends them.

mod batch;
pub mod channels;
mod deliver;
mod endpoint;
mod failures;
mod format;
pub mod graphql;
mod pagerduty;
mod route;
pub mod slack_buttons;

pub use batch::flush;
pub use deliver::{CommandAnswered, deliver, deliver_command, ping, send_command};
pub use failures::resolve_failure_notices;
pub use route::{Renotify, executor, follow_up, reopen, tell, tell_uninformed};
use watchbill_base::config::Config;
use watchbill_entity::{
    AnyId,
    alert_group::{self, Severity},
    notice::{Happening, Notice},
};
use watchbill_policy::clip;

const MAX_TEXT_CHARS: usize = 1_000;

/// A notice that links to the dashboard's page at `path`.
pub fn notice(
    config: &Config,
    happening: Happening,
    severity: Severity,
    subject_id: AnyId,
    title: &str,
    path: &str,
) -> Notice {
    let title = clip(title, MAX_TEXT_CHARS).into_owned();
    let link = format!("{}{path}", config.site_url());
    Notice { happening, severity, subject_id, title, detail: None, link, arguments: None, parts: Vec::new() }
}

pub fn about_alert(config: &Config, happening: Happening, group: &alert_group::Model) -> Notice {
    let path = format!("/alerts/{}", group.id);
    let detail = match (happening, &group.escalation) {
        (Happening::AlertEscalated, Some(escalation)) => Some(escalation.describe()),
        (Happening::AlertAcknowledged, _) => {
            group.acknowledged_by.as_ref().map(|who| format!("Acknowledged by {who}."))
        }
        (Happening::AlertResolved, _) => group.resolved_by.as_ref().map(|who| format!("Resolved by {who}.")),
        _ => (group.alert_count > 1).then(|| format!("{} alerts named {}.", group.alert_count, group.name)),
    };
    Notice {
        detail,
        ..notice(config, happening, group.severity, group.id.untyped(), &group.correlation_summary, &path)
    }
}
