//! Narrows one range down to its culprit, and confirms that against its parents.

use super::endpoints::Gap;
use super::graph::Graph;
use super::probe::{Focus, Halt, News, Pairing, Prober, Unfit, differences};
use super::rules::{Ruling, typical};
use super::signal::Signal;
use crate::stats::posterior::{Belief, Model, Posterior};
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

/// A change that has been confirmed between two revisions.
#[derive(Debug)]
pub struct Found {
    pub focus: Focus,
    /// One, unless they could not be told apart.
    pub suspects: Vec<usize>,
    /// What it was confirmed against, with the fresh pairs.
    pub parents: Vec<(usize, Vec<Pairing>)>,
    /// The earliest usable revision that has it.
    pub tip: usize,
    pub confidence: f64,
}

/// What the searches of one side share.
#[derive(Debug, Default)]
pub struct Ledger {
    /// For each revision that was tried, why it is of no use.
    pub tried: BTreeMap<usize, Option<String>>,
    /// The baseline, the revision and the `d` of each pair, confirmations aside.
    pub pairs: Vec<(usize, usize, f64)>,
}

impl Ledger {
    pub fn is_usable(&self, revision: usize) -> bool {
        self.tried.get(&revision) == Some(&None)
    }

    fn unusable(&self) -> impl Iterator<Item = usize> {
        self.tried.iter().filter(|(_, why)| why.is_some()).map(|(revision, _)| *revision)
    }

    pub fn reject(&mut self, prober: &mut Prober, revision: usize, why: String) {
        prober.bench.tell(News::Skipping { revision, why: &why });
        self.tried.insert(revision, Some(why));
    }

    /// Builds it if it is new, and says whether it can be used.
    pub fn procure(&mut self, prober: &mut Prober, focus: Focus, revision: usize) -> Result<bool, Halt> {
        if let Some(why) = self.tried.get(&revision) {
            return Ok(why.is_none());
        }
        match prober.build(focus.setup(revision))? {
            Ok(()) => _ = self.tried.insert(revision, None),
            Err(why) => self.reject(prober, revision, why),
        }
        Ok(self.is_usable(revision))
    }
}

pub fn model(signal: &Signal, gap: &Gap) -> Model {
    match signal.metric() {
        Some(_) => Model::shift(signal.thresholds.floor, typical(&differences(&gap.pairings))),
        None => Model::failure(signal.seeks_gain),
    }
}

/// Whether a probe needs no baseline booted beside it.
pub fn goes_alone(signal: &Signal, gap: &Gap) -> bool {
    signal.metric().is_none() || signal.is_exact(&differences(&gap.pairings))
}

pub struct Range<'a, 'b> {
    prober: &'a mut Prober<'b>,
    ledger: &'a mut Ledger,
    graph: &'a Graph,
    signal: &'a Signal,
    focus: Focus,
    ends: [usize; 2],
    /// For each node that can be probed, a kernel that has just the same of the culprits found so far.
    baselines: Vec<Option<usize>>,
    goes_alone: bool,
    posterior: Posterior,
    /// By baseline and revision: the posterior's number for it, and how many pairs it has had.
    contrasts: BTreeMap<(usize, usize), (usize, usize)>,
}

impl<'a, 'b> Range<'a, 'b> {
    /// `None` if there is no candidate between the `ends`. `known` are the culprits found so far.
    pub fn new(
        prober: &'a mut Prober<'b>,
        ledger: &'a mut Ledger,
        graph: &'a Graph,
        signal: &'a Signal,
        (ends, gap): ([usize; 2], &Gap),
        known: &[usize],
    ) -> Option<Self> {
        let [below, within] = ends.map(|end| graph.ancestry(end));
        let is_candidate: Vec<bool> = graph
            .nodes()
            .map(|node| graph.is_candidate[node] && within[node] && !below[node] && !known.contains(&node))
            .collect();
        let descents: Vec<Vec<bool>> = known.iter().map(|culprit| graph.descent(*culprit)).collect();
        let baseline = |node: usize| {
            let is_alike = |other: &usize| descents.iter().all(|descent| descent[node] == descent[*other]);
            [ends[0], graph.good].into_iter().find(is_alike).filter(|_| is_candidate[node])
        };
        let baselines: Vec<Option<usize>> = graph.nodes().map(baseline).collect();
        let (focus, goes_alone, contrasts) = (gap.focus, goes_alone(signal, gap), BTreeMap::new());
        let posterior =
            is_candidate.contains(&true).then(|| Posterior::new(model(signal, gap), is_candidate))?;
        let mut range =
            Self { prober, ledger, graph, signal, focus, ends, baselines, goes_alone, posterior, contrasts };
        gap.pairings.iter().for_each(|pairing| range.learn(ends, pairing, false));
        Some(range)
    }

