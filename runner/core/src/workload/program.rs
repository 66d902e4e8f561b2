//! The `program` workload: a short list of file-system calls, as exploring finds them.

use super::{
    AnyWorkload, Case, CellShape, ClientView, ExportState, MountVariant, Reader, Step, Work, Workload,
    WorkloadEntry, WorkloadKeys,
};
use crate::listing::Listing;
use crate::metric::collector::kernel_work::INSTRUCTIONS;
use crate::metric::collector::{rpc, wire};
use crate::metric::{Headline, Metric, work};
use crate::role::Role;
use crate::units::{Bytes, Span};
use crate::yaml::{Fault, OneOf, Placed, Reading, Result};
use kmatrix_protocol::{Job, LONGEST, ProgramJob};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub(super) const READERS: &[Reader] = &[Reader::of::<ProgramKeys>()];

/// Its only test.
pub const TEST: &str = "steps";
/// Each sample has a folder of its own, and a boot has about so many.
const SAMPLES: u64 = 16;

/// What a program costs. They are in the order in which they repeat best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CostKind {
    Calls,
    Bytes,
    ClientWork,
    ServerWork,
    Time,
}

impl CostKind {
    pub const ALL: [Self; 5] = [Self::Calls, Self::Bytes, Self::ClientWork, Self::ServerWork, Self::Time];

    pub fn metric(self) -> Metric {
        match self {
            Self::Calls => rpc::CALLS.of(Role::Client, "calls"),
            Self::Bytes => wire::RPC_BYTES.of(Role::Client, "rpc_bytes"),
            Self::ClientWork => INSTRUCTIONS.of(Role::Client, ""),
            Self::ServerWork => INSTRUCTIONS.of(Role::Server, ""),
            Self::Time => work::ELAPSED.metric(),
        }
    }
}

/// Runs a short program of file-system calls.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct ProgramKeys {
    /// Its lines, such as `write a 0 4K`. They must be given.
    steps: Placed<Vec<String>>,
    /// The one figure that is judged. By default it is judged as any other test is, and its own figure is its time.
    figure: Option<OneOf<CostKind>>,
    /// Runs it only in the cells that have this `mount.vers`.
    only_on: Placed<Option<String>>,
}

impl WorkloadKeys for ProgramKeys {
    const KIND: &str = "program";

    fn resolve(&self, _: &mut Reading) -> Result<AnyWorkload> {
        if !self.steps.is_given() {
            return Err(Fault::missing("steps", "[given file a, write a 0 4K, fsync a]"));
        }
        let listing: Listing = self
            .steps
            .join("\n")
            .parse()
            .map_err(|why| self.steps.fault("this program cannot be read", why))?;
        if let Some(typed) =
            self.only_on.as_deref().filter(|it| !["2", "3", "4.0", "4.1", "4.2"].contains(it))
        {
            return Err(self
                .only_on
                .fault(format!("there is no version `{typed}`"), "write 2, 3, 4.0, 4.1 or 4.2"));
        }
        let (figure, only_on) = (self.figure.as_ref().map(|it| it.0), self.only_on.value.clone());
        Ok(AnyWorkload::Program(Program { steps: listing.lines(), figure, only_on }))
    }
}

/// Its JSON is also its keys in a matrix.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub steps: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub figure: Option<CostKind>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only_on: Option<String>,
}

impl Program {
    pub fn into_workload(self, name: &str) -> WorkloadEntry {
        let kind = AnyWorkload::Program(self);
        WorkloadEntry { name: name.into(), remount: true, pause: Span::default(), held_open: 0, kind }
    }

    /// It has no step if the stored text is damaged.
    pub fn listing(&self) -> Listing {
        self.steps.join("\n").parse().unwrap_or_default()
    }
}

impl Workload for Program {
    fn tests(&self) -> Vec<&'static str> {
        vec![TEST]
    }

    fn is_optional(&self) -> bool {
        self.only_on.is_some()
    }

    fn check(&self, cell: CellShape) -> Result<()> {
        match &self.only_on {
            Some(version) if version != cell.version => Err(Fault::new(
                format!("the program runs only on v{version}"),
                "remove `only_on`, or set `mount.vers`",
            )),
            _ if self.needs_xfs() && !cell.has_own_server => {
                Err(Fault::new("an external server cannot change its export", "remove the line `export xfs`"))
            }
            _ => Ok(()),
        }
    }

    fn needs_xfs(&self) -> bool {
        self.listing().is_on_xfs
    }

    fn is_short(&self, _: Case, _: Bytes) -> bool {
        self.listing().sleeps().is_zero()
    }

    fn least_time(&self, step: &Step) -> Duration {
        if step.is_simulated { Duration::ZERO } else { self.listing().sleeps() }
    }

    fn footprint(&self, _: CellShape) -> Bytes {
        let given = self.listing().given.into_iter().map(|it| it.size * u64::from(it.files.unwrap_or(1)));
        Bytes(SAMPLES * (given.sum::<u64>() + LONGEST))
    }

    fn work(&self, _: &Step, export: &mut ExportState) -> Box<dyn Work> {
        Box::new(ProgramWork {
            listing: self.listing(),
            figure: self.figure,
            number: export.new_content().pass,
        })
    }
}

/// Only the first client runs it.
#[derive(Clone)]
pub struct ProgramWork {
    pub listing: Listing,
    pub figure: Option<CostKind>,
    /// Of its folder.
    pub number: u64,
}

impl ProgramWork {
    /// It makes no files, and no calls.
    fn idle_job(&self, view: ClientView) -> ProgramJob {
        let first = format!("{}/program-{}", view.folder(0), self.number);
        let has_second = self.listing.has_second_client() && view.local.is_none();
        let second =
            if has_second { format!("{}{first}", MountVariant::SECOND_CLIENT) } else { first.clone() };
        ProgramJob {
            folders: [first, second],
            is_on_nfs: view.local.is_none(),
            given: None,
            steps: Vec::new(),
            sleeps: self.listing.sleeps(),
        }
    }
}

impl Work for ProgramWork {
    fn mount_variant(&self) -> MountVariant {
        MountVariant {
            options: self.listing.mount_options.clone(),
            has_second_client: self.listing.has_second_client(),
            is_on_xfs: self.listing.is_on_xfs,
        }
    }

    fn setup_jobs(&self, view: ClientView) -> Vec<Job> {
        let job = ProgramJob { given: Some(self.listing.given.clone()), ..self.idle_job(view) };
        Vec::from_iter((view.client == 0).then_some(Job::Program(job)))
    }

    fn jobs(&self, view: ClientView) -> Vec<Job> {
        let job = ProgramJob { steps: self.listing.steps(), ..self.idle_job(view) };
        Vec::from_iter((view.client == 0).then_some(Job::Program(job)))
    }

    fn headline(&self) -> Option<Headline> {
        let metric = self.figure.unwrap_or(CostKind::Time).metric();
        Some(Headline { is_judged_alone: self.figure.is_some(), ..Headline::of(metric) })
    }
}
