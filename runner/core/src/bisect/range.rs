//! Narrows one range down to its culprit, and confirms that against its parents.

use super::backend::{Focus, Halt, SearchProgress};
use super::endpoints::Gap;
use super::graph::Graph;
use super::probe_log::ProbeLog;
use super::prober::{Pairing, Prober, Unusable, differences};
use super::rules::Ruling;
use super::signal::Signal;
use crate::stats::posterior::{Belief, EffectModel, Posterior};
use std::collections::BTreeMap;

/// A confirmation tells the posterior as much as any probe would, so it begins a little before the end.
const SUSPECTED: f64 = 0.85;
const SURE: f64 = 0.95;
/// A kernel that is built already is measured again unless a new one would tell this many times more.
const BUILD_WORTH: f64 = 1.0 / 0.3;
const MAX_PAIRS: usize = 60;
const MAX_CONFIRMATIONS: usize = 4;
/// Pairs between a failed confirmation and the next.
const COOLING: usize = 4;
/// After this many of the last suspects have proved unusable, the rest are not tried.
const MAX_UNUSABLE: usize = 20;

/// As a share of the gap.
const UNPAIRED_SPREAD: f64 = 0.25;

/// Two revisions that have been shown to differ.
pub struct Range {
    pub ends: [usize; 2],
    pub gap: Gap,
}

/// A change that has been confirmed between two revisions.
#[derive(Debug)]
pub struct Found {
    pub focus: Focus,
    /// One, unless they could not be told apart.
    pub suspects: Vec<usize>,
    /// What it was confirmed against. There is at least one.
    pub parents: Vec<Parent>,
    /// The earliest usable revision that has it.
    pub tip: usize,
    pub confidence: f64,
}

#[derive(Debug)]
pub struct Parent {
    pub revision: usize,
    /// The fresh pairs of it and the tip.
    pub pairings: Vec<Pairing>,
    /// For a small change: the pairs of second builds of both, or why there are none.
    pub second_builds: Option<Result<Vec<Pairing>, String>>,
}

/// The suspects, the earliest usable revision that has them, and what to compare that with.
struct Bracket {
    suspects: Vec<usize>,
    tip: usize,
    parents: Vec<usize>,
}

enum Confirmation {
    Confirmed(Found),
    Refuted,
    /// One of the kernels turned out not to work.
    Dropped,
}

/// A baseline and a revision that have been paired.
struct Contrast {
    /// The posterior's number for it.
    number: usize,
    pairs: usize,
}

pub fn model(signal: &Signal, gap: &Gap) -> EffectModel {
    match signal.metric() {
        Some(_) => EffectModel::shift(signal.thresholds.floor, gap.size()),
        None => EffectModel::failure(signal.seeks_gain),
    }
}

/// Whether a probe needs no baseline booted beside it.
pub fn goes_alone(signal: &Signal, gap: &Gap) -> bool {
    signal.is_failure() || signal.is_exact(&differences(&gap.pairings)) || repeats_unpaired(signal, gap)
}

/// On the simulated clock: whether the gap is much the same between boots of different rounds as within each round.
pub fn repeats_unpaired(signal: &Signal, gap: &Gap) -> bool {
    let crossed = |two: &[Pairing]| signal.d(&[two[0].trials[0].clone(), two[1].trials[1].clone()]);
    let all = || gap.pairings.windows(2).filter_map(crossed).chain(differences(&gap.pairings));
    signal.is_precise() && all().all(|d| (d - gap.size()).abs() <= UNPAIRED_SPREAD * gap.size())
}

fn suspects(belief: &Belief) -> impl Iterator<Item = usize> {
    belief.leaders.iter().copied().filter(|node| belief.chances[*node] > 0.0)
}

fn open_contrast(posterior: &mut Posterior, graph: &Graph, pair: [usize; 2]) -> usize {
    let [below, within] = pair.map(|node| graph.ancestry(node));
    posterior.contrast(|node| within[node] && !below[node])
}

