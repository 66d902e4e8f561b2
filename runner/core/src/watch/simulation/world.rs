//! A backend made of a branch with planted faults, on a host with one of the noise models.

use crate::bisect::{
    self, Built, Candidates, Conclusion, Graph, Halt, Replay, RevisionKind, SearchProgress, Setup,
};
use crate::error::{Error, Result};
use crate::matrix::{Count, Plan};
use crate::outcome::Outcome;
use crate::record::bisection::{Between, MetricChoice, Question, Scope, SearchHeader, Side, Target};
use crate::record::check::{Evidence, Topic};
use crate::record::watch::{Bisection, HistoryEntry, Night, NightRun, Revision, State};
use crate::record::{Failure, FailureKind, Limits, Sample, Trial};
use crate::rounds::{Next, PastRounds};
use crate::stats::noise::{NoiseModel, NoisyHost};
use crate::units::Span;
use crate::watch::{NightBackend, Past, Search, is_worth_repeating, night};
use std::collections::BTreeMap;
use std::time::Duration;

const TESTS: [&str; 2] = ["write", "read"];
/// What a boot of one cell takes.
const TRIAL: Duration = Duration::from_secs(4);

/// What a commit does. A rebase keeps it, and its subject names it.
#[derive(Clone, Copy, PartialEq)]
pub enum Patch {
    Harmless,
    /// Factors on the speed of writes and of reads.
    Scales([f64; 2]),
    Unbuildable,
    Crashes,
    Reverts(&'static str),
}

/// What all of a commit's history comes to.
#[derive(Clone)]
struct Commit {
    parent: Option<usize>,
    subject: &'static str,
    patch: Patch,
    in_force: Vec<(&'static str, Patch)>,
}

pub struct World {
    host: NoisyHost,
    plan: Plan,
    commits: Vec<Commit>,
    pub tip: usize,
    pub budget: Duration,
    left: Duration,
    /// The night is killed after so many more trials.
    pub killed_after: Option<u32>,
    pub trials: u32,
    /// So many trials of the tip are twice as slow, whatever it is.
    pub bad_luck: u32,
    /// So many trials of the tip crash, whatever it is.
    pub chance_crashes: u32,
    /// So many trials of the tip do not, whatever it is.
    pub chance_survivals: u32,
    /// As with a kernel's builds, a search has nothing between its ends.
    pub has_only_ends: bool,
    /// These built once, and do so no more.
    pub lost_kernels: Vec<usize>,
    pub refuses_searches: bool,
    runs: BTreeMap<[usize; 2], PastRounds>,
    journals: BTreeMap<([usize; 2], Topic), Vec<Vec<Trial>>>,
    kept: Option<State>,
    pub past: Past,
}

fn index_of(revision: &Revision) -> usize {
    revision.commit.parse().unwrap()
}

impl World {
    /// `tests` are those of the matrix, as it lists them.
    pub fn new(model: NoiseModel, seed: u64, tests: &str) -> Self {
        let plan = crate::matrix::tests::plan(&format!(
            "matrix: {{client.kernel: [debian-6.1, debian-6.12]}}\nuntil: answers\nrepeats: 1\n\
             workloads: [iozone: {{sizes: 1M, tests: {tests}}}]"
        ));
        Self {
            host: NoisyHost::new(model, seed),
            plan,
            commits: vec![Commit {
                parent: None,
                subject: "start",
                patch: Patch::Harmless,
                in_force: Vec::new(),
            }],
            tip: 0,
            budget: Duration::from_secs(600),
            left: Duration::ZERO,
            killed_after: None,
            trials: 0,
            bad_luck: 0,
            chance_crashes: 0,
            chance_survivals: 0,
            has_only_ends: false,
            lost_kernels: Vec::new(),
            refuses_searches: false,
            runs: BTreeMap::new(),
            journals: BTreeMap::new(),
            kept: None,
            past: Past::default(),
        }
    }

