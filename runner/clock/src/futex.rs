//! A lock and a bell in memory that several processes share.

use core::ffi::{c_int, c_long};
use core::sync::atomic::{AtomicU32, Ordering::SeqCst};

const FUTEX: c_long = 202;
const WAIT: c_int = 0;
const WAKE: c_int = 1;

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
}

/// A wait gives 0 if it was woken, and a wake gives how many it woke.
fn futex(word: &AtomicU32, operation: c_int, value: u32, limit: Option<&[i64; 2]>) -> c_long {
    // SAFETY: the kernel only reads the word and the limit, and both outlive the call.
    unsafe {
        syscall(FUTEX, word.as_ptr(), operation, value, limit.map_or(core::ptr::null(), core::ptr::from_ref))
    }
}

#[repr(C)]
pub struct Lock(AtomicU32);

impl Lock {
    const FREE: u32 = 0;
    const TAKEN: u32 = 1;
    const WANTED: u32 = 2;

    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.0.compare_exchange(Self::FREE, Self::TAKEN, SeqCst, SeqCst).is_err() {
            while self.0.swap(Self::WANTED, SeqCst) != Self::FREE {
                futex(&self.0, WAIT, Self::WANTED, None);
            }
        }
        let result = work();
        if self.0.swap(Self::FREE, SeqCst) == Self::WANTED {
            futex(&self.0, WAKE, 1, None);
        }
        result
    }
}

/// It has one listener.
#[repr(C)]
pub struct Bell(AtomicU32);

impl Bell {
    pub fn rings(&self) -> u32 {
        self.0.load(SeqCst)
    }

    pub fn ring(&self) {
        self.0.fetch_add(1, SeqCst);
        futex(&self.0, WAKE, 1, None);
    }

    /// Waits until it has rung more than so often, for less than a second of the host's time. `false` means that the
    /// time ran out. A ring that was counted already may still end the wait, since its wake comes after its count.
    pub fn wait(&self, rings: u32, nanoseconds: u32) -> bool {
        futex(&self.0, WAIT, rings, Some(&[0, nanoseconds.into()])) == 0 || self.rings() != rings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wake_that_comes_after_its_ring_was_counted_is_no_timeout() {
        let bell = Bell(AtomicU32::new(1));
        assert!(!bell.wait(1, 1000));
        std::thread::scope(|scope| {
            let listener = scope.spawn(|| bell.wait(1, 999_999_999));
            let mut woken = 0;
            while woken == 0 && !listener.is_finished() {
                woken = futex(&bell.0, WAKE, 1, None);
            }
            assert_eq!(listener.join().unwrap(), woken == 1);
        });
    }
}
