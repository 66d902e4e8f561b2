//! `scripts/setup`, which each make target runs first.

use crate::sandbox::{repository, sh};

/// A host that has built this test has all that every task needs.
#[test]
fn with_no_task_named_a_host_that_can_compile_lacks_nothing() {
    assert_eq!(sh(&repository(), "scripts/setup 2>&1"), "");
}
