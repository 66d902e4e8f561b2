//! Profiles the nodes of one trial, with the plugin or with their agents.

use super::observers::{self, Observed, Watch};
use crate::provision::kernel::SymbolCache;
use crate::trial::RunContext;
use crate::trial::cluster::{Cluster, NodeReply, Stop};
use kmatrix_core::metric::Divisor;
use kmatrix_core::metric::evidence::{SampleReadings, WorkDone};
use kmatrix_core::profile::{AddressMap, Counts, Method, Recorder, Symbols};
use kmatrix_core::record::{Profile, Sample};
use kmatrix_core::role::Role;
use kmatrix_core::schedule::{Purpose, Step};
use kmatrix_core::topology::{NodeId, Topology};
use kmatrix_protocol::{Observer, Recording, Reply, Request, Source};
use std::sync::Arc;
use std::time::Duration;

/// A sample of the profiler's own is taken again until so many call chains have been seen, or so often, or for so long.
const CHAINS_WANTED: u64 = 2000;
const MOST_REPEATS: u32 = 40;
const LONGEST_REPEATING: Duration = Duration::from_secs(5);

pub struct Profiler<'a> {
    run: &'a RunContext,
    topology: &'a Topology<'a>,
    method: Option<Method>,
    /// By node. One whose kernel gives no symbols is not profiled.
    maps: Vec<Option<AddressMap>>,
    is_counting: bool,
    recorder: Recorder,
}

impl<'a> Profiler<'a> {
    pub fn new(run: &'a RunContext, topology: &'a Topology<'a>, method: Option<Method>) -> Self {
        let period =
            if let Some(Method::Sampling(period)) = method { Some(period.as_secs_f64()) } else { None };
        Self { run, topology, method, maps: Vec::new(), is_counting: false, recorder: Recorder::new(period) }
    }

    /// Call it once the modules are loaded.
    pub async fn set_up(&mut self, cluster: &mut Cluster) -> Result<(), Stop> {
        if self.method.is_none() {
            return Ok(());
        }
        let text = |answer: NodeReply| {
            if let Reply::Readings(it) = answer.reply { Some(it.texts.concat()) } else { None }
        };
        let request = Request::Read(vec![Source::File("/proc/modules".into())]);
        for (node, modules) in cluster.ask(cluster.to_everyone(&request), text).await?.iter().enumerate() {
            let symbols = self.symbols_of(cluster, node, modules).await?;
            self.maps.push(symbols.map(|symbols| AddressMap::new(symbols, modules)));
        }
        if self.method == Some(Method::Counting) {
            self.start_counting(cluster).await?;
        }
        Ok(())
    }

    async fn symbols_of(
        &self,
        cluster: &mut Cluster,
        node: NodeId,
        modules: &str,
    ) -> Result<Option<Arc<Symbols>>, Stop> {
        let (RunContext { provisioner, .. }, spec) = (self.run, &self.topology.nodes[node].guest.kernel);
        let kernel = &self.run.kernels[spec];
        let mut symbols = self.run.symbols.find(provisioner, kernel, modules)?;
        // The symbols in the cache cannot be placed in a guest that hides where its modules are.
        if symbols.is_none() || Symbols::are_hidden(modules) {
            let kallsyms = observers::fetch(cluster, node, Recording::Symbols).await?;
            symbols = Symbols::from_guest(&String::from_utf8_lossy(&kallsyms), modules).map(Arc::new);
            symbols
                .iter()
                .try_for_each(|symbols| SymbolCache::keep(provisioner, kernel, modules, symbols))?;
        }
        if symbols.is_none() {
            let needs = "it needs CONFIG_KALLSYMS, and kernel.kptr_restrict below 2";
            self.run.warn_once(format!(
                "the kernel `{}` shows no symbols, so it is not profiled; {needs}",
                spec.name
            ));
        }
        Ok(symbols)
    }

    /// A pause makes every CPU wake, even one that is never idle. On the simulated clock the plugin starts by itself.
    async fn start_counting(&mut self, cluster: &mut Cluster) -> Result<(), Stop> {
        if std::mem::replace(&mut self.is_counting, true) || cluster.clock.is_some() {
            return Ok(());
        }
        cluster.set_paused(true).await?;
        for node in cluster.nodes() {
            let machine = &mut cluster.machines[node];
            if let Err(error) =
                cluster.context.unless_cancelled(async { machine.plugin()?.ask_to_start().await }).await?
            {
                return Err(cluster.lost_monitor(node, &error).await);
            }
        }
        cluster.set_paused(false).await
    }

