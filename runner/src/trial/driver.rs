//! Drives one booted cell: prepare, read the counters, go, read them again, verify.

use super::counters::Tally;
use super::metrics::{self, Evidence, Witness};
use super::rig::{Answer, Rig, Stop};
use super::schedule::Step;
use super::script::{Ledger, Script, Seat};
use super::topology::Topology;
use super::validity;
use crate::matrix::Settings;
use crate::store::Sample;
use kmatrix_protocol::{EXPORT, MountFacts, Outcome, Reply, Request};
use std::time::{Duration, Instant};

pub struct Driver<'a> {
    pub rig: Rig,
    pub topology: Topology<'a>,
    settings: &'a Settings,
    ledger: Ledger,
    /// Each client's mounts, while they are mounted.
    mounted: Option<Vec<Vec<MountFacts>>>,
    pub first_mount: Option<MountFacts>,
}

impl<'a> Driver<'a> {
    pub fn new(rig: Rig, topology: Topology<'a>, settings: &'a Settings, seed: u64) -> Self {
        Self { rig, topology, settings, ledger: Ledger::new(seed), mounted: None, first_mount: None }
    }

    /// Gives the booted nodes their parts. `modules` has a list for each.
    pub fn set_up(&mut self, modules: Vec<Vec<String>>) -> Result<(), Stop> {
        self.rig.during = "set-up".into();
        let setups = self
            .topology
            .nodes
            .iter()
            .zip(modules)
            .map(|(node, modules)| Request::Configure(node.setup(modules)));
        self.rig.call(setups.enumerate().collect()).map(drop)
    }

    fn to_clients(&self, request: impl Fn(usize) -> Request) -> Vec<(usize, Request)> {
        self.topology.clients().map(|client| (client, request(client))).collect()
    }

