//! Answers for `git bisect`, one commit at a time. Git takes no answer back, so each needs long odds.

use super::backend::{Halt, SearchBackend, SearchProgress};
use super::endpoints::{self, EndsDifference, Gap, RuledOut};
use super::graph::Graph;
use super::prober::{Prober, Unusable};
use super::range::{goes_alone, model};
use super::rules::typical;
use super::signal::Signal;
use crate::record::Trial;
use crate::record::bisection::{Side, Target};
use crate::stats::posterior::{EffectBelief, EffectModel, Observations};
use crate::text::counted;

const ODDS: f64 = 200.0;
const LEAST_PAIRS: usize = 4;
const MAX_PAIRS: usize = 40;

/// Each with its reason, in words.
#[derive(Debug, PartialEq)]
pub enum StepAnswer {
    Good(String),
    Bad(String),
    Skip(String),
}

pub struct Stepper<'a> {
    prober: Prober<'a>,
    signal: Signal,
    gap: Gap,
    good: usize,
    model: EffectModel,
    sizes: EffectBelief,
}

impl<'a> Stepper<'a> {
    /// Checks the endpoints. If they do not differ, it halts undecided with what was ruled out.
    pub fn new(
        backend: &'a mut dyn SearchBackend,
        graph: &Graph,
        target: &Target,
        side: Option<Side>,
    ) -> Result<Self, Halt> {
        let mut prober = Prober::new(backend);
        let EndsDifference { signal, whole, sides } = endpoints::check(&mut prober, graph, target, side)?
            .map_err(|RuledOut(what)| Halt::Undecided(what))?;
        // Git finds one commit, so of two sides at fault the worse is searched.
        let gap = sides.into_iter().max_by(|a, b| a.size().total_cmp(&b.size())).unwrap_or(whole);
        prober.report(SearchProgress::Searching(gap.focus.side));
        let model = model(&signal, &gap).about(gap.size());
        let mut stepper =
            Self { prober, signal, gap, good: graph.good, model, sizes: EffectBelief::default() };
        stepper.learn_from_the_ends();
        Ok(stepper)
    }

    /// What it learns about the effect and the noise is kept for the next commit.
    pub fn judge(&mut self, revision: usize) -> Result<StepAnswer, Halt> {
        // Git bounds the search, and each answer is bounded here.
        self.prober.reset_limits();
        let setups = self.gap.focus.setups([self.good, revision]);
        if let Err(why) = self.prober.build(setups[1])? {
            return Ok(StepAnswer::Skip(why));
        }
        let alone = goes_alone(&self.signal, &self.gap);
        let least_pairs = if alone { 1 } else { LEAST_PAIRS };
        let is_settled =
            |odds: f64, pairs: usize| !(1.0 / ODDS..ODDS).contains(&odds) && pairs >= least_pairs;
        let (mut evidence, mut d, mut odds) = (Observations::default(), Vec::new(), 1.0);
        while !is_settled(odds, d.len()) && d.len() < self.signal.pair_limit(MAX_PAIRS) {
            let measured = match alone {
                true => self.prober.alone(&self.signal, setups),
                false => self.prober.pair(&self.signal, setups),
            };
            let pairing = match measured? {
                Ok(pairing) => pairing,
                Err(Unusable { which: 0, why }) => {
                    return Err(Halt::Broken(format!("the good end has stopped working: {why}")));
                }
                Err(Unusable { why, .. }) => return Ok(StepAnswer::Skip(why)),
            };
            self.add(&mut evidence, pairing.d, &pairing.trials[1]);
            d.push(pairing.d);
            odds = self.sizes.odds(&evidence);
        }
        self.sizes.learn(&evidence, None);
        Ok(match is_settled(odds, d.len()) {
            true if odds > 1.0 => StepAnswer::Bad(self.describe(&d)),
            true => StepAnswer::Good(self.describe(&d)),
            false => StepAnswer::Skip(format!("it is undecided after {} pairs", d.len())),
        })
    }

    fn learn_from_the_ends(&mut self) {
        let (mut of_good, mut of_bad) = (Observations::default(), Observations::default());
        for pairing in &self.gap.pairings {
            self.add(&mut of_bad, pairing.d, &pairing.trials[1]);
            if self.signal.is_failure() {
                self.add(&mut of_good, 0.0, &pairing.trials[0]);
            }
        }
        self.sizes.learn(&of_good, Some(false));
        self.sizes.learn(&of_bad, Some(true));
    }

    fn add(&self, evidence: &mut Observations, d: f64, trial: &Trial) {
        evidence.add(&self.model, if self.signal.is_failure() { self.signal.failures_in(trial) } else { d });
    }

    /// `d` is that of each pair against the good end.
    fn describe(&self, d: &[f64]) -> String {
        let (signal, pairs) = (&self.signal, counted(d.len(), "pair"));
        if signal.is_failure() {
            format!("it differed in {signal} in {} of {pairs}", d.iter().filter(|d| **d > 0.0).count())
        } else {
            format!("{signal} about {:+.0} % over {pairs}", signal.as_change(typical(d)) * 100.0)
        }
    }
}
