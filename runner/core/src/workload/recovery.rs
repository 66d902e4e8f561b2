//! The `recovery` workload: a fault strikes while a client writes and holds a lock.

use super::choice::{TestChoice, chosen};
use super::data_file::job_to_make;
use super::{
    AnyWorkload, Case, CellShape, ClientView, ExportState, Procedure, Reader, Step, Work, Workload,
    WorkloadKeys,
};
use crate::metric::{Headline, work};
use crate::units::{Bytes, KIB, MIB, Span};
use crate::yaml::{Fault, Reading, Result, Time};
use kmatrix_protocol::{Action, Content, DataFile, HeldFiles, Job};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub(super) const READERS: &[Reader] = &[Reader::of::<RecoveryKeys>()];

const TESTS: [Outage; 5] =
    [Outage::NfsdRestart, Outage::ServerReset, Outage::LinkCut, Outage::LongLinkCut, Outage::ClientReset];
const SMALL_FILE: u64 = 4 * KIB;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Outage {
    NfsdRestart,
    ServerReset,
    /// For a third of a lease.
    LinkCut,
    /// For a lease and a half.
    LongLinkCut,
    ClientReset,
}

/// Restarts, resets and cut links, while a client writes and holds a lock.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct RecoveryKeys {
    /// The tests to run. By default all. link-cut brings long-link-cut with it.
    tests: TestChoice<RecoveryKeys>,
    /// The server's grace period. By default it is as long as the lease.
    grace: Option<Time<10_000, 240_000>>,
    /// Whether a second client tries to take the lock meanwhile.
    rival: bool,
    /// Whether a machine that comes back has forgotten its peers, as if it had lost /var/lib/nfs.
    forget: bool,
    /// Whether it is left out of a cell that cannot run it, in place of an error.
    optional: bool,
}

impl Default for RecoveryKeys {
    fn default() -> Self {
        Self { tests: TestChoice::default(), grace: None, rival: true, forget: false, optional: false }
    }
}

impl WorkloadKeys for RecoveryKeys {
    const KIND: &str = "recovery";

    fn resolve(&self, _: &mut Reading) -> Result<AnyWorkload> {
        let named = chosen(&self.tests, &TESTS, Into::into)?;
        let is_wanted = |it: &Outage| {
            named.contains(it) || (*it == Outage::LongLinkCut && named.contains(&Outage::LinkCut))
        };
        let Self { rival, forget, optional, .. } = *self;
        let (tests, grace) =
            (TESTS.into_iter().filter(is_wanted).collect(), self.grace.as_ref().map(|it| it.0));
        Ok(AnyWorkload::Recovery(Recovery { tests, grace, rival, forget, optional }))
    }

    fn known_tests() -> Vec<&'static str> {
        TESTS.map(Into::into).into()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Recovery {
    tests: Vec<Outage>,
    grace: Option<Span>,
    pub rival: bool,
    pub forget: bool,
    optional: bool,
}

/// The times of one test.
#[derive(Debug, Clone, Copy)]
pub struct OutageTimes {
    pub lease: Duration,
    pub grace: Duration,
    pub cut: Duration,
    /// After this long, the application is taken never to get on again.
    pub patience: Duration,
}

impl Recovery {
    pub fn outage(&self, step: &Step) -> Outage {
        step.case.test_among(&self.tests, Into::into)
    }

    /// `lease` is the server's own setting.
    pub fn times(&self, outage: Outage, lease: Option<Span>) -> OutageTimes {
        let lease = lease.unwrap_or(Span::seconds(90)).0;
        // lockd takes no longer one.
        let grace = self.grace.map_or(lease.min(Duration::from_secs(240)), |grace| grace.0);
        let cut = if outage == Outage::LongLinkCut { lease * 3 / 2 } else { lease / 3 };
        // A client may wait for twice its RPC timeout of a minute before it connects again.
        OutageTimes { lease, grace, cut, patience: 3 * lease + 2 * grace + Duration::from_secs(300) }
    }
}

impl Workload for Recovery {
    fn test_that_writes(&self) -> Option<&'static str> {
        self.tests().first().copied()
    }

    fn tests(&self) -> Vec<&'static str> {
        self.tests.iter().copied().map(Into::into).collect()
    }

    fn procedure(&self) -> Option<Procedure<'_>> {
        Some(Procedure::Recovery(self))
    }

    fn warm_ups(&self, _: &[Case], _: Bytes) -> Vec<Case> {
        Vec::new()
    }

    fn footprint(&self, _: CellShape) -> Bytes {
        Bytes(16 * MIB)
    }

    fn is_optional(&self) -> bool {
        self.optional
    }

    fn check(&self, cell: CellShape) -> Result<()> {
        if let Some(what) = cell.obstacle_to_recovery {
            return Err(Fault::new(
                format!("recovery cannot be tested with {what}"),
                "give it a matrix of its own",
            ));
        }
        let needs_rival = |it: &&Outage| !matches!(it, Outage::NfsdRestart | Outage::ServerReset);
        match self.tests.iter().find(needs_rival) {
            Some(test) if !self.rival => {
                Err(Fault::new(format!("`{}` takes a rival", <&str>::from(test)), "remove `rival: false`"))
            }
            _ if self.rival && cell.clients < 2 => {
                Err(Fault::new("the rival takes a second client", "set `client.count` to 2"))
            }
            _ if self.tests.contains(&Outage::ServerReset) && !cell.has_disk => Err(Fault::new(
                "an export on tmpfs would not outlast `server-reset`",
                "set `server.export` to ext4",
            )),
            _ => Ok(()),
        }
    }

    fn takes_locks(&self) -> bool {
        true
    }

    fn work(&self, _: &Step, _: &mut ExportState) -> Box<dyn Work> {
        Box::new(StallWork)
    }
}

/// The runner leads the test step by step, so it has no job.
struct StallWork;

impl Work for StallWork {
    fn jobs(&self, _: ClientView) -> Vec<Job> {
        Vec::new()
    }

    fn headline(&self) -> Option<Headline> {
        Some(Headline::of(work::STALL.metric()))
    }
}

/// The files of one test, under any node's path to the export.
pub struct RecoveryFiles(Content);

impl RecoveryFiles {
    pub fn new(export: &mut ExportState) -> Self {
        Self(export.new_content())
    }

    fn file(&self, folder: &str, name: &str, size: u64) -> DataFile {
        DataFile { path: format!("{folder}/{name}-{}", self.0.pass), size, content: self.0.clone() }
    }

    pub fn written(&self, folder: &str, size: u64) -> DataFile {
        self.file(folder, "written", size)
    }

    pub fn held(&self, folder: &str) -> HeldFiles {
        let [locked, read] = ["locked", "read"].map(|name| self.file(folder, name, SMALL_FILE).path);
        HeldFiles { written: self.written(folder, 0), locked, read }
    }

    pub fn jobs_to_make(&self, folder: &str) -> Vec<Job> {
        let all = [("written", 0), ("locked", SMALL_FILE), ("read", SMALL_FILE)];
        all.into_iter().map(|(name, size)| job_to_make(self.file(folder, name, size))).collect()
    }

    /// The file that the holder reads, once [`Self::job_to_change`] has run.
    pub fn changed(&self, folder: &str) -> DataFile {
        DataFile {
            content: Content::whole(!self.0.seed, self.0.pass),
            ..self.file(folder, "read", SMALL_FILE)
        }
    }

    pub fn job_to_change(&self, folder: &str) -> Job {
        let mut job = job_to_make(self.changed(folder));
        if let Job::Files(job) = &mut job {
            job.access.action = Action::Overwrite;
        }
        job
    }
}
