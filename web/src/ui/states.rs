//! Placeholders for loading, failed and empty data, which users must be able to tell apart.

use leptos::prelude::*;

use super::Button;
use crate::{api::ApiError, query::Query};

/// Shows a query's data, or a loading or error placeholder until there is some. `render` reruns whenever the data
/// changes, so keep user input outside it.
pub fn when_loaded<T, V>(query: Query<T>, render: impl Fn(T) -> V + Send + 'static) -> AnyView
where
    T: Clone + PartialEq + Send + Sync,
    V: IntoView + 'static,
{
    let show = move || query.data.get().map(|data| render(data).into_any());
    data_or_placeholder(Box::new(show), query.error, query.refetch)
}

/// Like [`when_loaded`], for a list with filters. An error replaces the last data, which would otherwise look like
/// the answer to a filter that was refused.
pub fn when_answered<T>(query: Query<T>, render: impl Fn(T) -> AnyView + Send + 'static) -> AnyView
where
    T: Clone + PartialEq + Send + Sync,
{
    let error = query.error;
    let has_failed = Memo::new(move |_| error.read().is_some());
    let show = move || query.data.get().filter(|_| !has_failed.get()).map(&render);
    data_or_placeholder(Box::new(show), query.error, query.refetch)
}

fn data_or_placeholder(
    show: Box<dyn Fn() -> Option<AnyView> + Send>,
    error: RwSignal<Option<ApiError>>,
    refetch: Trigger,
) -> AnyView {
    let waiting = move || match error.get() {
        None => view! { <div class="loading" role="status" aria-label="Loading"><i></i><i></i><i></i></div> }
            .into_any(),
        Some(error) => view! {
            <div class="state failed" role="alert">
                <strong>"This could not be loaded"</strong>
                <p>{error.to_string()}</p>
                <Button on_press=move || refetch.notify()>"Try again"</Button>
            </div>
        }
        .into_any(),
    };
    (move || show().unwrap_or_else(waiting)).into_any()
}

/// An empty state, which says what would appear here and how to add it.
#[component]
pub fn Empty(title: &'static str, children: Children) -> impl IntoView {
    view! {
        <div class="state">
            <strong>{title}</strong>
            <p>{children()}</p>
        </div>
    }
}
