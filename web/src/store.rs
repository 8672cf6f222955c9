//! Application-wide state. The root component owns it, so it survives when a page is unmounted.

use std::{collections::BTreeMap, time::Duration};

use leptos::prelude::*;

use crate::api::{
    access::Me,
    feed::{Change, Topic},
    types::{Escalation, Role},
};

const NOTICE_LIFETIME: Duration = Duration::from_secs(6);

#[derive(Clone, Debug, PartialEq)]
pub enum Session {
    Unknown,
    SignedOut,
    SignedIn(Me),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Connection {
    Connecting,
    Live,
    Lost,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub text: String,
    pub failed: bool,
}

#[derive(Clone, Copy)]
pub struct Store {
    pub session: RwSignal<Session>,
    pub connection: RwSignal<Connection>,
    /// Fires when anything may have changed. Every live query on the page then fetches again.
    pub everything_changed: Trigger,
    topics: StoredValue<BTreeMap<Topic, ArcTrigger>>,
    /// How many of the feed's changes the signed-in user has made.
    pub own_changes: StoredValue<u64>,
    /// False while the tab is hidden. The dashboard then asks the server for nothing.
    pub is_visible: RwSignal<bool>,
    /// The server's time in milliseconds, updated once a second.
    pub now: RwSignal<f64>,
    /// How many milliseconds the server's clock is ahead of the browser's, so that deadlines are right even if the
    /// browser's clock is wrong.
    pub clock_offset: StoredValue<f64>,
    pub notice: RwSignal<Option<Notice>>,
}

impl Store {
    pub fn new() -> Self {
        let store = Self {
            session: RwSignal::new(Session::Unknown),
            connection: RwSignal::new(Connection::Connecting),
            everything_changed: Trigger::new(),
            topics: StoredValue::default(),
            own_changes: StoredValue::default(),
            is_visible: RwSignal::new(!document().hidden()),
            now: RwSignal::new(js_sys::Date::now()),
            clock_offset: StoredValue::new(0.0),
            notice: RwSignal::new(None),
        };
        let tick = move || {
            if store.is_visible.get_untracked() {
                store.now.set(js_sys::Date::now() + store.clock_offset.get_value());
            }
        };
        set_interval(tick, Duration::from_secs(1));
        window_event_listener(leptos::ev::visibilitychange, move |_| {
            store.is_visible.set(!document().hidden());
            tick();
        });
        store
    }

    pub fn get() -> Self {
        expect_context()
    }

    /// Makes the running effect depend on changes under these topics.
    pub fn track(self, topics: &[Topic]) {
        self.everything_changed.track();
        topics.iter().for_each(|topic| self.topics.write_value().entry(*topic).or_default().track());
    }

    pub fn announce_change(self, Change { topic, actor }: Change) {
        *self.own_changes.write_value() += u64::from(self.user_is(|me| me.name == actor));
        match topic {
            // Erasing and pruning reach into records of every kind.
            Topic::Data => self.everything_changed.notify(),
            _ => self.topics.read_value().get(&topic).iter().for_each(|trigger| trigger.notify()),
        }
    }

    fn user_is(self, test: impl Fn(&Me) -> bool) -> bool {
        self.session.with_untracked(|session| matches!(session, Session::SignedIn(me) if test(me)))
    }

    pub fn is_auditor(self) -> bool {
        self.user_is(|me| me.role == Role::Auditor)
    }

    /// Whether the user may read messages, arguments and results.
    pub fn reads_content(self) -> bool {
        self.user_is(|me| me.role != Role::Viewer)
    }

    pub fn is_limited_to_subtree(self) -> bool {
        self.user_is(|me| me.supervisor_id.is_some())
    }

    /// The name of the signed-in user.
    pub fn name(self) -> Option<String> {
        self.session.with_untracked(|session| {
            if let Session::SignedIn(me) = session { Some(me.name.clone()) } else { None }
        })
    }

    /// A message saying that `role` is needed, or `None` if the user has that role or is an admin.
    pub fn missing_role(self, role: Role) -> Option<String> {
        let allowed = self.user_is(|me| me.role == Role::Admin || me.role == role);
        (!allowed).then(|| format!("This needs the {} role.", crate::format::enum_name(&role).to_lowercase()))
    }

    /// As [`Self::missing_role`], for what only an admin who is limited to no subtree may do.
    pub fn missing_server_admin(self) -> Option<String> {
        let limited =
            || self.is_limited_to_subtree().then(|| "This needs an admin of the whole server.".to_owned());
        self.missing_role(Role::Admin).or_else(limited)
    }

    pub fn show_escalation_notice(self, escalation: Option<Escalation>) {
        escalation
            .iter()
            .for_each(|now| self.show_notice(crate::format::describe_escalation(now), now.nobody_told));
    }

    /// Shows a notice. Good news goes by itself; bad news stays until it is dismissed.
    pub fn show_notice(self, text: String, failed: bool) {
        let notice = Some(Notice { text, failed });
        self.notice.set(notice.clone());
        if !failed {
            set_timeout(
                move || {
                    self.notice.update(|shown| drop(shown.take_if(|shown| Some(&*shown) == notice.as_ref())))
                },
                NOTICE_LIFETIME,
            );
        }
    }
}
