//! The one tokio runtime, and the way into it from blocking code.

use std::sync::LazyLock;
use tokio::runtime::{Builder, Handle, Runtime};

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocking_code_may_wait_from_inside_a_future_or_a_task() {
        let nested = || block_on(handle().spawn(async { 7 })).unwrap();
        assert_eq!(block_on(async { nested() }), 7);
        assert_eq!(block_on(handle().spawn(async move { nested() })).unwrap(), 7);
    }
}
