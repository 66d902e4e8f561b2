//! Before any search: whether the endpoints differ, and in what.

use super::backend::{Focus, Halt, SearchProgress, Setup};
use super::graph::Graph;
use super::prober::{MAX_END_PAIRS, Pairing, Prober, typical_difference};
use super::rules::{Ruling, typical};
use super::sides;
use super::signal::{Followed, Signal, first_rejection, scope_of, signatures};
use crate::error::Error;
use crate::record::Trial;
use crate::record::bisection::{Scope, Side, Target};
use crate::stats::spread;
use crate::text::{counted, suggestion};
use std::collections::{BTreeMap, BTreeSet};

/// Rounds in a row that give nothing, before an endpoint is taken as broken.
const EMPTY_ROUNDS: usize = 3;
const END_NAMES: [&str; 2] = ["good", "bad"];

/// A difference that has been shown between two ends of a range.
#[derive(Debug, Clone)]
pub struct Gap {
    pub focus: Focus,
    pub pairings: Vec<Pairing>,
}

impl Gap {
    pub fn size(&self) -> f64 {
        typical_difference(&self.pairings)
    }
}

/// How the endpoints differ.
pub struct EndsDifference {
    pub signal: Signal,
    pub whole: Gap,
    /// One for each side to search.
    pub sides: Vec<Gap>,
}

/// The endpoints do not differ. This says what was ruled out.
#[derive(Debug)]
pub struct RuledOut(pub String);

/// With no `side`, it is worked out.
pub fn check(
    prober: &mut Prober,
    graph: &Graph,
    target: &Target,
    side: Option<Side>,
) -> Result<Result<EndsDifference, RuledOut>, Halt> {
    let focus = Focus { side: side.unwrap_or(Side::Both), other: None };
    let setups = focus.setups(graph.ends());
    for (setup, end) in setups.into_iter().zip(END_NAMES) {
        let fix = "if a patch would mend it, name that under `fixups`";
        prober
            .build(setup)?
            .map_err(|why| Error::Input(format!("the {end} end gives no kernel; {fix}: {why}")))?;
    }
    let (signal, pairings) = match screen(prober, target, setups)? {
        Ok(shown) => shown,
        Err(ruled_out) => return Ok(Err(ruled_out)),
    };
    if let Some(last) = pairings.last() {
        prober.mark_proven(setups, &last.trials);
    }
    let whole = Gap { focus, pairings };
    prober.report(SearchProgress::Following(&signal, whole.size()));
    let sides = match side {
        Some(_) => vec![whole.clone()],
        None => sides::at_fault(prober, graph, &signal, &whole)?,
    };
    Ok(Ok(EndsDifference { signal, whole, sides }))
}

/// The signal that shows the change, with its pairs.
type Screened = Result<(Signal, Vec<Pairing>), RuledOut>;

/// A signal that may turn out to show the change, with the `d` of each pair so far.
struct Watched {
    signal: Signal,
    d: Vec<f64>,
}

impl Watched {
    fn clarity(&self) -> f64 {
        self.d.iter().sum::<f64>() / (spread(&self.d) + self.signal.thresholds.floor / 10.0)
    }

    fn is_single_size(&self) -> bool {
        self.signal.metric().is_some_and(|metric| metric.point.is_some())
    }
}

/// The pairs of the endpoints so far, and all that is watched in them.
struct Screening<'a> {
    target: &'a Target,
    rounds: Vec<[Trial; 2]>,
    watched: BTreeMap<Followed, Watched>,
    /// It stands for the failures that have yet to show.
    any_failure: Option<Signal>,
}

impl<'a> Screening<'a> {
    fn new(target: &'a Target) -> Self {
        let any = target.case.clone().map_or(Followed::Failure(String::new()), Followed::Case);
        let any_failure = target.is_failure().then(|| target.signal(any));
        Self { target, rounds: Vec::new(), watched: BTreeMap::new(), any_failure }
    }

    fn has_rounds_left(&self) -> bool {
        let limit = self.any_failure.as_ref().map_or(MAX_END_PAIRS, |any| any.pair_limit(MAX_END_PAIRS));
        self.rounds.len() < limit
    }

