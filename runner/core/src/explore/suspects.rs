//! From all that the groups have met to the workloads that a run confirms.

use crate::matrix::Plan;
use crate::record::exploring::{Exploring, ExploringEntry, ExploringResult, KeptPrograms};
use crate::workload::program::CostKind;
use crate::workload::suspect::{Divergence, Suspect, ratio};
use std::collections::{BTreeMap, BTreeSet};

/// Each is a sample in every further boot.
const MOST_SUSPECTS: usize = 24;
const MOST_GAINS: usize = 8;
const MOST_KEPT: usize = 300;

impl Suspect {
    /// Such as `stat-getattr`. It is the same for one cause on another day, since a finding's id is made from it.
    fn name(&self) -> String {
        let what = match &self.divergence {
            Divergence::Data => "data".to_owned(),
            Divergence::Ends(_) => "kernel".to_owned(),
            Divergence::Fails(errno) => errno.clone(),
            Divergence::Costs(CostKind::Calls, operations) if !operations.is_empty() => {
                Vec::from_iter(operations.iter().cloned()).join("-")
            }
            Divergence::Costs(kind, _) => serde_json::json!(kind).as_str().unwrap_or_default().to_owned(),
        };
        format!("{}-{what}", self.verb.0).to_lowercase().replace('_', "-")
    }

    fn has_one_cause_with(&self, other: &Self) -> bool {
        // What a new process pays for, it pays for with any call.
        let both_need_a_child = [self, other].iter().all(|it| it.program.listing().has_child());
        let is_alike = (self.verb.1 == other.verb.1 || both_need_a_child)
            && self.side == other.side
            && self.divergence.is_like(&other.divergence);
        // One program may be reached from both sides, or by way of two operations. The rounds judge it just once.
        self.is_gain == other.is_gain && (is_alike || self.program == other.program)
    }
}

/// One for each cause, the gravest first.
fn causes(entries: &[ExploringEntry]) -> Vec<&Suspect> {
    let mut all = Vec::from_iter(entries.iter().flat_map(|entry| &entry.suspect));
    let gravity =
        |it: &Suspect| if let Divergence::Costs(kind, _) = it.divergence { Some(kind) } else { None };
    all.sort_by(|a, b| gravity(a).cmp(&gravity(b)).then(ratio(b.figures).total_cmp(&ratio(a.figures))));
    let mut kept: Vec<&Suspect> = Vec::new();
    for suspect in all {
        kept.extend(kept.iter().all(|it| !it.has_one_cause_with(suspect)).then_some(suspect));
    }
    kept
}

/// Adds the suspects to the plan. `functions` has the new kernel's, each with its subsystem. The searches ran in so many
/// `turns`, one after another.
pub fn conclude(
    plan: &mut Plan,
    asked: &Exploring,
    entries: &[ExploringEntry],
    functions: &BTreeMap<String, String>,
    turns: u32,
) -> ExploringResult {
    let (gains, mut losses): (Vec<&Suspect>, Vec<&Suspect>) =
        causes(entries).into_iter().partition(|it| it.is_gain);
    losses.retain(|new| asked.kept.suspects.values().all(|kept| !kept.has_one_cause_with(new)));
    let taken =
        BTreeSet::from_iter(plan.cells.iter().flat_map(|it| &it.settings.workloads).map(|it| &it.name));
    let mut suspects = asked.kept.suspects.clone();
    suspects.retain(|name, _| !taken.contains(name));
    for suspect in losses.iter().take(MOST_SUSPECTS) {
        let name = suspect.name();
        let mut names = std::iter::once(name.clone()).chain((2..).map(|number| format!("{name}-{number}")));
        let free = names.find(|it| !suspects.contains_key(it) && !taken.contains(it));
        suspects.insert(free.unwrap_or_default(), (*suspect).clone());
    }
    add(plan, suspects);
    let totals = BTreeMap::from_iter(entries.iter().map(|entry| (entry.search, entry)));
    let ran = BTreeSet::from_iter(entries.iter().flat_map(|entry| &entry.reached).flat_map(|(_, new)| new));
    let mut reached: BTreeMap<String, [usize; 2]> = BTreeMap::new();
    for (name, subsystem) in functions.iter().filter(|(_, it)| crate::profile::subsystems::is_of_nfs(it)) {
        let [some, all] = reached.entry(subsystem.clone()).or_default();
        (*some, *all) = (*some + usize::from(ran.contains(name)), *all + 1);
    }
    let unseen = asked.changed.iter().filter(|name| !ran.contains(name)).cloned();
    let (not_reached, unnamed) = unseen.partition(|name| functions.contains_key(name));
    ExploringResult {
        programs: totals.values().map(|it| it.programs).sum(),
        runs: totals.values().map(|it| it.runs).sum(),
        seconds: totals.values().map(|it| it.seconds).fold(0.0, f64::max) * f64::from(turns),
        left_out: losses.len().saturating_sub(MOST_SUSPECTS),
        gains: gains.into_iter().take(MOST_GAINS).cloned().collect(),
        reached,
        not_reached,
        unnamed,
    }
}

/// They come after the matrix's own workloads, and last come those that may end a guest.
fn add(plan: &mut Plan, mut suspects: BTreeMap<String, Suspect>) {
    for suspect in suspects.values_mut().filter(|_| !plan.is_simulated()) {
        // A host with a real clock may count no instructions.
        suspect.program.figure =
            suspect.program.figure.map(|it| if it > CostKind::Bytes { CostKind::Time } else { it });
    }
    let mut in_order = Vec::from_iter(&suspects);
    in_order.sort_by_key(|(_, suspect)| matches!(suspect.divergence, Divergence::Ends(_)));
    for settings in plan.cells.iter_mut().map(|cell| &mut cell.settings) {
        let (shape, workloads) =
            (settings.shape(), in_order.iter().map(|(name, it)| it.program.clone().into_workload(name)));
        settings.workloads.extend(workloads.filter(|it| it.kind.check(shape).is_ok()));
    }
    if !plan.judge.is_empty() {
        plan.judge.extend(suspects.keys().cloned());
    }
    plan.suspects = suspects;
}

impl KeptPrograms {
    /// Takes in a run's programs that reached something new, and its suspects that proved to be `worse`.
    pub fn learn<'a>(
        &mut self,
        entries: &[ExploringEntry],
        worse: impl Iterator<Item = (&'a String, &'a Suspect)>,
    ) {
        for (program, _) in entries.iter().flat_map(|entry| &entry.reached) {
            self.corpus.retain(|kept| kept != program);
            self.corpus.push(program.clone());
        }
        self.corpus.drain(..self.corpus.len().saturating_sub(MOST_KEPT));
        self.suspects.extend(worse.map(|(name, suspect)| (name.clone(), suspect.clone())));
    }
}
