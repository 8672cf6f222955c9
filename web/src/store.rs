//! Application-wide state. The root component owns it, so it survives when a page is unmounted.

use std::time::Duration;

use leptos::prelude::*;

use crate::api::{
    access::Me,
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
    /// Fires when the server's data may have changed. Every query on the page then fetches again.
    pub changed: Trigger,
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
            changed: Trigger::new(),
            now: RwSignal::new(js_sys::Date::now()),
            clock_offset: StoredValue::new(0.0),
            notice: RwSignal::new(None),
        };
        set_interval(
            move || store.now.set(js_sys::Date::now() + store.clock_offset.get_value()),
            Duration::from_secs(1),
        );
        store
    }

    pub fn get() -> Self {
        expect_context()
    }

    /// The name of the signed-in user.
    pub fn name(self) -> Option<String> {
        self.session.with_untracked(|session| {
            if let Session::SignedIn(me) = session { Some(me.name.clone()) } else { None }
        })
    }

    /// A message saying that `role` is needed, or `None` if the user has that role or is an admin.
    pub fn missing_role(self, role: Role) -> Option<String> {
        let allowed = self.session.with_untracked(
            |session| matches!(session, Session::SignedIn(me) if me.role == Role::Admin || me.role == role),
        );
        (!allowed).then(|| format!("This needs the {} role.", crate::format::enum_name(&role).to_lowercase()))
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
