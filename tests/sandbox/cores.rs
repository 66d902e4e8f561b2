//! What else may use the host's cores while a test runs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

static CORES: RwLock<()> = RwLock::new(());

/// A test's right to use the cores. It must hold one at a time, or it could wait for itself.
pub enum Claim {
    Shared(RwLockReadGuard<'static, ()>),
    Exclusive(RwLockWriteGuard<'static, ()>),
}

impl Claim {
    pub fn shared() -> Self {
        Self::Shared(CORES.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn exclusive() -> Self {
        Self::Exclusive(CORES.write().unwrap_or_else(PoisonError::into_inner))
    }
}

/// With a thread that does nothing but spin, if `hog` is set.
pub fn beside_hog<T>(hog: bool, work: impl FnOnce() -> T) -> T {
    let done = AtomicBool::new(!hog);
    std::thread::scope(|scope| {
        scope.spawn(|| std::iter::repeat(()).take_while(|()| !done.load(Ordering::Relaxed)).count());
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        done.store(true, Ordering::Relaxed);
        result.unwrap()
    })
}