    /// Says whether the round told anything.
    fn add(&mut self, trials: &[Trial; 2]) -> bool {
        for subject in self.target.subjects(trials) {
            self.watched.entry(subject.clone()).or_insert_with(|| {
                let signal = self.target.signal(subject);
                Watched { d: self.rounds.iter().filter_map(|earlier| signal.d(earlier)).collect(), signal }
            });
        }
        let mut is_telling = self.any_failure.as_ref().is_some_and(|any| any.d(trials).is_some());
        for watched in self.watched.values_mut() {
            if let Some(d) = watched.signal.d(trials) {
                watched.d.push(d);
                is_telling = true;
            }
        }
        self.rounds.push(trials.clone());
        is_telling
    }

    /// Whole tests and single sizes each get half of the chance of a false alarm. A single size keeps the
    /// endpoints running only while it looks clearly worse.
    fn rulings(&self) -> Vec<(&Watched, Ruling)> {
        let singles = self.watched.values().filter(|watched| watched.is_single_size()).count();
        let groups = if singles > 0 { 2 } else { 1 };
        let ruling = |watched: &Watched| {
            let (Watched { signal, d }, is_single) = (watched, watched.is_single_size());
            let peers = if is_single { singles } else { self.watched.len() - singles };
            match signal.ruling(d, peers * groups, signal.margin()) {
                Ruling::Open if is_single && typical(d) < 2.0 * signal.thresholds.floor => Ruling::Same,
                ruling => ruling,
            }
        };
        self.watched.values().map(|watched| (watched, ruling(watched))).collect()
    }

    fn may_yet_fail(&self) -> bool {
        let ties = vec![0.0; self.rounds.len()];
        self.any_failure.as_ref().is_some_and(|any| any.ruling(&ties, 1, 0.0) == Ruling::Open)
    }

    fn pairings(&self, signal: &Signal) -> Vec<Pairing> {
        let pairing = |trials: &[Trial; 2]| Some(Pairing { d: signal.d(trials)?, trials: trials.clone() });
        self.rounds.iter().filter_map(pairing).collect()
    }

    /// The signatures of what went wrong on the bad end and never on the good one.
    fn new_failures(&self) -> Vec<String> {
        let [of_good, of_bad]: [BTreeSet<String>; 2] =
            [0, 1].map(|end| self.rounds.iter().flat_map(|trials| signatures(&trials[end])).collect());
        of_bad.difference(&of_good).cloned().collect()
    }

    fn ruled_out(&self) -> String {
        let pairs = counted(self.rounds.len(), "pair");
        let most_contrary = self.watched.values().min_by(|a, b| typical(&a.d).total_cmp(&typical(&b.d)));
        let Some(Watched { signal, d }) = most_contrary.filter(|_| !self.target.is_failure()) else {
            return format!("In {pairs}, no failure sets the endpoints apart.");
        };
        let (sought, other) =
            if self.target.seeks_gain { ("better", "regression") } else { ("worse", "improvement") };
        let mut text = format!(
            "After {pairs}, the bad end is not {sought} than the good one by the floor of {:.1} %, and {:.1} % or more is ruled out.",
            signal.thresholds.floor * 100.0,
            -(-signal.margin()).exp_m1() * 100.0
        );
        if typical(d) <= -signal.margin() {
            let how_far = match signal.change_in(typical(d), self.rounds.iter()) {
                Some(change) => format!("by about {:+.0} %", change * 100.0),
                None => "up from zero".to_owned(),
            };
            text += &format!(" The {signal} went the other way, {how_far}: `--find {other}` looks for that.");
        }
        text
    }
}

