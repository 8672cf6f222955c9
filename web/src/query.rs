//! Keeps a page's data current, and runs its mutations.

use std::time::Duration;

use cynic::Operation;
use futures_util::{
    FutureExt,
    future::{AbortHandle, Abortable, LocalBoxFuture},
};
use gloo_timers::future::sleep;
use leptos::{prelude::*, task::spawn_local};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    api::{self, ApiError},
    store::Store,
};

/// The least time between two fetches of one query, however fast changes come. A slow query rests as long as it took.
const BREATHER: Duration = Duration::from_millis(150);
const POLL: Duration = Duration::from_secs(2);

/// Runs `task` until the component that started it goes away.
pub fn spawn_while_mounted(task: impl Future<Output = ()> + 'static) {
    let (handle, registration) = AbortHandle::new_pair();
    spawn_local(async move { Abortable::new(task, registration).await.unwrap_or_default() });
    on_cleanup(move || handle.abort());
}

/// A request whose success gives what to do about it. With its type erased, the code that awaits it is in the download only once.
type Request = LocalBoxFuture<'static, Result<Box<dyn FnOnce()>, ApiError>>;

fn request<T: 'static>(
    answer: impl Future<Output = Result<T, ApiError>> + 'static,
    then: impl FnOnce(T) + 'static,
) -> Request {
    answer
        .map(|answer| answer.map(|answer| Box::new(move || then(answer)) as Box<dyn FnOnce()>))
        .boxed_local()
}

fn keep_fetching(fetch: Box<dyn Fn(Store) -> Request>, error: RwSignal<Option<ApiError>>, again: Trigger) {
    // Only the newest request waits, so answers cannot arrive out of order or pile up.
    let (store, waiting, busy) = (Store::get(), StoredValue::new_local(None), StoredValue::new(false));
    Effect::new(move || {
        again.track();
        waiting.set_value(Some(fetch(store)));
        if busy.get_value() {
            return;
        }
        busy.set_value(true);
        // The page may be gone by the time an answer comes, hence every `try_`.
        spawn_local(async move {
            while let Some(request) = waiting.try_update_value(Option::take).flatten() {
                let (began, outcome) = (js_sys::Date::now(), request.await);
                let took = Duration::from_millis((js_sys::Date::now() - began) as u64);
                error.try_set(outcome.map(|keep| keep()).err());
                sleep(took.clamp(BREATHER, POLL)).await;
            }
            busy.try_set_value(false);
        });
    });
}

pub struct Query<T: Send + Sync + 'static> {
    /// The last answer. It stays while the next is fetched, and if that fails.
    pub data: Memo<Option<T>>,
    pub error: RwSignal<Option<ApiError>>,
    pub again: Trigger,
}

impl<T: Send + Sync> Clone for Query<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Send + Sync> Copy for Query<T> {}

impl<T: Clone + PartialEq + Send + Sync> Query<T> {
    /// Fetches now, whenever a signal read by `build` changes, and whenever the server's data does.
    pub fn new<V: Serialize + 'static>(build: impl Fn() -> Operation<T, V> + 'static) -> Self
    where
        T: DeserializeOwned,
    {
        let changed = Store::get().changed;
        Self::fixed(move || {
            changed.track();
            build()
        })
    }

    /// As [`Self::new`], but deaf to the server's changes: for what is costly, or does not depend on them.
    pub fn fixed<V: Serialize + 'static>(build: impl Fn() -> Operation<T, V> + 'static) -> Self
    where
        T: DeserializeOwned,
    {
        Self::of(move |store| api::run(store, build()).boxed_local())
    }

    /// As [`Self::fixed`], for what takes more than one request.
    pub fn of(fetch: impl Fn(Store) -> LocalBoxFuture<'static, Result<T, ApiError>> + 'static) -> Self {
        let (answer, error, again) = (RwSignal::new(None), RwSignal::new(None), Trigger::new());
        let keep = move |data| {
            answer.try_set(Some(data));
        };
        keep_fetching(Box::new(move |store| request(fetch(store), keep)), error, again);
        Self { data: Memo::new(move |_| answer.get()), error, again }
    }

    /// Also fetches every two seconds: heartbeats are not changes, so nothing announces them.
    pub fn polled(self) -> Self {
        self.polled_every(POLL)
    }

    pub fn polled_every(self, interval: Duration) -> Self {
        spawn_while_mounted(async move {
            loop {
                sleep(interval).await;
                if !document().hidden() {
                    self.retry();
                }
            }
        });
        self
    }

    pub fn retry(self) {
        self.again.notify();
    }
}

/// A form's request: whether it is under way, and how it last failed.
#[derive(Clone, Copy, Default)]
pub struct Submission {
    pub busy: RwSignal<bool>,
    pub error: RwSignal<Option<ApiError>>,
}

impl Submission {
    /// `then` runs on success, if the form is still there.
    pub fn send<T: 'static>(
        self,
        store: Store,
        answer: impl Future<Output = Result<T, ApiError>> + 'static,
        then: impl FnOnce(T) + 'static,
    ) {
        self.see_through(store, request(answer, then));
    }

    fn see_through(self, store: Store, request: Request) {
        if self.busy.get_untracked() {
            return;
        }
        self.busy.set(true);
        self.error.set(None);
        spawn_local(async move {
            let outcome = request.await;
            let form_is_gone = self.busy.try_set(false).is_some();
            match outcome {
                Ok(then) if !form_is_gone => then(),
                Ok(_) => {}
                Err(error) if form_is_gone => store.tell(error.to_string(), true),
                Err(error) => self.error.set(Some(error)),
            }
            store.changed.notify();
        });
    }
}

/// Runs a mutation that has no form, and tells the user how it went.
pub fn act<T: DeserializeOwned + 'static, V: Serialize + 'static>(
    store: Store,
    operation: Operation<T, V>,
    done: String,
) {
    act_then(store, operation, move |_| store.tell(done, false));
}

/// As [`act`], where success needs more than a word. The page may be gone by then.
pub fn act_then<T: DeserializeOwned + 'static, V: Serialize + 'static>(
    store: Store,
    operation: Operation<T, V>,
    then: impl FnOnce(T) + 'static,
) {
    fn see_through(store: Store, request: Request) {
        spawn_local(async move {
            request.await.map_or_else(|error| store.tell(error.to_string(), true), |then| then());
            store.changed.notify();
        });
    }
    see_through(store, request(api::run(store, operation), then));
}
