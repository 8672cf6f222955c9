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
    api::{self, ApiError, Live},
    store::{Connection, Store},
};

/// The shortest pause between two fetches of one query, however fast changes arrive. A slow query pauses for as long
/// as it took, up to `POLL_INTERVAL`.
const MIN_REFETCH_INTERVAL: Duration = Duration::from_millis(150);
const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// How long the feed has to announce the user's own action.
const FEED_PATIENCE: Duration = Duration::from_millis(500);

/// Runs `task` until the component that started it goes away.
pub fn spawn_while_mounted(task: impl Future<Output = ()> + 'static) {
    let (handle, registration) = AbortHandle::new_pair();
    spawn_local(async move { Abortable::new(task, registration).await.unwrap_or_default() });
    on_cleanup(move || handle.abort());
}

/// A request that resolves to its success callback. The response type is erased so that the code that awaits it is
/// compiled into the wasm bundle only once.
pub type BoxedRequest = LocalBoxFuture<'static, Result<Box<dyn FnOnce()>, ApiError>>;

pub fn request<T: 'static>(
    answer: impl Future<Output = Result<T, ApiError>> + 'static,
    then: impl FnOnce(T) + 'static,
) -> BoxedRequest {
    answer
        .map(|answer| answer.map(|answer| Box::new(move || then(answer)) as Box<dyn FnOnce()>))
        .boxed_local()
}

fn keep_fetching(
    fetch: Box<dyn Fn(Store) -> BoxedRequest>,
    error: RwSignal<Option<ApiError>>,
    refetch: Trigger,
) {
    // One request runs at a time and only the newest is queued, so responses cannot arrive out of order or pile up.
    let store = Store::get();
    let waiting = StoredValue::new_local(None);
    let busy = StoredValue::new(false);
    Effect::new(move || {
        refetch.track();
        waiting.set_value(Some(fetch(store)));
        if busy.get_value() {
            return;
        }
        busy.set_value(true);
        // The page may be unmounted before a response arrives, so signals are accessed through `try_` methods.
        spawn_local(async move {
            while let Some(request) = waiting.try_update_value(Option::take).flatten() {
                let began = js_sys::Date::now();
                let outcome = request.await;
                let took = Duration::from_millis((js_sys::Date::now() - began) as u64);
                error.try_set(outcome.map(|keep| keep()).err());
                sleep(took.clamp(MIN_REFETCH_INTERVAL, POLL_INTERVAL)).await;
            }
            busy.try_set_value(false);
        });
    });
}

pub struct Query<T: Send + Sync + 'static> {
    /// The latest successful response. It is kept during a refetch, and when a refetch fails.
    pub data: Memo<Option<T>>,
    pub error: RwSignal<Option<ApiError>>,
    pub refetch: Trigger,
}

impl<T: Send + Sync> Clone for Query<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Send + Sync> Copy for Query<T> {}

impl<T: Clone + PartialEq + Send + Sync> Query<T> {
    /// Fetches now, whenever a signal read by `build` changes, and after a change under one of its topics.
    pub fn new<V: Serialize + 'static>(build: impl Fn() -> Operation<T, V> + 'static) -> Self
    where
        T: DeserializeOwned + Live,
    {
        let store = Store::get();
        Self::without_live_updates(move || {
            store.track(T::TOPICS);
            build()
        })
    }

    /// Like [`Self::new`], but does not refetch when the server's data changes. Use it for queries that are costly
    /// or do not depend on those changes.
    pub fn without_live_updates<V: Serialize + 'static>(build: impl Fn() -> Operation<T, V> + 'static) -> Self
    where
        T: DeserializeOwned,
    {
        Self::from_fetcher(move |store| api::run(store, build()).boxed_local())
    }

    /// Like [`Self::without_live_updates`], but takes any async function, for data that needs several requests.
    pub fn from_fetcher(
        fetch: impl Fn(Store) -> LocalBoxFuture<'static, Result<T, ApiError>> + 'static,
    ) -> Self {
        let answer = RwSignal::new(None);
        let error = RwSignal::new(None);
        let refetch = Trigger::new();
        let keep = move |data| {
            answer.try_set(Some(data));
        };
        keep_fetching(Box::new(move |store| request(fetch(store), keep)), error, refetch);
        Self { data: Memo::new(move |_| answer.get()), error, refetch }
    }

    /// Also refetches every two seconds, for data such as heartbeats that the change feed leaves out.
    pub fn polled(self) -> Self {
        self.polled_every(POLL_INTERVAL)
    }

    pub fn polled_every(self, interval: Duration) -> Self {
        let store = Store::get();
        spawn_while_mounted(async move {
            loop {
                sleep(interval).await;
                if store.is_visible.get_untracked() {
                    self.retry();
                }
            }
        });
        self
    }

    pub fn retry(self) {
        self.refetch.notify();
    }
}

/// Runs the user's action. The feed then refetches the queries that it touched. If the feed does not announce it, or
/// it failed and so the page may be out of date, every live query is refetched.
fn act(
    store: Store,
    request: BoxedRequest,
    finish: impl FnOnce(Result<Box<dyn FnOnce()>, ApiError>) + 'static,
) {
    let announced = store.own_changes.get_value();
    spawn_local(async move {
        let outcome = request.await;
        let expects_news = outcome.is_ok() && store.connection.get_untracked() == Connection::Live;
        finish(outcome);
        if expects_news {
            sleep(FEED_PATIENCE).await;
        }
        if !expects_news || store.own_changes.get_value() == announced {
            store.everything_changed.notify();
        }
    });
}

/// The state of a form's request: whether it is in flight, and its last error.
#[derive(Clone, Copy, Default)]
pub struct Submission {
    pub busy: RwSignal<bool>,
    pub error: RwSignal<Option<ApiError>>,
}

impl Submission {
    /// Sends the request unless one is already in flight. `then` runs on success, if the form is still mounted.
    pub fn send<T: 'static>(
        self,
        store: Store,
        answer: impl Future<Output = Result<T, ApiError>> + 'static,
        then: impl FnOnce(T) + 'static,
    ) {
        self.spawn_request(store, request(answer, then));
    }

    pub fn spawn_request(self, store: Store, request: BoxedRequest) {
        if self.busy.get_untracked() {
            return;
        }
        self.busy.set(true);
        self.error.set(None);
        act(store, request, move |outcome| {
            let form_is_gone = self.busy.try_set(false).is_some();
            match outcome {
                Ok(then) if !form_is_gone => then(),
                Ok(_) => {}
                Err(error) if form_is_gone => store.show_notice(error.to_string(), true),
                Err(error) => self.error.set(Some(error)),
            }
        });
    }
}

/// Runs a mutation that has no form, and shows `done` or the error as a notice.
pub fn mutate<T: DeserializeOwned + 'static, V: Serialize + 'static>(
    store: Store,
    operation: Operation<T, V>,
    done: String,
) {
    mutate_then(store, operation, move |_| store.show_notice(done, false));
}

/// Like [`mutate`], but calls `then` on success. The page may have been unmounted by that time.
pub fn mutate_then<T: DeserializeOwned + 'static, V: Serialize + 'static>(
    store: Store,
    operation: Operation<T, V>,
    then: impl FnOnce(T) + 'static,
) {
    fn spawn_request(store: Store, request: BoxedRequest) {
        act(store, request, move |outcome| {
            outcome.map_or_else(|error| store.show_notice(error.to_string(), true), |then| then())
        });
    }
    spawn_request(store, request(api::run(store, operation), then));
}