    pub fn commit(&mut self, subject: &'static str, patch: Patch) {
        let mut in_force = self.commits[self.tip].in_force.clone();
        match patch {
            Patch::Harmless => {}
            Patch::Reverts(undone) => in_force.retain(|(its, _)| *its != undone),
            _ => in_force.push((subject, patch)),
        }
        self.commits.push(Commit { parent: Some(self.tip), subject, patch, in_force });
        self.tip = self.commits.len() - 1;
    }

    pub fn add_harmless(&mut self, count: usize) {
        (0..count).for_each(|_| self.commit("harmless", Patch::Harmless));
    }

    /// Makes all commits but the first anew, on top of `below`, and without the one that is `dropped`.
    pub fn rebase(&mut self, below: (&'static str, Patch), dropped: &str) {
        let earlier = Vec::from_iter(
            self.ancestry(self.tip).into_iter().rev().skip(1).map(|at| self.commits[at].clone()),
        );
        self.tip = 0;
        self.commit(below.0, below.1);
        earlier.iter().filter(|it| it.subject != dropped).for_each(|it| self.commit(it.subject, it.patch));
    }

    /// Newest first.
    fn ancestry(&self, tip: usize) -> Vec<usize> {
        std::iter::successors(Some(tip), |at| self.commits[*at].parent).collect()
    }

    pub fn is_on_the_branch(&self, revision: &Revision) -> bool {
        self.ancestry(self.tip).contains(&index_of(revision))
    }

    fn revision(&self, at: usize) -> Revision {
        Revision {
            commit: at.to_string(),
            name: at.to_string(),
            subject: self.commits[at].subject.into(),
            author: None,
        }
    }

    fn has(&self, at: usize, patch: Patch) -> bool {
        self.commits[at].in_force.iter().any(|(_, its)| *its == patch)
    }

    /// `None` if it was killed.
    pub fn night(&mut self) -> Option<&Night> {
        let (mut past, tip) = (std::mem::take(&mut self.past), self.revision(self.tip));
        self.left = self.budget;
        let tip_now = self.tip;
        let (plan, limits) = (&self.plan, Limits::firm(Count::Auto, None));
        let is_stale = |run: &PastRounds| {
            run.next(plan, limits) == Next::Complete
                && is_worth_repeating(&Outcome::of_trials(plan, run.summary()).evidence)
        };
        self.runs.retain(|pair, run| pair.contains(&tip_now) && !is_stale(run));
        let ended = night(self, &past, tip, String::new()).ok();
        let is_whole = ended.is_some();
        past.state = self.kept.take().or(past.state);
        if let Some((night, state)) = ended {
            past.add(HistoryEntry::Night { night: Box::new(night), state: state.map(Box::new) });
        }
        (self.past, self.killed_after) = (past, None);
        self.past.nights.last().filter(|_| is_whole)
    }

    /// A trial of each commit, in random order.
    fn boot(&mut self, commits: &[usize], tests: &[&str]) -> Result<Vec<Trial>> {
        let mut trials = vec![Trial::default(); commits.len()];
        let mut order = Vec::from_iter(0..commits.len());
        self.host.dice.shuffle(&mut order);
        for cell in order {
            self.killed_after =
                self.killed_after.map(|left| left.checked_sub(1).ok_or(Error::Interrupted)).transpose()?;
            (self.left, self.trials) = (self.left.saturating_sub(TRIAL), self.trials + 1);
            let is_tip = commits[cell] == self.tip;
            let [is_unlucky, crashes, survives] =
                [&mut self.bad_luck, &mut self.chance_crashes, &mut self.chance_survivals].map(|left| {
                    let happens = is_tip && *left > 0;
                    *left -= u32::from(happens);
                    happens
                });
            let boot = self.host.boot() + if is_unlucky { 0.5f64.ln() } else { 0.0 };
            let trial = &mut trials[cell];
            (trial.cell, trial.seconds, trial.repeat_seconds) =
                (cell, TRIAL.as_secs_f64(), TRIAL.as_secs_f64());
            if crashes || (self.has(commits[cell], Patch::Crashes) && !survives) {
                trial.failure =
                    Some(Failure::new(FailureKind::Vanished, "client", "a test", "planted".into()));
                continue;
            }
            for (index, test) in TESTS.iter().enumerate().filter(|(_, test)| tests.contains(test)) {
                let factor = |(_, patch): &(&str, Patch)| {
                    if let Patch::Scales(all) = patch { all[index] } else { 1.0 }
                };
                let speed = self.commits[commits[cell]].in_force.iter().map(factor).product::<f64>();
                let metrics = [("throughput".into(), speed * (boot + self.host.sample()).exp())].into();
                trial.samples.push(Sample {
                    workload: "iozone".into(),
                    test: (*test).into(),
                    metrics,
                    ..Sample::default()
                });
            }
        }
        Ok(trials)
    }

    /// The good end, its merge base with the bad one if that is another commit, and the line from there.
    fn range(&self, [good, bad]: [usize; 2]) -> (Vec<usize>, Graph) {
        if self.has_only_ends {
            return (vec![good, bad], Graph::line(2));
        }
        let (of_good, of_bad) = (self.ancestry(good), self.ancestry(bad));
        let length = of_bad.iter().position(|at| of_good.contains(at)).unwrap();
        let mut commits = Vec::from_iter(of_bad[..=length].iter().rev().copied());
        let is_forked = commits[0] != good;
        commits.splice(0..0, is_forked.then_some(good));
        let mut graph = Graph::line(commits.len());
        if is_forked {
            (graph.parents[1], graph.is_candidate[1], graph.first_in_range, graph.merge_bases) =
                (Vec::new(), false, 2, vec![1]);
        }
        (commits, graph)
    }

    fn header(&self, target: &Target) -> SearchHeader {
        let (plan, between) = (self.plan.clone(), Between::Kernels(Vec::new()));
        let question =
            Question { plan, between, side: None, target: target.clone(), config: None, prebuilt: false };
        let header = serde_json::json!({
            "format": 1, "question": question, "inputs": {}, "tag": "",
            "host": {
                "name": "", "kernel": "", "cpu": "", "cores": 1, "memory": 0, "qemu": "", "accel": "tcg",
                "accel_reason": "", "guest_cpu": "",
            },
            "invocation": { "started": "", "kmatrix": "", "arguments": [], "folder": "", "limits": { "rounds": "auto" } },
        });
        serde_json::from_value(header).unwrap()
    }
}

impl NightBackend for World {
    fn build(&mut self, revision: &Revision) -> Result<Result<(), String>> {
        let is_lost = self.lost_kernels.contains(&index_of(revision));
        Ok(if is_lost || self.has(index_of(revision), Patch::Unbuildable) {
            Err("planted".into())
        } else {
            Ok(())
        })
    }

