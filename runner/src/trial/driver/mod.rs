//! Drives one booted cell: prepare, read the counters, go, read them again, verify.

mod window;

use super::acts::{Act, Ledger, Site};
use super::metrics::{self, Evidence};
use super::rig::{Answer, Rig, Stop};
use super::schedule::Step;
use super::topology::Topology;
use super::validity;
use kmatrix_core::error::Blame;
use kmatrix_core::matrix::Settings;
use crate::store::{FailureKind, Sample};
use kmatrix_protocol::{CardFacts, DataFile, EXPORT, Finished, Job, MountFacts, Outcome, Reply, Request};
use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

pub struct Driver<'a> {
    pub rig: Rig,
    pub topology: Topology<'a>,
    settings: &'a Settings,
    logs: PathBuf,
    ledger: Ledger,
    /// The workload whose files are in the export.
    workload: Option<usize>,
    /// Each client's mounts, while they are mounted.
    mounted: Option<Vec<Vec<MountFacts>>>,
    pub first_mount: Option<MountFacts>,
    /// Of real cards, by node.
    pub cards: BTreeMap<String, Vec<CardFacts>>,
    /// Whether an external server has a folder of ours.
    pub left_traces: bool,
    /// The instructions of an empty sample on each node, where they are counted.
    overhead: Vec<u64>,
}

impl<'a> Driver<'a> {
    pub fn new(rig: Rig, topology: Topology<'a>, settings: &'a Settings, logs: PathBuf, seed: u64) -> Self {
        Self {
            rig,
            topology,
            settings,
            logs,
            ledger: Ledger::new(seed),
            workload: None,
            mounted: None,
            first_mount: None,
            cards: BTreeMap::new(),
            left_traces: false,
            overhead: Vec::new(),
        }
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
        self.rig.call(setups.enumerate().collect())?;
        if self.settings.link.is_real() {
            let cards = self.rig.ask(self.to_everyone(&Request::Cards), |answer| {
                if let Reply::Cards(cards) = answer.reply { Some(cards) } else { None }
            })?;
            self.cards = self.rig.names.iter().cloned().zip(cards).collect();
        }
        if self.rig.counts_instructions {
            self.overhead = self.overhead()?;
        }
        Ok(())
    }

    fn to_clients(&self, request: impl Fn(usize) -> Request) -> Vec<(usize, Request)> {
        self.topology.clients.clone().map(|client| (client, request(client))).collect()
    }

    fn to_everyone(&self, request: &Request) -> Vec<(usize, Request)> {
        (0..self.topology.nodes.len()).map(|node| (node, request.clone())).collect()
    }

