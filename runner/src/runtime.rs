//! The one tokio runtime, and the way into it from blocking code.

use std::sync::LazyLock;
use std::time::Duration;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::time::error::Elapsed;

/// The runner mostly waits, and more workers would only compete with the guests for the host's cores.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
    runtime.expect("the host gives the runner one thread and a few file descriptors")
});

/// Runs `future` on this thread until it ends. Blocking code may call this from inside another `block_on`.
pub fn block_on<F: Future>(future: F) -> F::Output {
    tokio::task::block_in_place(|| RUNTIME.block_on(future))
}

/// For code outside [`block_on`] that starts a task, or registers a socket, a child or a signal.
pub fn handle() -> &'static Handle {
    RUNTIME.handle()
}

/// As tokio's `timeout`, but the time is counted in parts, so that a suspension of the runner uses up only one.
pub async fn timeout<F: Future>(limit: Duration, future: F) -> Result<F::Output, Elapsed> {
    const PARTS: u32 = 5;
    let mut future = std::pin::pin!(future);
    for _ in 1..PARTS {
        if let Ok(output) = tokio::time::timeout(limit / PARTS, &mut future).await {
            return Ok(output);
        }
    }
    tokio::time::timeout(limit / PARTS, future).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn timeout_outlasts_a_suspension_but_not_its_limit() {
        let seconds = Duration::from_secs;
        let suspended_then_answered = async {
            tokio::time::advance(seconds(60)).await;
            tokio::time::sleep(seconds(2)).await;
        };
        assert!(timeout(seconds(5), suspended_then_answered).await.is_ok());
        assert!(timeout(seconds(5), tokio::time::sleep(seconds(6))).await.is_err());
    }

    #[test]
    fn blocking_code_may_wait_from_inside_a_future_or_a_task() {
        let nested = || block_on(handle().spawn(async { 7 })).unwrap();
        assert_eq!(block_on(async { nested() }), 7);
        assert_eq!(block_on(handle().spawn(async move { nested() })).unwrap(), 7);
    }
}
