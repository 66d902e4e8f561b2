//! The timed part of a sample, and the counters, CPU times and instruction counts read around it.

use super::Driver;
use crate::store::FailureKind;
use crate::trial::counters::Tally;
use crate::trial::metrics::{Evidence, Witness};
use crate::trial::rig::Stop;
use kmatrix_protocol::{Finished, Job, Reply, Request};
use std::time::{Duration, Instant};

/// `/proc/stat` has a line for all, and then one for each.
fn cpus_in(stat: &str) -> u32 {
    stat.lines().skip(1).count().max(1).try_into().unwrap_or(1)
}

impl Driver<'_> {
    fn counters(&mut self, threads: bool) -> Result<Vec<kmatrix_protocol::Counters>, Stop> {
        let requests = self.to_everyone(&Request::Counters { threads });
        self.rig.ask(requests, |answer| {
            if let Reply::Counters(counters) = answer.reply { Some(counters) } else { None }
        })
    }

    fn busy_times(&mut self) -> (Instant, Vec<Option<Duration>>) {
        let times = self.rig.machines.iter_mut().map(|machine| machine.busy_time()).collect();
        (Instant::now(), times)
    }

    /// Each node's count so far, or none if they are not counted.
    fn instructions(&mut self) -> Result<Vec<u64>, Stop> {
        let nodes = if self.rig.counts_instructions { self.rig.machines.len() } else { 0 };
        let rig = &mut self.rig;
        (0..nodes)
            .map(|node| {
                rig.machines[node]
                    .instructions()
                    .map_err(|error| rig.fail(node, FailureKind::Machine, error.to_string()))
            })
            .collect()
    }

    /// The least that each node's count has been for a sample with nothing in it.
    pub(super) fn overhead(&mut self) -> Result<Vec<u64>, Stop> {
        let mut least = vec![u64::MAX; self.topology.nodes.len()];
        for _ in 0..3 {
            let nodes = self.prepare(self.shared_out(None, |_| vec![Job::Nothing]))?;
            let empty = self.measure(&nodes, false)?;
            least
                .iter_mut()
                .zip(empty.clients.iter().chain(&empty.server))
                .for_each(|(least, node)| *least = node.instructions.unwrap_or(0).min(*least));
        }
        Ok(least)
    }

    pub(super) fn measure(&mut self, nodes: &[usize], with_threads: bool) -> Result<Evidence, Stop> {
        let watch_start = Instant::now();
        let before = self.counters(with_threads)?;
        let (start, busy_before) = self.busy_times();
        let instructions_before = self.instructions()?;
        let finished = self.go(nodes)?;
        let instructions_after = self.instructions()?;
        let (end, busy_after) = self.busy_times();
        let after = self.counters(with_threads)?;
        let watched = watch_start.elapsed();

        let timed = finished.iter().map(|(_, at)| at.duration_since(start)).max().unwrap_or_default();
        let mut finished = finished.into_iter();
        let mut witnesses: Vec<Witness> = Vec::new();
        for (index, node) in self.topology.nodes.iter().enumerate() {
            let busy =
                busy_after[index].zip(busy_before[index]).map(|(after, before)| after.saturating_sub(before));
            let (Finished { outcomes, wire_series }, done) =
                finished.next().unwrap_or((Finished::default(), end));
            witnesses.push(Witness {
                name: node.name.clone(),
                cpus: if node.guest.appliance.is_some() {
                    cpus_in(&after[index].stat)
                } else {
                    node.guest.cpus
                },
                tally: Tally::of(&after[index]).since(&Tally::of(&before[index])),
                busy: busy.map(|busy| busy.div_duration_f64((end - start) * node.guest.cpus)),
                timed: done.duration_since(start),
                outcomes,
                wire_series,
                instructions: instructions_after.get(index).zip(instructions_before.get(index)).map(
                    |(after, before)| after.saturating_sub(before + self.overhead.get(index).unwrap_or(&0)),
                ),
                reported: Default::default(),
                mounts: self.mounted.iter().flatten().nth(index).cloned().unwrap_or_default(),
            });
        }
        let server = self.topology.server.and_then(|_| witnesses.pop());
        Ok(Evidence { server, clients: witnesses, timed, watched, wrong_data: None })
    }
}