pub struct RangeSearch<'a, 'b> {
    prober: &'a mut Prober<'b>,
    log: &'a mut ProbeLog,
    graph: &'a Graph,
    signal: &'a Signal,
    focus: Focus,
    ends: [usize; 2],
    /// For each node that can be probed, a kernel that has just the same of the culprits found so far.
    baselines: Vec<Option<usize>>,
    goes_alone: bool,
    posterior: Posterior,
    /// By baseline and revision.
    contrasts: BTreeMap<[usize; 2], Contrast>,
}

impl<'a, 'b> RangeSearch<'a, 'b> {
    /// `None` if there is no candidate in the range. `culprits` are those found so far.
    pub fn new(
        prober: &'a mut Prober<'b>,
        log: &'a mut ProbeLog,
        graph: &'a Graph,
        signal: &'a Signal,
        Range { ends, gap }: &Range,
        culprits: &[usize],
    ) -> Option<Self> {
        let [below, within] = ends.map(|end| graph.ancestry(end));
        let is_candidate: Vec<bool> = graph
            .nodes()
            .map(|node| graph.is_candidate[node] && within[node] && !below[node] && !culprits.contains(&node))
            .collect();
        if !is_candidate.contains(&true) {
            return None;
        }
        let descents: Vec<Vec<bool>> = culprits.iter().map(|culprit| graph.descent(*culprit)).collect();
        let baseline = |node: usize| {
            let is_alike = |other: &usize| descents.iter().all(|descent| descent[node] == descent[*other]);
            [ends[0], graph.good].into_iter().find(is_alike).filter(|_| is_candidate[node])
        };
        let mut search = Self {
            prober,
            log,
            graph,
            signal,
            focus: gap.focus,
            ends: *ends,
            baselines: graph.nodes().map(baseline).collect(),
            goes_alone: goes_alone(signal, gap),
            posterior: Posterior::new(model(signal, gap), is_candidate),
            contrasts: BTreeMap::new(),
        };
        for pairing in &gap.pairings {
            search.learn(*ends, pairing, false);
        }
        Some(search)
    }

    pub fn narrow(&mut self) -> Result<Found, Halt> {
        let (mut refuted, mut cooling, mut last_reported) = (0, 0, None);
        while refuted < MAX_CONFIRMATIONS {
            let belief = self.posterior.belief();
            let probe = self.next_probe(&belief, cooling > 0);
            let Some(pair @ [_, revision]) = probe.and_then(|probe| Some([self.baselines[probe]?, probe]))
            else {
                match self.confirm(&belief)? {
                    Confirmation::Confirmed(found) => return Ok(found),
                    Confirmation::Refuted => (refuted, cooling) = (refuted + 1, COOLING),
                    Confirmation::Dropped => {}
                }
                continue;
            };
            if last_reported.replace(revision) != Some(revision) {
                self.prober.report(SearchProgress::Probing { revision, left: belief.left });
            }
            if self.log.build(self.prober, self.focus, revision)?
                && let Some(pairing) = self.measure(pair, self.goes_alone)?
            {
                self.log.add(pair, &[pairing]);
                cooling = cooling.saturating_sub(1);
            }
        }
        Err(Halt::Undecided(format!(
            "{MAX_CONFIRMATIONS} times a suspect did not differ from its parent; the change may be spread over many small steps, come from how the code is laid out, or lie outside a path limit"
        )))
    }

    /// The likeliest candidates, for a search that ends undecided.
    pub fn likeliest(&self, most: usize) -> Vec<(usize, f64)> {
        let mut chances: Vec<(usize, f64)> =
            self.posterior.belief().chances.into_iter().enumerate().collect();
        chances.sort_by(|a, b| b.1.total_cmp(&a.1));
        chances.into_iter().take(most).filter(|(_, chance)| *chance >= 0.01).collect()
    }