/// Pairs the endpoints until one signal shows the change, or none can.
fn screen(prober: &mut Prober, target: &Target, setups: [Setup; 2]) -> Result<Screened, Halt> {
    let (mut screening, mut scope, mut empty_rounds) = (Screening::new(target), Scope::default(), 0);
    while screening.has_rounds_left() {
        let trials = prober.boot(setups, &scope)?;
        let is_telling = screening.add(&trials);
        empty_rounds = if is_telling { 0 } else { empty_rounds + 1 };
        if empty_rounds == EMPTY_ROUNDS {
            return without_results(prober, target, setups, &trials);
        }
        let rulings = screening.rulings();
        let with = |wanted: Ruling| {
            rulings.iter().filter(move |(_, ruling)| *ruling == wanted).map(|(watched, _)| *watched)
        };
        if let Some(clearest) = with(Ruling::Differs).max_by(|a, b| a.clarity().total_cmp(&b.clarity())) {
            return Ok(Ok((clearest.signal.clone(), screening.pairings(&clearest.signal))));
        }
        if is_telling && !screening.may_yet_fail() && with(Ruling::Open).next().is_none() {
            return without_a_change(prober, &screening, setups);
        }
        scope = scope_of(with(Ruling::Open).map(|watched| &watched.signal));
    }
    let pairs = counted(screening.rounds.len(), "pair");
    Err(Halt::Undecided(format!(
        "{pairs} of the endpoints neither showed a change nor ruled one out; use a quieter host, `--set clock=simulated` or a counter"
    )))
}

/// A kernel that crashes now and then, or spoils data at one size, is not cleared by its other samples.
fn without_a_change(
    prober: &mut Prober,
    screening: &Screening,
    setups: [Setup; 2],
) -> Result<Screened, Halt> {
    let (target, ruled_out, failures) = (screening.target, screening.ruled_out(), screening.new_failures());
    if failures.is_empty() || target.is_failure() || target.seeks_gain {
        return Ok(Err(RuledOut(ruled_out)));
    }
    let remark = format!("{ruled_out} The bad end alone had \"{}\"", failures.join("\" and \""));
    if target.metric.is_some() {
        return Ok(Err(RuledOut(format!("{remark}, which `--metric failure` would follow."))));
    }
    let screened = screen(prober, &target.on_failures(), setups)?;
    Ok(screened.map_err(|_| RuledOut(format!("{remark}, which further boots did not bear out."))))
}

/// An end that fails every time is the clearest signal of all, unless a metric was asked for.
fn without_results(
    prober: &mut Prober,
    target: &Target,
    setups: [Setup; 2],
    trials: &[Trial; 2],
) -> Result<Screened, Halt> {
    let [good, bad] = trials;
    let (sound, failing) = if target.seeks_gain { (bad, good) } else { (good, bad) };
    let fails_alone = signatures(failing).any(|own| signatures(sound).all(|other| other != own));
    if target.metric.is_none() && sound.failure.is_none() && fails_alone {
        return screen(prober, &target.on_failures(), setups);
    }
    for (trial, end) in trials.iter().zip(END_NAMES) {
        let failure = trial.failure.as_ref().map(|failure| failure.describe(trial.logs.as_ref()));
        if let Some(why) = failure.or_else(|| first_rejection(trial)) {
            return Err(Halt::Broken(format!("the {end} end gives no result: {why}")));
        }
    }
    if let Some(case) = &target.case {
        let why = format!(
            "--case: an end skips `{case}`, or has no such case; `kmatrix compare --json` of a run lists them"
        );
        return Err(Error::Input(why).into());
    }
    let samples = trials.iter().flat_map(|trial| &trial.samples);
    let known: BTreeSet<&str> =
        samples.flat_map(|sample| sample.metrics.keys()).map(|metric| metric.name()).collect();
    let typed = target.metric.as_ref().map(ToString::to_string).unwrap_or_default();
    let fix = suggestion(&typed, known);
    Err(Error::Input(format!("--metric: the endpoints give no `{typed}` to compare; {fix}")).into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Sample;
    use crate::stats::verdict::Thresholds;

    #[test]
    fn count_that_leaves_zero_has_no_percentage_and_any_other_has_its_true_one() {
        let metric = Some("rpc.client.OPEN".to_owned().into());
        let target =
            Target { metric, title: None, case: None, seeks_gain: true, thresholds: Thresholds::TIME };
        let trial = |opens: f64| {
            let metrics = [("rpc.client.OPEN".into(), opens), ("rpc.client.calls".into(), 20.0)].into();
            Trial { samples: vec![Sample { metrics, ..Sample::default() }], ..Trial::default() }
        };
        for (opens, words) in [([0.0, 9.0], "the other way, up from zero"), ([1.0, 3.0], "by about +200 %")] {
            let mut screening = Screening::new(&target);
            screening.add(&opens.map(trial));
            assert!(screening.ruled_out().contains(words), "{}", screening.ruled_out());
        }
    }
}
