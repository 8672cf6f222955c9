//! Work that must not stop halfway.

use std::task::Poll;

use futures_util::{FutureExt, future::BoxFuture};

/// Does `work` in the caller's task, and in a task of its own if the caller is cancelled.
/// Spawning it at once would do as well, but has it queue behind every request.
pub(super) async fn unbroken<T: Send + 'static>(work: BoxFuture<'static, T>) -> T {
    let mut rest = Rest(Some(work));
    std::future::poll_fn(|context| {
        // Out of `rest` meanwhile, so that work which panics is not taken up again.
        let Some(mut work) = rest.0.take() else { return Poll::Pending };
        let step = work.poll_unpin(context);
        rest.0 = step.is_pending().then_some(work);
        step
    })
    .await
}

struct Rest<T: Send + 'static>(Option<BoxFuture<'static, T>>);

impl<T: Send + 'static> Drop for Rest<T> {
    fn drop(&mut self) {
        if let Some((work, runtime)) = self.0.take().zip(tokio::runtime::Handle::try_current().ok()) {
            runtime.spawn(work);
        }
    }
}
