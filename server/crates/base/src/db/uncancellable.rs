//! Runs a future to completion even if its caller is cancelled.

use std::task::Poll;

use futures_util::{FutureExt, future::BoxFuture};

/// Polls `work` in the caller's task, and spawns the remainder if the caller is cancelled. Spawning it at the start
/// would also be correct, but would queue it behind every request.
pub(super) async fn uncancellable<T: Send + 'static>(work: BoxFuture<'static, T>) -> T {
    let mut guard = SpawnOnDrop(Some(work));
    std::future::poll_fn(|context| {
        // Take the future out of the guard while polling, so that one which panics is not spawned when the guard
        // drops.
        let Some(mut work) = guard.0.take() else { return Poll::Pending };
        let step = work.poll_unpin(context);
        guard.0 = step.is_pending().then_some(work);
        step
    })
    .await
}

struct SpawnOnDrop<T: Send + 'static>(Option<BoxFuture<'static, T>>);

impl<T: Send + 'static> Drop for SpawnOnDrop<T> {
    fn drop(&mut self) {
        if let Some((work, runtime)) = self.0.take().zip(tokio::runtime::Handle::try_current().ok()) {
            runtime.spawn(work);
        }
    }
}
