//! One run of a program for exploring: a sample, with each call's result and what the server is left with.

use super::{CellSession, jobs};
use crate::trial::cluster::{NodeReply, Stop};
use kmatrix_core::explore::Observation;
use kmatrix_core::listing::Listing;
use kmatrix_core::role::Role;
use kmatrix_core::schedule::Step;
use kmatrix_core::topology::NodeId;
use kmatrix_core::workload::Work;
use kmatrix_core::workload::program::ProgramWork;
use kmatrix_protocol::{JobReport, Reply, Request, Source};

/// Of `/proc/sys/kernel/tainted`.
const HAS_WARNED: u64 = 1 << 9;

fn lines<'a>(reports: impl IntoIterator<Item = &'a JobReport>) -> Vec<String> {
    reports.into_iter().flat_map(|report| report.output.lines()).map(str::to_owned).collect()
}

impl CellSession<'_> {
    /// `ran` is given each node with the address of each block of code that has run there since the last program.
    pub async fn observe(
        &mut self,
        step: &Step<'_>,
        (work, survey): (ProgramWork, &Listing),
        ran: &mut dyn FnMut(NodeId, u64),
    ) -> Result<Observation, Stop> {
        let survey = ProgramWork { listing: survey.clone(), ..work };
        self.cluster.during = "a program".into();
        let prepared = self.prepare_work(step, Box::new(work)).await?;
        let measured = self.measure(step, prepared).await?;
        let results = lines(measured.evidence.with_role(Role::Client).iter().flat_map(|it| &it.outcomes));
        for all in [&measured.watched.blocks_before, &measured.watched.blocks] {
            for (node, blocks) in all.iter().enumerate() {
                let addresses = blocks.as_chunks().0.iter().step_by(2);
                addresses.for_each(|address| ran(node, u64::from_le_bytes(*address)));
            }
        }
        let metrics = self.check(step, measured).await?.metrics;
        Ok(Observation {
            results,
            left: self.on_the_server(&survey).await?,
            metrics,
            ..Observation::default()
        })
    }

    /// With no NFS.
    pub async fn observe_locally(&mut self, work: &ProgramWork) -> Result<Observation, Stop> {
        let files = self.clients.each_or_on(self.topology.server(), |view| work.setup_jobs(view));
        jobs::run(&mut self.cluster, files).await?;
        Ok(Observation { results: self.on_the_server(work).await?, ..Observation::default() })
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