    fn observe(&mut self, [baseline, revision]: [usize; 2], seen: f64) {
        let (contrast, pairs) = self.contrasts.entry((baseline, revision)).or_insert_with(|| {
            let [below, within] = [baseline, revision].map(|node| self.graph.ancestry(node));
            (self.posterior.contrast(|node| within[node] && !below[node]), 0)
        });
        *pairs += 1;
        self.posterior.observe(*contrast, seen);
    }

    fn learn(&mut self, pair: [usize; 2], pairing: &Pairing, went_alone: bool) {
        if self.signal.metric().is_some() {
            return self.observe(pair, pairing.d);
        }
        // A failure is evidence about its own kernel, whatever was booted beside it.
        for (revision, trial) in pair.into_iter().zip(&pairing.trials).skip(went_alone.into()) {
            self.observe([self.graph.good, revision], f64::from(u8::from(self.signal.has_failed(trial))));
        }
    }

    /// `None` if one of the two has turned out not to work.
    fn measure(&mut self, pair: [usize; 2], alone: bool) -> Result<Option<Pairing>, Halt> {
        let setups = pair.map(|revision| self.focus.setup(revision));
        match if alone {
            self.prober.alone(self.signal, setups)
        } else {
            self.prober.pair(self.signal, setups)
        }? {
            Ok(pairing) => {
                self.learn(pair, &pairing, alone);
                Ok(Some(pairing))
            }
            Err(Unfit(which, why)) if self.ends.contains(&pair[which]) || pair[which] == self.graph.good => {
                Err(Halt::Broken(format!("an end of the range has stopped working: {why}")))
            }
            Err(Unfit(which, why)) => {
                self.ledger.reject(self.prober, pair[which], why);
                Ok(None)
            }
        }
    }

