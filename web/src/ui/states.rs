//! Loading, failed and empty: three states that must not look alike.

use leptos::prelude::*;

use super::Button;
use crate::{api::ApiError, query::Query};

/// Shows a query's data. `render` runs again each time the data changes, so keep typed-in state outside it.
pub fn loaded<T, V>(query: Query<T>, render: impl Fn(T) -> V + Send + 'static) -> AnyView
where
    T: Clone + PartialEq + Send + Sync,
    V: IntoView + 'static,
{
    let show = move || query.data.get().map(|data| render(data).into_any());
    shown_or_waiting(Box::new(show), query.error, query.again)
}

fn shown_or_waiting(
    show: Box<dyn Fn() -> Option<AnyView> + Send>,
    error: RwSignal<Option<ApiError>>,
    again: Trigger,
) -> AnyView {
    let waiting = move || match error.get() {
        None => view! { <div class="loading" role="status" aria-label="Loading"><i></i><i></i><i></i></div> }
            .into_any(),
        Some(error) => view! {
            <div class="state failed" role="alert">
                <strong>"This could not be loaded"</strong>
                <p>{error.to_string()}</p>
                <Button on_press=move || again.notify()>"Try again"</Button>
            </div>
        }
        .into_any(),
    };
    (move || show().unwrap_or_else(waiting)).into_any()
}

/// Says what belongs here, and how it would come to be.
#[component]
pub fn Empty(title: &'static str, children: Children) -> impl IntoView {
    view! {
        <div class="state">
            <strong>{title}</strong>
            <p>{children()}</p>
        </div>
    }
}