    fn seats(&self, client: usize) -> impl Iterator<Item = Seat<'_>> {
        let mounts = &self.topology.nodes[client].mounts;
        mounts
            .iter()
            .zip((client * mounts.len()) as u64..)
            .map(|(mount, number)| Seat { folder: &mount.target, number })
    }

    pub fn mount(&mut self) -> Result<(), Stop> {
        if self.mounted.is_none() {
            let during = std::mem::replace(&mut self.rig.during, "the mount".into());
            let requests =
                self.to_clients(|client| Request::Mount(self.topology.nodes[client].mounts.clone()));
            let facts = self.rig.ask(requests, |answer| {
                if let Reply::Mounted(facts) = answer.reply { Some(facts) } else { None }
            })?;
            self.first_mount = self.first_mount.take().or_else(|| facts.iter().flatten().next().cloned());
            self.mounted = Some(facts);
            self.rig.during = during;
        }
        Ok(())
    }

    fn unmount(&mut self) -> Result<(), Stop> {
        if self.mounted.take().is_some() {
            self.rig.call(self.to_clients(|_| Request::Unmount))?;
        }
        Ok(())
    }

    fn prepare(&mut self, script: &Script) -> Result<(), Stop> {
        self.mount()?;
        let requests = self.to_clients(|client| {
            Request::Prepare(self.seats(client).flat_map(|seat| script.jobs(seat)).collect())
        });
        self.rig.call(requests).map(drop)
    }

    fn go(&mut self) -> Result<Vec<(Vec<Outcome>, Instant)>, Stop> {
        let finished = |Answer { reply, at }| {
            if let Reply::Finished(outcomes) = reply { Some((outcomes, at)) } else { None }
        };
        self.rig.ask(self.to_clients(|_| Request::Go), finished)
    }

    fn counters(&mut self) -> Result<Vec<kmatrix_protocol::Counters>, Stop> {
        let everyone = (0..self.topology.nodes.len()).map(|node| (node, Request::Counters)).collect();
        self.rig.ask(everyone, |answer| {
            if let Reply::Counters(counters) = answer.reply { Some(counters) } else { None }
        })
    }

    fn busy_times(&mut self) -> (Instant, Vec<Option<Duration>>) {
        let times = self.rig.machines.iter_mut().map(|machine| machine.busy_time()).collect();
        (Instant::now(), times)
    }

    /// The timed part of a sample, with all that is read around it.
    fn measure(&mut self) -> Result<Evidence, Stop> {
        let watch_start = Instant::now();
        let before = self.counters()?;
        let (start, busy_before) = self.busy_times();
        let finished = self.go()?;
        let (end, busy_after) = self.busy_times();
        let after = self.counters()?;
        let watched = watch_start.elapsed();

        let timed = finished.iter().map(|(_, at)| at.duration_since(start)).max().unwrap_or_default();
        let mut finished = finished.into_iter();
        let mut witnesses: Vec<Witness> = Vec::new();
        for (index, node) in self.topology.nodes.iter().enumerate() {
            let busy =
                busy_after[index].zip(busy_before[index]).map(|(after, before)| after.saturating_sub(before));
            witnesses.push(Witness {
                name: node.name.clone(),
                cpus: node.guest.cpus,
                tally: Tally::of(&after[index]).since(&Tally::of(&before[index])),
                busy: busy.map(|busy| busy.div_duration_f64((end - start) * node.guest.cpus)),
                outcomes: finished.next().map(|(outcomes, _)| outcomes).unwrap_or_default(),
                mounts: self.mounted.iter().flatten().nth(index).cloned().unwrap_or_default(),
            });
        }
        Ok(Evidence { server: witnesses.pop(), clients: witnesses, timed, watched, wrong_data: None })
    }

    fn verify(&mut self, requests: Vec<(usize, Request)>) -> Result<Option<String>, Stop> {
        let findings = self.rig.ask(requests, |answer| {
            if let Reply::Verified(finding) = answer.reply { Some(finding) } else { None }
        })?;
        Ok(findings.into_iter().flatten().next())
    }

    /// What was read is still in the client's cache, as it came over the link.
    fn verify_on_clients(&mut self, script: &Script) -> Result<Option<String>, Stop> {
        self.verify(self.to_clients(|client| {
            Request::Verify(self.seats(client).map(|seat| script.data.file(seat)).collect())
        }))
    }

    fn verify_on_server(&mut self, script: &Script) -> Result<Option<String>, Stop> {
        let files = (0..self.settings.mounts().into())
            .map(|number| script.data.file(Seat { folder: EXPORT, number }));
        self.verify(vec![(self.topology.server(), Request::Verify(files.collect()))])
    }

    pub fn sample(&mut self, step: &Step) -> Result<Sample, Stop> {
        let workload = step.workload;
        self.rig.during = step.to_string();
        if let Some(groundwork) = self.ledger.groundwork(step.case) {
            self.prepare(&groundwork)?;
            self.go()?;
        }
        if workload.remount {
            self.unmount()?;
        }
        if step.turn.is_some() {
            crate::interrupt::sleep(workload.pause.0)?;
        }
        let script = self.ledger.script(step.case);
        self.prepare(&script)?;
        let mut evidence = self.measure()?;
        if !script.writes() {
            evidence.wrong_data = self.verify_on_clients(&script)?;
        }
        if workload.remount {
            self.unmount()?;
        }
        // After the unmount: opening the file on the server would recall a write delegation, and
        // nfsd then grants none for it for 30 s.
        if script.writes() {
            evidence.wrong_data = self.verify_on_server(&script)?;
        }

        let (status, note) =
            validity::judge(&evidence, self.settings, !workload.remount && script.reads_through_cache());
        let (metrics, nodes) = metrics::metrics(&evidence);
        let (size, record) = step.case.size_and_record();
        let (workload, test, turn) =
            (workload.name.clone(), step.case.test().to_owned(), step.turn.unwrap_or(0));
        Ok(Sample { workload, test, size, record, turn, status, note, metrics, nodes })
    }

    /// Each node's kernel log.
    pub fn kernel_logs(&mut self) -> Result<Vec<String>, Stop> {
        self.rig.during = "shutdown".into();
        let everyone = (0..self.topology.nodes.len()).map(|node| (node, Request::KernelLog)).collect();
        self.rig
            .ask(everyone, |answer| if let Reply::KernelLog(log) = answer.reply { Some(log) } else { None })
    }
}
