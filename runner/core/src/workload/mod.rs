//! What is measured. Each kind of workload has one file here, and one in the agent for a job of its own.
//!
//! That file has three parts: the keys that the user types ([`WorkloadKeys`]), the settings that they come to
//! ([`Workload`]), and what one sample asks of the guests ([`Work`]). The kinds are listed only once, in
//! `kmatrix_protocol::for_workloads`.

mod choice;
mod data_file;
mod entry;
mod export;
mod inputs;
mod known_suites;
mod run_time;
mod sizes;
mod step;
pub mod suspect;
#[cfg(test)]
mod tests;
mod view;
mod work;

pub use entry::{
    TypedEntry, WorkloadEntry, WorkloadKeys, entries_for, entry_name, entry_parts, is_known_test, names_test,
    resolve_entries,
};
pub use export::ExportState;
pub use step::{CaptureKind, Case, Purpose, Step, SuiteRequest, SuiteRequests};
pub use view::{ClientMount, ClientView, MountVariant, is_read_only};
pub use work::{Traffic, Work};

use crate::metric::Metrics;
use crate::role::Role;
use crate::units::Bytes;
use crate::yaml::Result;
use entry::Reader;
use serde::{Deserialize, Serialize};
use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

/// The settings of one kind of workload. They are stored in run folders, so their fields keep their names.
pub trait Workload {
    /// The tests that it runs, in order.
    fn tests(&self) -> Vec<&'static str>;

    /// A name that stands for all its tests, besides the workload's own.
    fn name_for_all_tests(&self) -> Option<&'static str> {
        None
    }

    /// Its keys that only some tests use, each with whether one of those is run.
    fn keys_in_use(&self) -> Vec<(&'static str, bool)> {
        Vec::new()
    }

    /// What the guests do for one step. `export` has what earlier steps left, and is told what this one leaves.
    fn work(&self, step: &Step, export: &mut ExportState) -> Box<dyn Work>;

    /// Set where its steps are no timed jobs.
    fn procedure(&self) -> Option<Procedure<'_>> {
        None
    }

    /// Whether it is left out of a cell that [`Self::check`] refuses.
    fn is_optional(&self) -> bool {
        false
    }

    /// Each test at each of its sizes, in the order in which they run.
    fn cases(&self) -> Vec<Case> {
        self.tests().into_iter().map(|test| Case { test, size: None, record: None }).collect()
    }

    /// What runs unrecorded ahead of `cases`, because a guest's first use of any code or memory is slow, above
    /// all under emulation. A workload should make these brief: see [`Step::is_warm_up`].
    fn warm_ups(&self, cases: &[Case], _short_file: Bytes) -> Vec<Case> {
        step::first_of_each_test(cases)
    }

    /// Whether its warm-up fills caches that a remount leaves alone, and so is needed on any clock.
    fn warms_its_own_caches(&self) -> bool {
        false
    }

    /// Whether each sample's setup warms the client by itself. That setup gets a fresh mount, so that nothing stays of
    /// earlier tests even with `remount: false`.
    fn rehearses(&self) -> bool {
        false
    }

    /// Whether a sample is too short to average out the host's noise, and so should be repeated.
    fn is_short(&self, _case: Case, _short_file: Bytes) -> bool {
        false
    }

    /// What a step takes on any host.
    fn least_time(&self, _step: &Step) -> Duration {
        Duration::ZERO
    }

    /// The most that it keeps on the server at once, as far as that can be known.
    fn footprint(&self, _cell: CellShape) -> Bytes {
        Bytes(0)
    }

    /// An export with less room than this is refused.
    fn least_room(&self, cell: CellShape) -> Bytes {
        self.footprint(cell)
    }

    /// Refuses a cell in which it cannot run.
    fn check(&self, _cell: CellShape) -> Result<()> {
        Ok(())
    }

    /// One of its tests that cannot run on a read-only mount, as far as that is known.
    fn test_that_writes(&self) -> Option<&'static str> {
        None
    }

    /// Whether it runs code of the user's in a node of this role, which may then use any part of the kernel.
    fn runs_users_code(&self, role: Role) -> bool {
        !self.packages(role).is_empty()
    }

    /// The user's files that go into the guests.
    fn files(&self) -> &[PathBuf] {
        &[]
    }

    /// The Debian packages that a node of this role needs for it.
    fn packages(&self, _role: Role) -> Vec<String> {
        Vec::new()
    }

    /// Whether it runs on XFS, whatever the export is.
    fn needs_xfs(&self) -> bool {
        false
    }

    /// Whether its clients lock files.
    fn takes_locks(&self) -> bool {
        false
    }

    /// Set for a workload that is there for the others to be held against.
    fn yardstick(&self) -> Option<Yardstick> {
        None
    }
}

/// A step that the runner leads in a way of its own. It takes no turn, and is neither profiled nor captured.
#[derive(Clone, Copy)]
pub enum Procedure<'a> {
    Suite(&'a suite::Suite),
    Recovery(&'a recovery::Recovery),
}

/// From the valid samples of a yardstick, and a sample of another workload, to more metrics for that sample.
pub type Yardstick = fn(&[&Metrics], &Metrics) -> Metrics;

/// All that a workload knows about its cell before the boot.
#[derive(Debug, Clone, Copy)]
pub struct CellShape {
    pub clients: u32,
    pub mounts_each: u32,
    /// An external server has no agent.
    pub has_own_server: bool,
    /// Whether the export outlasts a reset.
    pub has_disk: bool,
    pub is_v4: bool,
    /// Such as `4.2`.
    pub version: &'static str,
    /// What in the cell rules out a test of recovery, such as `nfs-ganesha`.
    pub obstacle_to_recovery: Option<&'static str>,
}

impl CellShape {
    /// Over all clients.
    pub fn mounts(self) -> u32 {
        self.clients * self.mounts_each
    }
}

macro_rules! declare_workloads {
    ($($module:ident: $kind:ident $(($job:ident))?,)*) => {
        $(pub mod $module;)*

        /// A [`Workload`] of any kind, in a form that can be stored. Nothing needs to match on it.
        #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum AnyWorkload {
            $($kind($module::$kind),)*
        }

        impl Deref for AnyWorkload {
            type Target = dyn Workload;

            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$kind(workload) => workload,)*
                }
            }
        }

        const READERS: &[&[Reader]] = &[$($module::READERS),*];
    };
}

kmatrix_protocol::for_workloads!(declare_workloads);
