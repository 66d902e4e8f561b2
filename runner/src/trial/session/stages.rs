//! The three stages of a sample. Only the second is timed, so the others may run beside other cells' work.

use super::observers::Observed;
use super::{CellSession, capture, jobs, output, verify};
use crate::trial::cluster::Stop;
use kmatrix_core::metric::evidence::SampleReadings;
use kmatrix_core::record::{Sample, Status};
use kmatrix_core::sample;
use kmatrix_core::schedule::{Purpose, Step};
use kmatrix_core::topology::NodeId;
use kmatrix_core::workload::Work;
use kmatrix_protocol::Request;
use std::time::Duration;
use tokio::time::Instant;

/// On the simulated clock no time passes between two requests, so what a mount or the last sample has left to timers and
/// RCU would fall into the next sample. It gets this long, and a random part of a few ticks more.
const SETTLING: Duration = Duration::from_millis(60);
const SETTLING_SHAKE: Duration = Duration::from_millis(20);

/// A sample whose clients have mounted and opened their files, and wait for the word to go.
pub struct Prepared {
    work: Box<dyn Work>,
    nodes: Vec<NodeId>,
}

/// A sample whose data is still to be checked.
pub struct UncheckedSample {
    work: Box<dyn Work>,
    pub(super) evidence: SampleReadings,
    pub(super) watched: Observed,
    /// What has spoilt its time, and is no fault of the guests.
    pub disturbance: Option<&'static str>,
}

/// A packet of the simulated wire comes late in one sample out of many thousands.
fn disturbance(was_runner_suspended: bool, late_packets: u64) -> Option<&'static str> {
    let causes = [
        (was_runner_suspended, "the runner was suspended"),
        (late_packets > 0, "a packet of the simulated wire came late"),
    ];
    causes.into_iter().find_map(|(holds, cause)| holds.then_some(cause))
}

