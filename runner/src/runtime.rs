//! The one tokio runtime, the way into it from blocking code, and threads for work that blocks.

use std::collections::VecDeque;
use std::sync::{LazyLock, Mutex, PoisonError};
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

/// Gives each worker a thread, on which it takes the next item until none is left. After an error no further
/// item is begun, and those under way are finished.
pub fn share_out<W: Send, T: Send, E: Send>(
    workers: impl IntoIterator<Item = W>,
    items: impl IntoIterator<Item = T>,
    work: impl Fn(&W, T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let waiting = Mutex::new(VecDeque::from_iter(items));
    let waiting = || waiting.lock().unwrap_or_else(PoisonError::into_inner);
    let work_through_items = |worker: W| {
        let done = std::iter::from_fn(|| waiting().pop_front()).try_for_each(|item| work(&worker, item));
        done.inspect_err(|_| waiting().clear())
    };
    std::thread::scope(|scope| {
        let spawn = |worker| scope.spawn(move || work_through_items(worker));
        Vec::from_iter(workers.into_iter().map(spawn))
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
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

    #[test]
    fn each_item_is_done_once_and_none_is_begun_after_an_error() {
        let done = Mutex::new(Vec::new());
        let work = |_: &u32, item: u32| {
            done.lock().unwrap().push(item);
            if item == 12 { Err(item) } else { Ok(()) }
        };
        assert_eq!([share_out(0..3, 0..5, work), share_out(0..1, 10..20, work)], [Ok(()), Err(12)]);
        let mut done = done.into_inner().unwrap();
        done.sort_unstable();
        assert_eq!(done, [0, 1, 2, 3, 4, 10, 11, 12]);
    }
}
