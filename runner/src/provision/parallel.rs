//! Fetches several things side by side.

use super::Provisioner;
use crate::runtime::share_out;
use kmatrix_core::error::Result;
use std::sync::mpsc;

/// Enough to hide a mirror's latency, and few enough to be polite to it.
const AT_ONCE: usize = 4;

/// Calls `fetch` for a few `items` at a time, and gives the results in the items' order. The first error
/// cancels the other calls, and is returned once they have all ended.
///
/// Each call has a thread, since unpacking and hashing what it downloads would block the runtime.
pub fn side_by_side<T: Sync, R: Send>(
    provisioner: &Provisioner,
    items: &[T],
    fetch: impl Fn(&Provisioner, &T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let shared = provisioner.with_context(provisioner.context.child());
    let (sender, results) = mpsc::channel();
    let _ = share_out(0..items.len().min(AT_ONCE), items.iter().enumerate(), |_, (index, item)| {
        let result = shared.context.check().and_then(|()| fetch(&shared, item));
        let has_failed = result.is_err();
        // Sent before cancelling, so that the cause comes ahead of the interruptions that it brings.
        let _ = sender.send(result.map(|fetched| (index, fetched)));
        if has_failed {
            shared.context.cancel();
        }
        shared.context.check()
    });
    let mut fetched = results.try_iter().collect::<Result<Vec<_>>>()?;
    provisioner.context.check()?;
    fetched.sort_by_key(|(index, _)| *index);
    Ok(fetched.into_iter().map(|(_, fetched)| fetched).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::block_on;
    use kmatrix_core::error::Error;
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::time::Duration;

    #[test]
    fn results_keep_the_items_order_and_only_a_few_run_at_once() {
        let folder = tempfile::tempdir().unwrap();
        let (running, most) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let items: Vec<u64> = (0..12).rev().collect();
        let results = side_by_side(&Provisioner::for_test(folder.path()), &items, |_, item| {
            most.fetch_max(running.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
            std::thread::sleep(Duration::from_millis(*item));
            running.fetch_sub(1, Ordering::SeqCst);
            Ok(*item)
        });
        assert_eq!(results.unwrap(), items);
        assert!(most.into_inner() <= AT_ONCE);
    }

    #[test]
    fn failure_cancels_the_others_and_is_the_error_returned() {
        let folder = tempfile::tempdir().unwrap();
        let provisioner = Provisioner::for_test(folder.path());
        let (both_started, interrupted) = (Barrier::new(2), AtomicUsize::new(0));
        let result = side_by_side(&provisioner, &[false, true], |provisioner, fails| {
            both_started.wait();
            if *fails {
                return Err(Error::Input("the cause".into()));
            }
            block_on(provisioner.context.sleep(Duration::from_secs(60)))
                .inspect_err(|_| _ = interrupted.fetch_add(1, Ordering::SeqCst))
        });
        assert!(matches!(result, Err(Error::Input(_))));
        assert_eq!(interrupted.into_inner(), 1);
        assert!(provisioner.context.check().is_ok());
    }
}