    /// Of `nodes`, the one whose result is least foreseeable, for what it costs.
    fn choose(&self, belief: &Belief, nodes: impl Iterator<Item = usize>) -> Option<(usize, f64)> {
        let shares = self.graph.shares(&belief.chances);
        let unusable: Vec<usize> = self.ledger.unusable().collect();
        // What does not build has neighbours that do not either.
        let reach = (belief.left as f64 / 32.0).max(8.0);
        let worth = |node: usize| {
            let pairs = self.contrasts.get(&(self.baselines[node]?, node)).map_or(0, |(_, pairs)| *pairs);
            let prospect = match self.ledger.tried.get(&node) {
                Some(None) if pairs < self.signal.patience(MAX_PAIRS) => BUILD_WORTH,
                Some(_) => return None,
                None => {
                    let risks =
                        unusable.iter().map(|other| 0.9 * (-(node.abs_diff(*other) as f64) / reach).exp());
                    risks.map(|risk| 1.0 - risk).product::<f64>().max(0.05)
                }
            };
            Some((node, shares[node].min(1.0 - shares[node]) * prospect))
        };
        nodes.filter_map(worth).max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// `None` once no probe can tell the leading suspects apart.
    fn next_probe(&self, belief: &Belief, is_cooling: bool) -> Option<usize> {
        if belief.confidence < SUSPECTED || is_cooling {
            let telling = self.choose(belief, self.graph.nodes()).filter(|(_, worth)| *worth > 0.0);
            if let Some((node, _)) = telling {
                return Some(node);
            }
        }
        let suspects = || belief.leaders.iter().copied().filter(|node| belief.chances[*node] > 0.0);
        let unusable =
            suspects().filter(|node| self.ledger.tried.get(node).is_some_and(Option::is_some)).count();
        let is_unmeasured = |node: &usize| !self.contrasts.keys().any(|(_, measured)| measured == node);
        let is_worth_splitting = suspects().count() > 1 && unusable < MAX_UNUSABLE;
        Some(self.choose(belief, suspects().filter(is_unmeasured).filter(|_| is_worth_splitting))?.0)
    }

    pub fn narrow(&mut self) -> Result<Found, Halt> {
        let (mut refuted, mut cooling, mut last) = (0, 0, None);
        while refuted < MAX_CONFIRMATIONS {
            let belief = self.posterior.belief();
            let probe =
                self.next_probe(&belief, cooling > 0).and_then(|probe| Some([self.baselines[probe]?, probe]));
            let Some([baseline, revision]) = probe else {
                match self.confirm(&belief)? {
                    (Ruling::Differs, found) => return Ok(found),
                    (Ruling::Same, _) => (refuted, cooling) = (refuted + 1, COOLING),
                    (Ruling::Open, _) => {}
                }
                continue;
            };
            if last.replace(revision) != Some(revision) {
                self.prober.bench.tell(News::Probing { revision, left: belief.left });
            }
            if self.ledger.procure(self.prober, self.focus, revision)?
                && let Some(pairing) = self.measure([baseline, revision], self.goes_alone)?
            {
                self.ledger.pairs.push((baseline, revision, pairing.d));
                cooling = cooling.saturating_sub(1);
            }
        }
        Err(Halt::Undecided(format!(
            "{MAX_CONFIRMATIONS} times a suspect did not differ from its parent; the change may be spread over many small steps, or lie outside a path limit"
        )))
    }

    /// The suspects, the earliest usable revision that has them, and what to compare that with.
    fn bracket(&mut self, belief: &Belief) -> Result<(Vec<usize>, usize, Vec<usize>), Halt> {
        let suspects: Vec<usize> =
            belief.leaders.iter().copied().filter(|node| belief.chances[*node] > 0.0).collect();
        if let [only] = suspects[..] {
            let mut is_whole = true;
            for revision in self.graph.parents[only].iter().chain([&only]) {
                is_whole &= self.ledger.procure(self.prober, self.focus, *revision)?;
            }
            if is_whole && !self.graph.parents[only].is_empty() {
                return Ok((suspects, only, self.graph.parents[only].clone()));
            }
        }
        let usable = || self.ledger.tried.keys().copied().filter(|node| self.ledger.is_usable(*node));
        let held = |node: usize| {
            let ancestry = self.graph.ancestry(node);
            suspects.iter().filter(|suspect| ancestry[**suspect]).count()
        };
        let tip = usable().find(|node| held(*node) == suspects.len()).unwrap_or(self.ends[1]);
        let within = self.graph.ancestry(tip);
        let base = usable().rfind(|node| within[*node] && held(*node) == 0).unwrap_or(self.ends[0]);
        // With no parent to compare with, what a path limit left out is not cleared either.
        let in_range = belief.leaders.iter().copied().filter(|node| *node >= self.graph.first_in_range);
        Ok((in_range.collect(), tip, vec![base]))
    }

    /// On fresh pairs only, since the earlier ones are what raised the suspicion. `Open` means that a kernel dropped out.
    fn confirm(&mut self, belief: &Belief) -> Result<(Ruling, Found), Halt> {
        let (suspects, tip, parents) = self.bracket(belief)?;
        let mut found = Found { focus: self.focus, suspects, parents: Vec::new(), tip, confidence: 0.0 };
        for parent in parents {
            self.prober.bench.tell(News::Confirming { revision: tip, against: parent });
            let (mut ruling, mut pairings) = (Ruling::Open, Vec::new());
            while ruling == Ruling::Open && pairings.len() < self.signal.patience(MAX_PAIRS) {
                let Some(pairing) = self.measure([parent, tip], false)? else {
                    return Ok((Ruling::Open, found));
                };
                pairings.push(pairing);
                ruling = self.signal.confirmation(&differences(&pairings));
            }
            if ruling != Ruling::Differs {
                return Ok((Ruling::Same, found));
            }
            found.parents.push((parent, pairings));
        }
        let chances = self.posterior.belief().chances;
        found.confidence = found.suspects.iter().map(|suspect| chances[*suspect]).sum();
        Ok((if found.confidence >= SURE { Ruling::Differs } else { Ruling::Same }, found))
    }

    /// The likeliest candidates, for a search that ends undecided.
    pub fn likeliest(&self, most: usize) -> Vec<(usize, f64)> {
        let mut chances: Vec<(usize, f64)> =
            self.posterior.belief().chances.into_iter().enumerate().collect();
        chances.sort_by(|a, b| b.1.total_cmp(&a.1));
        chances.into_iter().take(most).filter(|(_, chance)| *chance >= 0.01).collect()
    }
}
