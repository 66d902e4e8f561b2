//! Downloads that cannot start, or are stopped half way.

use crate::sandbox::{SIGNALS, Sandbox, behind_faulty_mirror, ends_on, sh, wait_until};
use std::sync::atomic::Ordering;

const FETCH: &str = "kernel build k.yaml k";

#[test]
fn cold_cache_with_no_network_is_exit_4() {
    Sandbox::without_guests("").run().exits(4).says("KMATRIX_MIRROR");
}

#[test]
fn signal_ends_a_download_that_has_stalled_and_the_next_try_succeeds() {
    let (sandbox, requests) = behind_faulty_mirror("stall,stall,stall,200");
    for (earlier, signal) in SIGNALS.into_iter().enumerate() {
        let fetch = sandbox.start(FETCH);
        wait_until("the request comes", || (requests.load(Ordering::Relaxed) > earlier).then_some(()));
        assert!(!ends_on(fetch, signal).stderr.contains("trying again"));
    }
    sandbox.kmatrix(FETCH).exits(0);
    assert_eq!(sh(&sandbox.path("cache"), "find . -name '*.partial'"), "");
}