    fn fallbacks(&mut self, tip: &Revision, judged: &Revision) -> Result<Vec<Revision>> {
        let earlier =
            self.ancestry(index_of(tip)).into_iter().skip(1).take_while(|at| *at != index_of(judged));
        Ok(earlier.take(4).map(|at| self.revision(at)).collect())
    }

    fn compare(&mut self, old: &Revision, new: &Revision, shares: u32) -> Result<NightRun> {
        let (pair, plan) = ([old, new].map(index_of), self.plan.clone());
        let mut history = self.runs.remove(&pair).unwrap_or_else(|| PastRounds::new(&plan));
        let limits = Limits::firm(Count::Auto, Some(Span(history.spent() + self.left / shares)));
        let ending = loop {
            let (round, owed) = match history.next(&plan, limits) {
                Next::Round(round, owed) => (round, owed),
                ending => break Ok(ending),
            };
            let tests = Vec::from_iter(owed.values().flatten().map(|(_, test)| test.as_str()));
            match self.boot(&pair, &tests) {
                Ok(trials) => {
                    trials.into_iter().for_each(|trial| history.add(&plan, Trial { round, ..trial }))
                }
                Err(error) => break Err(error),
            }
        };
        let readings = Outcome::of_trials(&plan, history.summary()).evidence;
        self.runs.insert(pair, history);
        if matches!(ending?, Next::OutOfTime(_)) && shares == 1 {
            self.left = Duration::ZERO;
        }
        Ok(NightRun {
            baseline: old.clone(),
            run: String::new(),
            host: String::new(),
            readings,
            troubles: Vec::new(),
        })
    }

