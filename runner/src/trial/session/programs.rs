//! Runs programs for exploring. Each is a sample, with each call's result and what the server is left with.

use super::{CellSession, jobs};
use crate::trial::cluster::{NodeReply, Stop};
use kmatrix_core::explore::{Observation, Scrutiny};
use kmatrix_core::listing::Listing;
use kmatrix_core::metric::collector::Probes;
use kmatrix_core::profile::AddressMap;
use kmatrix_core::role::Role;
use kmatrix_core::schedule::{Purpose, Step};
use kmatrix_core::topology::NodeId;
use kmatrix_core::workload::program::{Program, ProgramWork};
use kmatrix_core::workload::{Work, WorkloadEntry};
use kmatrix_protocol::{JobReport, Reply, Request, Source};
use std::collections::BTreeSet;

/// Of `/proc/sys/kernel/tainted`.
const HAS_WARNED: u64 = 1 << 9;
/// The numbers of their folders start here.
const WARM_UPS: u64 = 1 << 20;

/// Is given the address of each block of code that a node has run, and names its function if that is worth knowing.
pub type FunctionNamer<'a> = dyn FnMut(NodeId, &AddressMap, u64) -> Option<String> + 'a;

fn lines<'a>(reports: impl IntoIterator<Item = &'a JobReport>) -> Vec<String> {
    reports.into_iter().flat_map(|report| report.output.lines()).map(str::to_owned).collect()
}

impl CellSession<'_> {
    pub async fn observe(
        &mut self,
        works: &[ProgramWork],
        scrutiny: Scrutiny,
        namer: &mut FunctionNamer<'_>,
    ) -> Result<Vec<Observation>, Stop> {
        (self.cluster.during, self.meter.probes_of) = ("a program".into(), Probes::of_calls);
        if scrutiny == Scrutiny::Whole {
            self.mounts.unmount(&mut self.cluster).await?;
        }
        let mut all = Vec::new();
        for work in works {
            all.push(self.observe_one(work, namer).await?);
        }
        if scrutiny == Scrutiny::Whole {
            // A look at a file would recall its delegation, and after many recalls nfsd grants no more.
            self.mounts.unmount(&mut self.cluster).await?;
            for (work, seen) in works.iter().zip(&mut all) {
                let listing = work.listing.survey();
                if !listing.calls.is_empty() {
                    self.mounts.vary(&mut self.cluster, work.mount_variant()).await?;
                    seen.left = self.on_the_server(&ProgramWork { listing, ..*work }).await?;
                }
            }
        }
        Ok(all)
    }

    /// A client has nothing of a new folder in its caches, so the server may fill one while it is mounted.
    async fn observe_one(
        &mut self,
        work: &ProgramWork,
        namer: &mut FunctionNamer<'_>,
    ) -> Result<Observation, Stop> {
        self.mounts.vary(&mut self.cluster, work.mount_variant()).await?;
        self.make_files(work).await?;
        if !self.mounts.are_made() {
            self.mounts.mount(&mut self.cluster).await?;
            // Some calls are made only once on a mount, and belong to no program.
            let first =
                ProgramWork { listing: Listing::default(), figure: None, number: work.number + WARM_UPS };
            self.make_files(&first).await?;
            jobs::run(&mut self.cluster, self.clients.each(|view| first.jobs(view))).await?;
        }
        let workload = WorkloadEntry { remount: false, ..Program::default().into_workload("program") };
        let step = Step {
            workload: &workload,
            workload_index: 0,
            case: workload.kind.cases()[0],
            turn: Some(1),
            judged: true,
            is_short: true,
            is_spare: false,
            is_simulated: true,
            purpose: Purpose::Timing,
            asked: Default::default(),
        };
        let prepared = self.prepare_jobs(Box::new(work.clone())).await?;
        let measured = self.measure(&step, prepared).await?;
        let results = lines(measured.evidence.with_role(Role::Client).iter().flat_map(|it| &it.outcomes));
        let mut functions = BTreeSet::new();
        for (node, map) in self.profiler.profiled() {
            let since_the_last = [&measured.watched.blocks_before, &measured.watched.blocks];
            let words =
                since_the_last.into_iter().flat_map(|all| all.get(node)).flat_map(|it| it.as_chunks().0);
            functions.extend(
                words.step_by(2).filter_map(|address| namer(node, map, u64::from_le_bytes(*address))),
            );
        }
        let metrics = self.check(&step, measured).await?.metrics;
        Ok(Observation { results, metrics, functions, ..Observation::default() })
    }

    /// With no NFS.
    pub async fn observe_locally(&mut self, work: &ProgramWork) -> Result<Observation, Stop> {
        self.mounts.vary(&mut self.cluster, work.mount_variant()).await?;
        self.make_files(work).await?;
        Ok(Observation { results: self.on_the_server(work).await?, ..Observation::default() })
    }

    async fn make_files(&mut self, work: &ProgramWork) -> Result<(), Stop> {
        let files = self.clients.each_or_on(self.topology.server(), |view| work.setup_jobs(view));
        // Preparing that job is all that there is to it.
        jobs::prepare(&mut self.cluster, files).await.map(drop).map_err(Stop::in_setup)
    }

    async fn on_the_server(&mut self, work: &ProgramWork) -> Result<Vec<String>, Stop> {
        let jobs = self.clients.each_or_on(self.topology.server(), |view| work.jobs(view));
        let nodes = jobs::prepare(&mut self.cluster, jobs).await?;
        Ok(lines(jobs::go(&mut self.cluster, &nodes).await?.iter().flat_map(|it| &it.finished.outcomes)))
    }

    /// Whether each node's kernel has, since its boot.
    pub async fn have_warned(&mut self) -> Result<Vec<bool>, Stop> {
        let request = Request::Read(vec![Source::File("/proc/sys/kernel/tainted".into())]);
        let has_warned = |answer: NodeReply| {
            let Reply::Readings(readings) = answer.reply else { return None };
            Some(readings.texts.concat().trim().parse::<u64>().ok()? & HAS_WARNED != 0)
        };
        self.cluster.ask(self.cluster.to_everyone(&request), has_warned).await
    }
}