    fn observe(&mut self, pair: [usize; 2], seen: f64) {
        let new = || Contrast { number: open_contrast(&mut self.posterior, self.graph, pair), pairs: 0 };
        let contrast = self.contrasts.entry(pair).or_insert_with(new);
        contrast.pairs += 1;
        self.posterior.observe(contrast.number, seen);
    }

    fn learn(&mut self, pair: [usize; 2], pairing: &Pairing, went_alone: bool) {
        if !self.signal.is_failure() {
            return self.observe(pair, pairing.d);
        }
        // A failure is evidence about its own kernel, whatever was booted beside it.
        for (revision, trial) in pair.into_iter().zip(&pairing.trials).skip(went_alone.into()) {
            self.observe([self.graph.good, revision], self.signal.failures_in(trial));
        }
    }

    /// `None` if one of the two has turned out not to work.
    fn measure(&mut self, pair: [usize; 2], alone: bool) -> Result<Option<Pairing>, Halt> {
        let (signal, setups) = (self.signal, self.focus.setups(pair));
        let measured =
            if alone { self.prober.alone(signal, setups) } else { self.prober.pair(signal, setups) };
        match measured? {
            Ok(pairing) => {
                self.learn(pair, &pairing, alone);
                Ok(Some(pairing))
            }
            Err(Unusable { which, why }) => {
                let revision = pair[which];
                if self.ends.contains(&revision) || revision == self.graph.good {
                    return Err(Halt::Broken(format!("an end of the range has stopped working: {why}")));
                }
                self.log.reject(self.prober, revision, why);
                Ok(None)
            }
        }
    }

