//! A backend made of a history with planted faults, on a host with one of the noise models.

use crate::bisect::{Built, Explored, Graph, Halt, SearchBackend, SearchProgress, Setup, bisect};
use crate::record::bisection::{Scope, Side, Target};
use crate::record::{Failure, FailureKind, Sample, Trial};
use crate::stats::noise::{MODELS, NoisyHost, SHAKEN};
use crate::stats::verdict::Thresholds;
use fastrand::Rng;
use std::collections::BTreeMap;
use std::ops::Range;

/// As with no `--metric`.
pub fn headline() -> Target {
    Target { metric: None, title: None, case: None, seeks_gain: false, thresholds: Thresholds::TIME }
}

pub fn target(metric: &str) -> Target {
    Target { metric: Some(metric.to_owned().into()), ..headline() }
}

#[derive(Clone, Copy)]
pub enum Shape {
    Line,
    Merges,
}

/// Topic branches of up to 24 commits fork from some way back, and are merged one after another.
fn merge_heavy(dice: &mut Rng, commits: usize) -> Graph {
    let (mut parents, mut mainline) = (vec![vec![]], vec![0]);
    while parents.len() < commits {
        let mut tip = mainline[mainline.len() - 1 - dice.usize(..mainline.len().min(20))];
        for _ in 0..dice.usize(1..=24) {
            parents.push(vec![tip]);
            tip = parents.len() - 1;
        }
        parents.push(vec![mainline[mainline.len() - 1], tip]);
        mainline.push(parents.len() - 1);
    }
    let line = Graph::line(parents.len());
    Graph { parents, ..line }
}

pub struct Fault {
    pub commit: usize,
    pub has: Vec<bool>,
    /// `Both` shows only when the client and the server have it.
    pub side: Side,
    /// On the speed, or else the share of boots that fail.
    pub factor: f64,
}

impl Fault {
    fn shows_in(&self, setup: Setup) -> bool {
        self.side.roles().iter().all(|role| setup.of(*role).is_some_and(|revision| self.has[revision]))
    }
}

pub struct World {
    pub graph: Graph,
    pub host: NoisyHost,
    pub faults: Vec<Fault>,
    /// Whether the faults are failures, and leave the speed alone.
    pub fails: bool,
    pub unbuildable: Range<usize>,
    pub unbootable: Range<usize>,
    /// The share of any kernel's boots that hang.
    pub hangs: f64,
    /// The spread of the speed between builds, which comes from how their code is laid out.
    pub bias: f64,
    pub has_second_builds: bool,
    pub layouts: BTreeMap<Setup, f64>,
    pub boots: usize,
}

impl World {
    pub fn new(model: &str, seed: u64, shape: Shape, commits: usize) -> Self {
        let mut host = NoisyHost::new(
            MODELS.into_iter().chain([SHAKEN]).find(|known| known.name == model).unwrap(),
            seed,
        );
        let graph = match shape {
            Shape::Line => Graph::line(commits + 1),
            Shape::Merges => merge_heavy(&mut host.dice, commits),
        };
        Self {
            graph,
            host,
            faults: Vec::new(),
            fails: false,
            unbuildable: 0..0,
            unbootable: 0..0,
            hangs: 0.0,
            bias: 0.0,
            has_second_builds: true,
            layouts: BTreeMap::new(),
            boots: 0,
        }
    }

    pub fn plant_at(mut self, commit: usize, side: Side, factor: f64) -> Self {
        self.faults.push(Fault { commit, has: self.graph.descent(commit), side, factor });
        self
    }

    pub fn plant(mut self, side: Side, factor: f64) -> Self {
        let commit = self.host.dice.usize(1..=self.graph.bad);
        self.plant_at(commit, side, factor)
    }

    /// Some commits in a row, anywhere between the ends.
    pub fn stretch(&mut self, length: usize) -> Range<usize> {
        let start = self.host.dice.usize(1..self.graph.bad - length);
        start..start + length
    }

    pub fn search(&mut self, target: &Target, side: Option<Side>) -> Explored {
        let graph = self.graph.clone();
        bisect(self, &graph, target, side).unwrap()
    }

    fn trial(&mut self, setup: Setup) -> Trial {
        let failed = |kind, title: &str| Trial {
            failure: Some(Failure::new(kind, "", "", title.into())),
            ..Trial::default()
        };
        let is_unbootable = setup.revisions().any(|revision| self.unbootable.contains(&revision));
        if is_unbootable || self.host.dice.f64() < self.hangs {
            return failed(FailureKind::Hang, "");
        }
        let showing = || self.faults.iter().filter(|fault| fault.shows_in(setup));
        let (has_fault, factor) =
            (showing().count() > 0, showing().map(|fault| fault.factor).product::<f64>());
        if self.fails && has_fault && self.host.dice.f64() < factor {
            return failed(FailureKind::Vanished, "planted");
        }
        let speed = if self.fails { 1.0 } else { factor };
        let layout = self.bias * self.host.normal();
        let noise = *self.layouts.entry(setup).or_insert(layout) + self.host.boot() + self.host.sample();
        let metrics = [
            ("throughput".into(), speed * noise.exp()),
            ("rpc.client.READ".into(), 128.0 / speed + f64::from(self.host.dice.u8(..2))),
        ];
        Trial { samples: vec![Sample { metrics: metrics.into(), ..Sample::default() }], ..Trial::default() }
    }
}

impl SearchBackend for World {
    fn build(&mut self, setup: Setup) -> Result<Built, Halt> {
        let is_unbuildable = setup.revisions().any(|revision| self.unbuildable.contains(&revision));
        let is_refused = setup.layout.is_some() && !self.has_second_builds;
        Ok(if is_unbuildable || is_refused { Err(String::new()) } else { Ok(()) })
    }

    fn boot(&mut self, setups: &[Setup], _: &Scope) -> Result<Vec<Trial>, Halt> {
        self.boots += setups.len();
        let mut order: Vec<usize> = (0..setups.len()).collect();
        self.host.dice.shuffle(&mut order);
        let trials: BTreeMap<usize, Trial> =
            order.into_iter().map(|index| (index, self.trial(setups[index]))).collect();
        Ok(trials.into_values().collect())
    }

    fn report(&mut self, _: SearchProgress) {}
}
