//! Answers for `git bisect`, one commit at a time. Git takes no answer back, so each needs long odds.

use super::endpoints::{self, Gap, Opening};
use super::graph::Graph;
use super::probe::{Bench, Halt, News, Prober, Side, Unfit, differences};
use super::range::{goes_alone, model};
use super::rules::typical;
use super::signal::{Aim, Signal};
use crate::stats::posterior::{Evidence, Model, Sizes};
use crate::record::Trial;
use crate::text::counted;

const ODDS: f64 = 200.0;
const LEAST_PAIRS: usize = 4;
const MAX_PAIRS: usize = 40;

#[derive(Debug, PartialEq)]
pub enum Answer {
    /// With the `d` of each pair against the good end.
    Good(Vec<f64>),
    Bad(Vec<f64>),
    Skip(String),
}

pub struct Stepper<'a> {
    prober: Prober<'a>,
    signal: Signal,
    gap: Gap,
    good: usize,
    model: Model,
    sizes: Sizes,
}

impl<'a> Stepper<'a> {
    /// Checks the endpoints. The inner error is what was ruled out, where they do not differ.
    pub fn new(
        bench: &'a mut dyn Bench,
        graph: &Graph,
        aim: &Aim,
        side: Option<Side>,
    ) -> Result<Result<Self, String>, Halt> {
        let mut prober = Prober::new(bench);
        let (signal, whole, gaps) = match endpoints::open(&mut prober, graph, aim, side)? {
            Opening::Differ(signal, whole, gaps) => (*signal, whole, gaps),
            Opening::Same(ruled_out) => return Ok(Err(ruled_out)),
        };
        // Git finds one commit, so of two sides at fault the worse is searched.
        let size = |gap: &Gap| typical(&differences(&gap.pairings));
        let gap = gaps.into_iter().max_by(|a, b| size(a).total_cmp(&size(b))).unwrap_or(whole);
        prober.bench.tell(News::Searching(gap.focus.side));
        let model = model(&signal, &gap).about(size(&gap));
        let mut stepper = Self { prober, signal, gap, good: graph.good, model, sizes: Sizes::default() };
        let [mut of_good, mut of_bad] = [Evidence::default(), Evidence::default()];
        for pairing in &stepper.gap.pairings {
            stepper.add(&mut of_bad, pairing.d, &pairing.trials[1]);
            if stepper.signal.metric().is_none() {
                stepper.add(&mut of_good, 0.0, &pairing.trials[0]);
            }
        }
        stepper.sizes.learn(&of_good, Some(false));
        stepper.sizes.learn(&of_bad, Some(true));
        Ok(Ok(stepper))
    }

    fn add(&self, evidence: &mut Evidence, d: f64, trial: &Trial) {
        let has_failed = f64::from(u8::from(self.signal.has_failed(trial)));
        evidence.add(&self.model, if self.signal.metric().is_some() { d } else { has_failed });
    }

    pub fn describe(&self, d: &[f64]) -> String {
        let count = counted(d.len(), "pair");
        match self.signal.metric() {
            Some(_) => {
                format!(
                    "{} about {:+.0} % over {count}",
                    self.signal,
                    self.signal.as_change(typical(d)) * 100.0
                )
            }
            None => format!(
                "it differed in {} in {} of {count}",
                self.signal,
                d.iter().filter(|d| **d > 0.0).count()
            ),
        }
    }

    /// What it learns about the effect and the noise is kept for the next commit.
    pub fn judge(&mut self, revision: usize) -> Result<Answer, Halt> {
        // Git bounds the search, and each answer is bounded here.
        self.prober.boots = 0;
        self.prober.builds.clear();
        let setups = [self.good, revision].map(|revision| self.gap.focus.setup(revision));
        if let Err(why) = self.prober.build(setups[1])? {
            return Ok(Answer::Skip(why));
        }
        let alone = goes_alone(&self.signal, &self.gap);
        let (mut evidence, mut d, mut odds) = (Evidence::default(), Vec::new(), 1.0);
        let is_settled = |odds: f64, pairs: usize| {
            !(1.0 / ODDS..ODDS).contains(&odds) && pairs >= if alone { 1 } else { LEAST_PAIRS }
        };
        while !is_settled(odds, d.len()) && d.len() < self.signal.patience(MAX_PAIRS) {
            let measured = if alone {
                self.prober.alone(&self.signal, setups)
            } else {
                self.prober.pair(&self.signal, setups)
            };
            let pairing = match measured? {
                Ok(pairing) => pairing,
                Err(Unfit(0, why)) => {
                    return Err(Halt::Broken(format!("the good end has stopped working: {why}")));
                }
                Err(Unfit(_, why)) => return Ok(Answer::Skip(why)),
            };
            self.add(&mut evidence, pairing.d, &pairing.trials[1]);
            d.push(pairing.d);
            odds = self.sizes.odds(&evidence);
        }
        self.sizes.learn(&evidence, None);
        Ok(match is_settled(odds, d.len()) {
            true if odds > 1.0 => Answer::Bad(d),
            true => Answer::Good(d),
            false => Answer::Skip(format!("it is undecided after {} pairs", d.len())),
        })
    }
}
