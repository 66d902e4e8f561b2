//! Downloads that fail in every way, and are waited out.

use crate::sandbox::{behind_faulty_mirror, sh};
use std::sync::atomic::Ordering;

const FETCH: &str = "kernel build k.yaml k";

#[test]
#[ignore = "slow: the fault suite"]
fn fault_of_a_mirror_is_tried_again_and_then_named_and_leaves_nothing_in_the_cache() {
    for (script, tries, words) in [
        ("404", 1, "404 Not Found"),
        ("429", 4, "429 Too Many Requests"),
        ("503", 4, "503 Service Unavailable"),
        ("cut", 4, "end of file"),
        ("corrupt", 4, "SHA-256"),
        ("stall,cut,503,stall", 4, "timed out"),
    ] {
        let (sandbox, requests) = behind_faulty_mirror(script);
        sandbox.kmatrix(FETCH).exits(4).says(words);
        assert_eq!(
            (requests.load(Ordering::Relaxed), sh(&sandbox.path("cache"), "find . -type f -size +0")),
            (tries, String::new())
        );
    }
    behind_faulty_mirror("429,cut,corrupt,200").0.kmatrix(FETCH).exits(0);
}