    /// Of `nodes`, the one whose result is least foreseeable for what it costs, with that worth.
    fn choose(&self, belief: &Belief, nodes: impl Iterator<Item = usize>) -> Option<(usize, f64)> {
        let shares = self.graph.shares(&belief.chances);
        let unusable: Vec<usize> = self.log.unusable().map(|(revision, _)| revision).collect();
        // What does not build has neighbours that do not either.
        let reach = (belief.left as f64 / 32.0).max(8.0);
        let chance_to_work = |node: usize| {
            let risks = unusable.iter().map(|other| 0.9 * (-(node.abs_diff(*other) as f64) / reach).exp());
            risks.map(|risk| 1.0 - risk).product::<f64>().max(0.05)
        };
        let worth = |node: usize| {
            let pairs = self.contrasts.get(&[self.baselines[node]?, node]).map_or(0, |known| known.pairs);
            let prospect = match self.log.is_usable(node) {
                Some(true) if pairs < self.signal.pair_limit(MAX_PAIRS) => BUILD_WORTH,
                Some(_) => return None,
                None => chance_to_work(node),
            };
            Some((node, shares[node].min(1.0 - shares[node]) * prospect))
        };
        nodes.filter_map(worth).max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// `None` once no probe can tell the leading suspects apart.
    fn next_probe(&self, belief: &Belief, is_cooling: bool) -> Option<usize> {
        if (belief.confidence < SUSPECTED || is_cooling)
            && let Some((node, worth)) = self.choose(belief, self.graph.nodes())
            && worth > 0.0
        {
            return Some(node);
        }
        let unusable = suspects(belief).filter(|node| self.log.is_usable(*node) == Some(false)).count();
        if suspects(belief).count() <= 1 || unusable >= MAX_UNUSABLE {
            return None;
        }
        let is_unmeasured = |node: &usize| !self.contrasts.keys().any(|[_, measured]| measured == node);
        self.choose(belief, suspects(belief).filter(is_unmeasured)).map(|(node, _)| node)
    }

    fn bracket(&mut self, belief: &Belief) -> Result<Bracket, Halt> {
        let suspects: Vec<usize> = suspects(belief).collect();
        if let [only] = suspects[..] {
            let parents = self.graph.parents[only].clone();
            let mut are_all_usable = true;
            for revision in parents.iter().chain([&only]) {
                are_all_usable &= self.log.build(self.prober, self.focus, *revision)?;
            }
            if are_all_usable && !parents.is_empty() {
                return Ok(Bracket { suspects, tip: only, parents });
            }
        }
        let suspects_in = |node: usize| {
            let ancestry = self.graph.ancestry(node);
            suspects.iter().filter(|suspect| ancestry[**suspect]).count()
        };
        let tip = self.log.usable().find(|node| suspects_in(*node) == suspects.len()).unwrap_or(self.ends[1]);
        let within = self.graph.ancestry(tip);
        let base = self.log.usable().rfind(|node| within[*node] && suspects_in(*node) == 0);
        // With no parent to compare with, what a path limit left out is not cleared either.
        let in_range = belief.leaders.iter().copied().filter(|node| *node >= self.graph.first_in_range);
        Ok(Bracket { suspects: in_range.collect(), tip, parents: vec![base.unwrap_or(self.ends[0])] })
    }

    /// On fresh pairs only, since the earlier ones are what raised the suspicion.
    fn confirm(&mut self, belief: &Belief) -> Result<Confirmation, Halt> {
        let Bracket { suspects, tip, parents: to_compare } = self.bracket(belief)?;
        let mut parents = Vec::new();
        for revision in to_compare {
            self.prober.report(SearchProgress::Confirming { revision: tip, against: revision });
            let (mut ruling, mut pairings) = (Ruling::Open, Vec::new());
            while ruling == Ruling::Open && pairings.len() < self.signal.pair_limit(MAX_PAIRS) {
                let Some(pairing) = self.measure([revision, tip], false)? else {
                    return Ok(Confirmation::Dropped);
                };
                pairings.push(pairing);
                ruling = self.signal.confirmation(&differences(&pairings));
            }
            if ruling != Ruling::Differs {
                return Ok(Confirmation::Refuted);
            }
            parents.push(Parent { revision, pairings, second_builds: None });
        }
        for parent in &mut parents {
            if self.signal.may_be_layout(&differences(&parent.pairings)) {
                parent.second_builds = self.confirm_on_second_builds([parent.revision, tip])?;
                if parent.second_builds.is_none() {
                    return Ok(Confirmation::Refuted);
                }
            }
        }
        let chances = self.posterior.belief().chances;
        let confidence = suspects.iter().map(|suspect| chances[*suspect]).sum();
        let found = Found { focus: self.focus, suspects, parents, tip, confidence };
        Ok(if confidence >= SURE { Confirmation::Confirmed(found) } else { Confirmation::Refuted })
    }

    /// `None` if the second builds do not differ. The inner error is why they could not be compared.
    fn confirm_on_second_builds(
        &mut self,
        pair: [usize; 2],
    ) -> Result<Option<Result<Vec<Pairing>, String>>, Halt> {
        let setups = match self.prober.build_again(self.focus, pair)? {
            Ok(setups) => setups,
            Err(why) => return Ok(Some(Err(why))),
        };
        self.prober.report(SearchProgress::ConfirmingAgain);
        // Their bias is their own, so the posterior must not pool them with the first builds.
        let contrast = open_contrast(&mut self.posterior, self.graph, pair);
        let (mut ruling, mut pairings) = (Ruling::Open, Vec::new());
        while ruling == Ruling::Open && pairings.len() < MAX_PAIRS {
            let pairing = match self.prober.pair(self.signal, setups)? {
                Ok(pairing) => pairing,
                Err(Unusable { why, .. }) => return Ok(Some(Err(why))),
            };
            self.posterior.observe(contrast, pairing.d);
            pairings.push(pairing);
            ruling = self.signal.confirmation(&differences(&pairings));
        }
        Ok((ruling == Ruling::Differs).then_some(Ok(pairings)))
    }
}