impl CellSession<'_> {
    pub async fn prepare(&mut self, step: &Step<'_>) -> Result<Prepared, Stop> {
        self.cluster.during = step.to_string();
        self.profiler.get_ready_for(&mut self.cluster, step).await?;
        self.switch_workload(step.workload_index).await?;
        let work = self.export.work(step);
        self.mounts.vary(&mut self.cluster, work.mount_variant()).await?;
        if step.workload.kind.rehearses() {
            self.mounts.unmount(&mut self.cluster).await?;
        }
        self.run_setup_jobs(&*work, step.workload.remount).await.map_err(Stop::in_setup)?;
        self.set_caches_and_mount(step).await?;
        self.find_drivers().await?;
        if self.mounts.is_usual() {
            self.read_settings_back().await?;
        }
        self.prepare_jobs(work).await
    }

    pub(super) async fn prepare_jobs(&mut self, work: Box<dyn Work>) -> Result<Prepared, Stop> {
        let nodes = jobs::prepare(&mut self.cluster, self.clients.each(|view| work.jobs(view))).await?;
        if self.cluster.clock.is_some() {
            self.cluster.pass_time(SETTLING + SETTLING_SHAKE.mul_f64(self.dice.f64())).await?;
        }
        Ok(Prepared { work, nodes })
    }

    pub async fn measure(&mut self, step: &Step<'_>, prepared: Prepared) -> Result<UncheckedSample, Stop> {
        let (Prepared { work, nodes }, start) = (prepared, Instant::now());
        let is_long = !step.is_warm_up() && !step.is_short && step.purpose == Purpose::Timing;
        let watch = match &step.purpose {
            Purpose::Capture(kinds) => capture::watch(self.topology, kinds),
            _ => self.profiler.watch_for(step),
        };
        let (evidence, watched) = self.meter.measure(&mut self.cluster, &nodes, is_long, &watch).await?;
        let disturbance = disturbance(self.cluster.was_suspended_since(start), evidence.late_packets);
        Ok(UncheckedSample { work, evidence, watched, disturbance })
    }

    pub async fn check(&mut self, step: &Step<'_>, measured: UncheckedSample) -> Result<Sample, Stop> {
        let UncheckedSample { work, mut evidence, watched, .. } = measured;
        let Self { cluster, mounts, clients, profiler, .. } = self;
        let mut captured = None;
        if let Purpose::Capture(kinds) = &step.purpose {
            captured = Some(Box::new(
                capture::keep(cluster, self.topology, &self.logs, (step, kinds), &watched).await?,
            ));
        }
        let named = profiler.name(cluster, step, watched, &mut evidence).await?;
        for (node, seen) in evidence.nodes.iter_mut().enumerate() {
            seen.mounts = mounts.facts_of(node);
        }
        if work.runs_program() {
            output::keep_and_interpret(cluster, &self.logs, step, &*work, &mut evidence)?;
        }
        evidence.wrong_data =
            verify::check_data(cluster, mounts, *clients, &*work, &evidence, step.workload.remount).await?;
        let mut sample = sample::record(step, &*work, &evidence, self.settings, self.run.measure);
        profiler.add(step, &sample, &evidence, &named);
        if let Some(mut captured) = captured {
            sample.metrics.retain(|metric, _| metric.is_count());
            (sample.nodes, sample.seconds) = Default::default();
            let fault = || format!("the captured sample of {step} is invalid: {}", sample.note);
            captured.notes.extend((sample.status == Status::Invalid).then(fault));
            sample.capture = Some(captured);
        }
        Ok(sample)
    }

    /// Each workload begins with an empty export. Our own server's is empty after the boot.
    async fn switch_workload(&mut self, workload: usize) -> Result<(), Stop> {
        let earlier = self.workload.replace(workload);
        if earlier != Some(workload) && (earlier.is_some() || self.topology.server().is_none()) {
            self.mounts.release(&mut self.cluster).await?;
            self.empty_export().await?;
            if let Some(server) = self.own_nfsd().filter(|_| self.cluster.clock.is_some()) {
                self.cluster.call(vec![(server, Request::RenewThreads)]).await?;
            }
        }
        self.cluster.workload = workload;
        Ok(())
    }

    async fn run_setup_jobs(&mut self, work: &dyn Work, remount: bool) -> Result<(), Stop> {
        let own_nfsd = self.own_nfsd();
        let Self { cluster, mounts, .. } = self;
        if let Some((server, job)) = self.topology.server().zip(work.server_setup()) {
            if remount {
                mounts.unmount(cluster).await?;
            }
            let during = std::mem::replace(&mut cluster.during, "`server_setup`".into());
            jobs::run(cluster, vec![(server, vec![job])]).await?;
            cluster.during = during;
        }
        // The server makes files sooner, but nothing may change behind the back of a mounted client.
        let server = own_nfsd.filter(|_| remount || work.runs_program());
        let jobs = self.clients.each_or_on(server, |view| work.setup_jobs(view));
        for (server, jobs) in [(server, jobs), (None, self.clients.each(|view| work.setup_scripts(view)))] {
            match server {
                _ if jobs.is_empty() => continue,
                Some(_) => mounts.unmount(cluster).await?,
                None => mounts.mount_writable(cluster).await?,
            }
            jobs::run(cluster, jobs).await?;
        }
        Ok(())
    }

    /// Leaves the caches, the mounts and the open files as the workload's settings ask.
    async fn set_caches_and_mount(&mut self, step: &Step<'_>) -> Result<(), Stop> {
        let Self { cluster, mounts, .. } = self;
        if step.workload.remount {
            mounts.unmount(cluster).await?;
        }
        let is_cold = self.settings.server.own().is_some_and(|server| server.cold);
        if let Some(server) = self.topology.server().filter(|_| is_cold) {
            cluster.call(vec![(server, Request::DropCaches)]).await?;
        }
        // Even a sleep of no time would last until the timer's next tick.
        if !step.is_warm_up() && !step.workload.pause.0.is_zero() {
            cluster.pass_time(step.workload.pause.0).await?;
        }
        mounts.mount(cluster).await?;
        if step.workload.held_open > 0 {
            mounts.hold_files_open(cluster, step.workload.held_open).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn one_late_packet_is_a_reason_to_take_the_sample_again() {
        let found = [0, 1].map(|late_packets| super::disturbance(false, late_packets));
        assert_eq!(found, [None, Some("a packet of the simulated wire came late")]);
    }
}