    fn site(&self, client: usize) -> Site<'_> {
        Site {
            mounts: &self.topology.nodes[client].mounts,
            client: client.try_into().unwrap_or(0),
            clients: self.settings.client.count,
            local: None,
            counts_instructions: self.rig.counts_instructions,
        }
    }

    /// What `of` gives for each client, with the node that is to get it: the server for all, if `on_server` is one.
    fn shared_out<T>(&self, on_server: Option<usize>, of: impl Fn(Site) -> Vec<T>) -> Vec<(usize, Vec<T>)> {
        let clients = self.topology.clients.clone();
        let shares: Vec<(usize, Vec<T>)> = match on_server {
            Some(server) => vec![(
                server,
                clients.flat_map(|client| of(Site { local: Some(EXPORT), ..self.site(client) })).collect(),
            )],
            None => clients.map(|client| (client, of(self.site(client)))).collect(),
        };
        shares.into_iter().filter(|(_, share)| !share.is_empty()).collect()
    }

    fn mount(&mut self) -> Result<(), Stop> {
        if self.mounted.is_none() {
            let during = std::mem::replace(&mut self.rig.during, "the mount".into());
            let requests = self.to_clients(|client| {
                Request::Mount(self.site(client).mounts.iter().map(|mount| mount.setup.clone()).collect())
            });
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

    /// Mounts, and leaves the work folder empty, or with `remove`, gone.
    pub fn clear(&mut self, remove: bool) -> Result<(), Stop> {
        // Files that are held open, or cached by another client, would outlast their removal.
        self.unmount()?;
        self.mount()?;
        self.left_traces = self.topology.server.is_none();
        self.rig.call(vec![(0, Request::Clear { folder: self.site(0).mounts[0].folder.clone(), remove })])?;
        self.left_traces &= !remove;
        self.ledger.forget();
        Ok(())
    }

    fn prepare(&mut self, jobs: Vec<(usize, Vec<Job>)>) -> Result<Vec<usize>, Stop> {
        let nodes = jobs.iter().map(|(node, _)| *node).collect();
        self.rig.call(jobs.into_iter().map(|(node, jobs)| (node, Request::Prepare(jobs))).collect())?;
        Ok(nodes)
    }

    /// The nodes have all been prepared and are waiting, so this is the barrier on which they start.
    fn go(&mut self, nodes: &[usize]) -> Result<Vec<(Finished, Instant)>, Stop> {
        let finished = |Answer { reply, at }| {
            if let Reply::Finished(finished) = reply { Some((finished, at)) } else { None }
        };
        self.rig.ask(nodes.iter().map(|node| (*node, Request::Go)).collect(), finished)
    }

    fn lay_groundwork(&mut self, act: &Act, remount: bool) -> Result<(), Stop> {
        if let Some((server, job)) = self.topology.server.zip(act.server_setup()) {
            if remount {
                self.unmount()?;
            }
            let during = std::mem::replace(&mut self.rig.during, "`server_setup`".into());
            let nodes = self.prepare(vec![(server, vec![job])])?;
            self.go(&nodes)?;
            self.rig.during = during;
        }
        // Behind the back of a mounted client, or of nfs-ganesha's cache, nothing may change.
        let is_nfsd = self.settings.server.own().is_some_and(|server| !server.ganesha);
        let on_server = self.topology.server.filter(|_| is_nfsd && remount && act.is_ours());
        let jobs = self.shared_out(on_server, |site| act.groundwork(site));
        if !jobs.is_empty() {
            if on_server.is_some() { self.unmount() } else { self.mount() }?;
            let nodes = self.prepare(jobs)?;
            self.go(&nodes)?;
        }
        Ok(())
    }

    /// Keeps what programs printed, and takes their figures from it.
    fn read_output(&self, act: &Act, step: &Step, evidence: &mut Evidence) -> Result<(), Stop> {
        for (node, client) in evidence.clients.iter_mut().enumerate().filter(|_| !act.is_ours()) {
            let path =
                self.logs.join(format!("{}.{}.out", client.name, kmatrix_core::text::slug(&step.workload.name)));
            for outcome in &mut client.outcomes {
                if step.turn.is_some() {
                    let log = std::fs::File::options().create(true).append(true).open(&path);
                    log.and_then(|mut log| log.write_all(kmatrix_core::text::printable(&outcome.output).as_bytes()))
                        .or_host(path.display())?;
                }
                client.reported = act.interpret(outcome).map_err(|why| {
                    self.rig.fail(
                        node,
                        FailureKind::Error,
                        format!(
                            "{why}; it ended: {:.200}",
                            outcome.output.lines().last().unwrap_or_default()
                        ),
                    )
                })?;
            }
        }
        Ok(())
    }

    fn verify(&mut self, files: Vec<(usize, Vec<DataFile>)>) -> Result<Option<String>, Stop> {
        let requests = files.into_iter().map(|(node, files)| (node, Request::Verify(files))).collect();
        let findings = self.rig.ask(requests, |answer| {
            if let Reply::Verified(finding) = answer.reply { Some(finding) } else { None }
        })?;
        Ok(findings.into_iter().flatten().next())
    }

    /// The full check, and the unmount that belongs in the middle of it.
    fn check_data(&mut self, act: &Act, evidence: &Evidence, remount: bool) -> Result<Option<String>, Stop> {
        // What was read is still in the client's cache, as it came over the link.
        let misread = self.verify(self.shared_out(None, |site| act.files_read(site)))?;
        // Before the server looks: opening a file there would recall a write delegation, and nfsd then
        // grants none for that file for 30 s.
        if remount {
            self.unmount()?;
        }
        let outcomes: Vec<&[Outcome]> =
            evidence.clients.iter().map(|client| client.outcomes.as_slice()).collect();
        let written = self.shared_out(self.topology.server, |site| act.files_written(site, &outcomes));
        if self.topology.server.is_none() && !written.is_empty() {
            // Even with the remount off: the client's own cache would vouch for anything.
            self.unmount()?;
            self.mount()?;
        }
        Ok(misread.or(self.verify(written)?))
    }

    pub fn sample(&mut self, step: &Step) -> Result<Sample, Stop> {
        let workload = step.workload;
        self.rig.during = step.to_string();
        let index = self.settings.workloads.iter().position(|known| known.name == workload.name).unwrap_or(0);
        let earlier = self.workload.replace(index);
        if earlier != Some(index) && (earlier.is_some() || self.topology.server.is_none()) {
            self.clear(false)?;
        }
        let act = self.ledger.act(step.case, index);
        self.lay_groundwork(&act, workload.remount)?;
        if workload.remount {
            self.unmount()?;
        }
        if let Some(server) =
            self.topology.server.filter(|_| self.settings.server.own().is_some_and(|server| server.cold))
        {
            self.rig.call(vec![(server, Request::DropCaches)])?;
        }
        if step.turn.is_some() {
            crate::interrupt::sleep(workload.pause.0)?;
        }
        self.mount()?;
        if workload.held_open > 0 {
            let hold = |client: usize| Request::Hold {
                prefix: format!("{}/held.{client}", self.site(client).mounts[0].folder),
                count: workload.held_open,
            };
            self.rig.call(self.to_clients(hold))?;
        }
        let nodes = self.prepare(self.shared_out(None, |site| act.jobs(site)))?;
        let mut evidence = self.measure(&nodes, step.turn.is_some() && !step.is_short)?;
        self.read_output(&act, step, &mut evidence)?;
        evidence.wrong_data = self.check_data(&act, &evidence, workload.remount)?;

        let (status, note) = validity::judge(
            &evidence,
            self.settings,
            act.traffic(),
            !workload.remount && act.can_be_cached(),
        );
        let (size, record) = step.case.size_and_record();
        let (workload, test, turn) =
            (workload.name.clone(), step.case.test().to_owned(), step.turn.unwrap_or(0));
        let sample = Sample {
            workload,
            test,
            size,
            record,
            turn,
            status,
            note,
            headline: act.headline(),
            ..metrics::sample(&evidence)
        };
        Ok(if self.rig.counts_instructions {
            super::cost::in_instructions(sample, &evidence)
        } else {
            sample
        })
    }

    /// Leaves an external server as it was found, and returns each node's kernel log.
    pub fn wind_up(&mut self) -> Result<Vec<String>, Stop> {
        self.rig.during = "shutdown".into();
        if self.left_traces {
            self.clear(true)?;
            self.unmount()?;
        }
        let logs = self.rig.ask(self.to_everyone(&Request::KernelLog), |answer| {
            if let Reply::KernelLog(log) = answer.reply { Some(log) } else { None }
        })?;
        // An appliance stays up, and must not go on calling a server that is gone.
        if self.settings.guests().any(|guest| guest.appliance.is_some()) {
            self.unmount()?;
            self.rig.call(self.to_everyone(&Request::Rest))?;
        }
        Ok(logs)
    }
}