    fn search(&mut self, ends: &[Revision; 2], symptom: &Evidence) -> Result<Search> {
        if self.refuses_searches {
            return Ok(Search::refused("planted".into(), Bisection::default()));
        }
        let key = (ends.each_ref().map(index_of), symptom.topic.clone());
        let (tests, metric) = match &symptom.topic {
            Topic::Metric { test, .. } => (vec![test.as_str()], None),
            Topic::Failure { .. } | Topic::Case { .. } => (TESTS.to_vec(), Some(MetricChoice::Failure)),
        };
        let target =
            Target { metric, title: None, case: None, seeks_gain: false, thresholds: self.plan.thresholds };
        let ((commits, graph), journal) = (self.range(key.0), self.journals.remove(&key).unwrap_or_default());
        let mut probes = Probes { world: self, commits: &commits, tests, journal, replayed: 0 };
        let findings = bisect::bisect(&mut probes, &graph, &target, Some(Side::Client));
        let journal = probes.journal;
        self.journals.insert(key, journal);
        let findings = findings
            .map_err(|halt| if let Halt::Error(error) = halt { error } else { panic!("{halt:?}") })?;
        let revision = |at: &usize| bisect::Candidate::new(at.to_string(), self.commits[*at].subject.into());
        let candidates = Candidates {
            kind: RevisionKind::Commit,
            graph,
            revisions: commits.iter().map(revision).collect(),
        };
        let conclusion = Conclusion::new(
            &findings,
            &candidates,
            &self.header(&target),
            &Replay::default(),
            &|_| None,
            &|_, _| None,
        );
        Ok(Search::of(&conclusion, !self.has_time(), Bisection::default()))
    }

    fn has_time(&self) -> bool {
        !self.left.is_zero()
    }

    fn find_again(&mut self, culprit: &Revision, tip: &Revision) -> Result<Option<Revision>> {
        let same =
            self.ancestry(index_of(tip)).into_iter().find(|at| self.commits[*at].subject == culprit.subject);
        Ok(same.map(|at| self.revision(at)))
    }

    fn is_behind(&mut self, tip: &Revision, pin: &Revision) -> Result<bool> {
        Ok(!self.has_only_ends && self.ancestry(index_of(pin)).contains(&index_of(tip)))
    }

    fn is_undone(&mut self, culprit: &Revision, tip: &Revision) -> Result<bool> {
        Ok(self.commits[index_of(tip)].in_force.iter().all(|(subject, _)| *subject != culprit.subject))
    }

    fn keep(&mut self, state: &State) -> Result<()> {
        // What is kept must survive the journal.
        self.kept = Some(serde_json::from_str(&serde_json::to_string(state).unwrap()).unwrap());
        Ok(())
    }
}

/// One bisection's view of the world, with the journal that lets it go on.
struct Probes<'a> {
    world: &'a mut World,
    /// By their numbers in the graph.
    commits: &'a [usize],
    tests: Vec<&'a str>,
    journal: Vec<Vec<Trial>>,
    replayed: usize,
}

impl bisect::SearchBackend for Probes<'_> {
    fn build(&mut self, setup: Setup) -> Result<Built, Halt> {
        let is_broken = setup.revisions().any(|node| self.world.has(self.commits[node], Patch::Unbuildable));
        Ok(if is_broken { Err(String::new()) } else { Ok(()) })
    }

    fn boot(&mut self, setups: &[Setup], _: &Scope) -> Result<Vec<Trial>, Halt> {
        if self.replayed == self.journal.len() {
            if !self.world.has_time() {
                return Err(Halt::Undecided("the budget is used".into()));
            }
            let commits = Vec::from_iter(setups.iter().map(|setup| self.commits[setup.client.unwrap()]));
            self.journal.push(self.world.boot(&commits, &self.tests)?);
        }
        self.replayed += 1;
        Ok(self.journal[self.replayed - 1].clone())
    }

    fn report(&mut self, _: SearchProgress) {}
}