    /// Call it before the step is prepared, so that the guests translate their code anew outside the sample.
    pub async fn get_ready_for(&mut self, cluster: &mut Cluster, step: &Step<'_>) -> Result<(), Stop> {
        if (self.method, &step.purpose) == (Some(Method::CountingApart), &Purpose::Profile) {
            self.start_counting(cluster).await?;
        }
        Ok(())
    }

    pub fn watch_for(&self, step: &Step) -> Watch {
        match (self.method, &step.purpose) {
            _ if step.is_warm_up() => Watch::Nothing,
            (Some(Method::Counting), Purpose::Timing) | (Some(Method::CountingApart), Purpose::Profile) => {
                Watch::Plugin
            }
            (Some(Method::Sampling(period)), Purpose::Profile) => {
                let observer = Observer::Stacks { period_ns: period.subsec_nanos().into() };
                Watch::Agents(self.profiled().map(|(node, _)| (node, vec![observer.clone()])).collect())
            }
            _ => Watch::Nothing,
        }
    }

    pub fn profiled(&self) -> impl Iterator<Item = (NodeId, &AddressMap)> {
        self.maps.iter().enumerate().filter_map(|(node, map)| Some((node, map.as_ref()?)))
    }

    /// Names what was seen of a step, and leaves the totals of its instructions in the `evidence`.
    pub async fn name(
        &mut self,
        cluster: &mut Cluster,
        step: &Step<'_>,
        watched: Observed,
        evidence: &mut SampleReadings,
    ) -> Result<Vec<(Role, Counts)>, Stop> {
        let (mut named, is_watched) = (Vec::new(), !matches!(self.watch_for(step), Watch::Nothing));
        for (node, map) in self.maps.iter().enumerate().filter(|_| is_watched) {
            let (Some(map), seen) = (map, &mut evidence.nodes[node]) else { continue };
            let counts = match watched.blocks.get(node) {
                Some(blocks) => self.recorder.name_blocks(node, map, blocks, &mut seen.counters),
                None => {
                    self.recorder.name_chains(map, &observers::fetch(cluster, node, Recording::Stacks).await?)
                }
            };
            let is_full = self.recorder.has_met(node, AddressMap::NO_ROOM);
            let full =
                is_full.then_some("the plugin's table is full, so some of its instructions have no function");
            let notes = watched.notes.iter().filter(|(its, _)| *its == node).map(|(_, note)| note.as_str());
            notes.chain(full).for_each(|note| self.run.warn_once(format!("on the {}, {note}", seen.role)));
            named.extend((counts.total() > 0).then_some((seen.role, counts)));
        }
        Ok(named)
    }

    pub fn add(&mut self, step: &Step, sample: &Sample, evidence: &SampleReadings, named: &[(Role, Counts)]) {
        if sample.status.counts() {
            let work = Divisor::of(WorkDone::by(&evidence.with_role(Role::Client)));
            self.recorder.add(sample, step.judged, work, named);
        }
    }

    /// Whether a sample of its own that has been taken so often, in so much time, should be taken again.
    pub fn wants_more(&self, sample: &Sample, taken: u32, time: Duration) -> bool {
        (1..CHAINS_WANTED).contains(&self.recorder.count_for(sample))
            && taken < MOST_REPEATS
            && time < LONGEST_REPEATING
    }

    /// Gives the figures of a sample of its own to the first timed one like it.
    pub fn annotate(&self, own: &Sample, timed: &mut [Sample]) {
        let what = |it: &Sample| (it.workload.clone(), it.test.clone(), it.size, it.record);
        if let Some(first) =
            timed.iter_mut().find(|sample| sample.status.counts() && what(sample) == what(own))
        {
            first.metrics.extend(self.recorder.metrics_for(own));
        }
    }

    pub fn finish(&mut self) -> Option<Profile> {
        std::mem::take(&mut self.recorder).finish()
    }
}
