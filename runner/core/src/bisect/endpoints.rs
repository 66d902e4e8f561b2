//! Before any search: whether the endpoints differ, in what, and on which side.

use super::graph::Graph;
use super::probe::{Focus, Halt, News, Pairing, Prober, Setup, Side, Unfit, differences};
use super::rules::{Ruling, spread, typical};
use super::signal::{Aim, FAILURE, Scope, Signal, What, titles};
use crate::error::Error;
use crate::record::Trial;
use crate::text::{counted, suggestion};
use std::collections::{BTreeMap, BTreeSet};

pub const MAX_PAIRS: usize = 80;
/// Rounds in a row that give nothing, before an endpoint is taken as broken.
const BARREN_ROUNDS: usize = 3;

/// A difference that has been shown between two ends of a range.
#[derive(Debug, Clone)]
pub struct Gap {
    pub focus: Focus,
    pub pairings: Vec<Pairing>,
}

pub enum Opening {
    /// The signal, the endpoints' own difference, and one for each side to search.
    Differ(Box<Signal>, Gap, Vec<Gap>),
    /// With what was ruled out.
    Same(String),
}

/// The signal that shows the change, with its pairs; or else what was ruled out.
type Screened = Result<(Signal, Vec<Pairing>), String>;

/// With no `side`, it is worked out.
pub fn open(prober: &mut Prober, graph: &Graph, aim: &Aim, side: Option<Side>) -> Result<Opening, Halt> {
    let focus = Focus { side: side.unwrap_or(Side::Both), other: None };
    let setups = [graph.good, graph.bad].map(|end| focus.setup(end));
    for (setup, end) in setups.into_iter().zip(["good", "bad"]) {
        let fix = "if a patch would mend it, name that under `fixups`";
        prober
            .build(setup)?
            .map_err(|why| Error::Input(format!("the {end} end gives no kernel; {fix}: {why}")))?;
    }
    let (signal, pairings) = match screen(prober, aim, setups)? {
        Ok(found) => found,
        Err(ruled_out) => return Ok(Opening::Same(ruled_out)),
    };
    setups
        .into_iter()
        .zip(&pairings[pairings.len() - 1].trials)
        .for_each(|(setup, trial)| prober.vouch(setup, trial));
    prober.bench.tell(News::Following(&signal, typical(&differences(&pairings))));
    let whole = Gap { focus, pairings };
    let gaps = if side.is_some() { vec![whole.clone()] } else { sides(prober, graph, &signal, &whole)? };
    Ok(Opening::Differ(Box::new(signal), whole, gaps))
}

/// Pairs the endpoints until one signal shows the change, or none can.
fn screen(prober: &mut Prober, aim: &Aim, setups: [Setup; 2]) -> Result<Screened, Halt> {
    let mut leads: BTreeMap<What, (Signal, Vec<f64>)> = BTreeMap::new();
    // It stands for the failures that have yet to show.
    let any_failure = aim.is_failure().then(|| aim.signal(What::Failure(String::new())));
    let (mut rounds, mut scope, mut barren): (Vec<[Trial; 2]>, Scope, usize) = Default::default();
    while rounds.len() < any_failure.as_ref().map_or(MAX_PAIRS, |signal| signal.patience(MAX_PAIRS)) {
        let trials = prober.boot(setups, &scope)?;
        for what in aim.leads(&trials) {
            leads.entry(what.clone()).or_insert_with(|| {
                let signal = aim.signal(what);
                let earlier = rounds.iter().filter_map(|trials| signal.d(trials)).collect();
                (signal, earlier)
            });
        }
        let mut is_fruitful = any_failure.as_ref().is_some_and(|signal| signal.d(&trials).is_some());
        for (signal, d) in leads.values_mut() {
            d.extend(signal.d(&trials).inspect(|_| is_fruitful = true));
        }
        barren = if is_fruitful { 0 } else { barren + 1 };
        if barren == BARREN_ROUNDS {
            return give_up(prober, aim, setups, &trials);
        }
        rounds.push(trials);

        let rulings = rule(&leads);
        let clarity = |(signal, d): &(Signal, Vec<f64>)| {
            d.iter().sum::<f64>() / (spread(d) + signal.thresholds.floor / 10.0)
        };
        let with = |wanted: Ruling| {
            leads.values().zip(&rulings).filter(move |(_, ruling)| **ruling == wanted).map(|(lead, _)| lead)
        };
        if let Some((signal, _)) = with(Ruling::Differs).max_by(|a, b| clarity(a).total_cmp(&clarity(b))) {
            let pairings =
                rounds.into_iter().filter_map(|trials| Some(Pairing { d: signal.d(&trials)?, trials }));
            return Ok(Ok((signal.clone(), pairings.collect())));
        }
        let may_yet_fail = any_failure
            .as_ref()
            .is_some_and(|signal| signal.ruling(&vec![0.0; rounds.len()], 1, 0.0) == Ruling::Open);
        if is_fruitful && !may_yet_fail && with(Ruling::Open).next().is_none() {
            return mind_mishaps(prober, aim, setups, &rounds, ruled_out(aim, &leads, rounds.len()));
        }
        scope = Scope::of(with(Ruling::Open).map(|(signal, _)| signal));
    }
    let pairs = counted(rounds.len(), "pair");
    Err(Halt::Undecided(format!(
        "{pairs} of the endpoints neither showed a change nor ruled one out; use a quieter host, `--metric cost` or a counter"
    )))
}

/// Whole tests and single sizes each get half of the chance of a false alarm. A single size keeps the
/// endpoints running only while it looks clearly worse.
fn rule(leads: &BTreeMap<What, (Signal, Vec<f64>)>) -> Vec<Ruling> {
    let is_single = |signal: &Signal| signal.metric().is_some_and(|metric| metric.point.is_some());
    let singles = leads.values().filter(|(signal, _)| is_single(signal)).count();
    let ruling = |(signal, d): &(Signal, Vec<f64>)| {
        let rivals =
            if is_single(signal) { singles } else { leads.len() - singles } * if singles > 0 { 2 } else { 1 };
        match signal.ruling(d, rivals, signal.margin()) {
            Ruling::Open if is_single(signal) && typical(d) < 2.0 * signal.thresholds.floor => Ruling::Same,
            ruling => ruling,
        }
    };
    leads.values().map(ruling).collect()
}

/// A kernel that crashes now and then, or spoils data at one size, is not cleared by its other samples.
fn mind_mishaps(
    prober: &mut Prober,
    aim: &Aim,
    setups: [Setup; 2],
    rounds: &[[Trial; 2]],
    ruled_out: String,
) -> Result<Screened, Halt> {
    let seen =
        |end: usize| rounds.iter().flat_map(|trials| titles(&trials[end])).collect::<BTreeSet<String>>();
    let new: Vec<String> = seen(1).difference(&seen(0)).map(|title| format!("\"{title}\"")).collect();
    if new.is_empty() || aim.is_failure() || aim.seeks_gain {
        return Ok(Err(ruled_out));
    }
    let remark = format!("{ruled_out} The bad end alone had {}", new.join(" and "));
    if aim.metric.is_some() {
        return Ok(Err(format!("{remark}, which `--metric failure` would follow.")));
    }
    let screened = screen(prober, &Aim { metric: Some(FAILURE.into()), ..aim.clone() }, setups)?;
    Ok(screened.map_err(|_| format!("{remark}, which further boots did not bear out.")))
}

/// An end that fails every time is the clearest signal of all, unless a metric was asked for.
fn give_up(
    prober: &mut Prober,
    aim: &Aim,
    setups: [Setup; 2],
    trials: &[Trial; 2],
) -> Result<Screened, Halt> {
    let [sound, failing] = if aim.seeks_gain { [&trials[1], &trials[0]] } else { [&trials[0], &trials[1]] };
    if aim.metric.is_none()
        && sound.failure.is_none()
        && titles(failing).any(|title| titles(sound).all(|other| other != title))
    {
        return screen(prober, &Aim { metric: Some(FAILURE.into()), ..aim.clone() }, setups);
    }
    for (trial, end) in trials.iter().zip(["good", "bad"]) {
        let rejected =
            trial.samples.iter().find(|sample| !sample.status.counts()).map(|sample| sample.note.clone());
        if let Some(why) =
            trial.failure.as_ref().map(|failure| failure.describe(trial.logs.as_ref())).or(rejected)
        {
            return Err(Halt::Broken(format!("the {end} end gives no result: {why}")));
        }
    }
    let known: BTreeSet<&str> = trials
        .iter()
        .flat_map(|trial| &trial.samples)
        .flat_map(|sample| sample.metrics.keys())
        .map(String::as_str)
        .collect();
    let metric = aim.metric.as_deref().unwrap_or_default();
    Err(Error::Input(format!(
        "--metric: the endpoints give no `{metric}` to compare; {}",
        suggestion(metric, known)
    ))
    .into())
}

fn ruled_out(aim: &Aim, leads: &BTreeMap<What, (Signal, Vec<f64>)>, pairs: usize) -> String {
    let pairs = counted(pairs, "pair");
    let Some((signal, d)) =
        leads.values().filter(|_| !aim.is_failure()).min_by(|a, b| typical(&a.1).total_cmp(&typical(&b.1)))
    else {
        return format!("In {pairs}, no failure sets the endpoints apart.");
    };
    let (sought, other) = if aim.seeks_gain { ("better", "regression") } else { ("worse", "improvement") };
    let mut text = format!(
        "After {pairs}, the bad end is not {sought} than the good one by {:.1} % or more.",
        -(-signal.margin()).exp_m1() * 100.0
    );
    if typical(d) <= -signal.margin() {
        let change = signal.as_change(typical(d)) * 100.0;
        text += &format!(
            " The {signal} went the other way, by about {change:+.0} %: `--find {other}` looks for that."
        );
    }
    text
}

/// Tries the bad kernel on one side at a time, against the good one on both.
fn sides(prober: &mut Prober, graph: &Graph, signal: &Signal, whole: &Gap) -> Result<Vec<Gap>, Halt> {
    let half = typical(&differences(&whole.pairings)) / 2.0;
    let mut trials = [Side::Client, Side::Server].map(|side| {
        (Gap { focus: Focus { side, other: Some(graph.good) }, pairings: Vec::new() }, Ruling::Open)
    });
    for _ in 0..(2 * whole.pairings.len()).max(20) {
        for (gap, ruling) in trials.iter_mut().filter(|(_, ruling)| *ruling == Ruling::Open) {
            match prober.pair(signal, [graph.good, graph.bad].map(|end| gap.focus.setup(end)))? {
                Ok(pairing) => gap.pairings.push(pairing),
                // The two do not work together, so they can only be changed together.
                Err(_) => return Ok(vec![whole.clone()]),
            }
            *ruling = signal.ruling(&differences(&gap.pairings), 2, half);
        }
        let is_flawless =
            |gap: &Gap| signal.metric().is_none() && gap.pairings.iter().all(|pairing| pairing.d <= 0.0);
        if trials.iter().any(|(_, ruling)| *ruling == Ruling::Differs)
            && trials.iter().any(|(gap, _)| is_flawless(gap))
        {
            break;
        }
    }
    // A side that is cleared of half of the change may still have a smaller part in it.
    if let [(large, Ruling::Differs), (small, ruling)] | [(small, ruling), (large, Ruling::Differs)] =
        &mut trials
        && *ruling != Ruling::Differs
        && let Some(rest) = signal.shortfall(&whole.pairings, &large.pairings)
        && let Ok((Ruling::Differs, pairings)) = compare(
            prober,
            signal,
            [graph.good, graph.bad].map(|end| small.focus.setup(end)),
            signal.margin().max(rest / 2.0),
        )?
    {
        (small.pairings, *ruling) = (pairings, Ruling::Differs);
    }
    let at_fault: Vec<Gap> =
        trials.into_iter().filter(|(_, ruling)| *ruling == Ruling::Differs).map(|(gap, _)| gap).collect();
    let explained: f64 = at_fault.iter().map(|gap| typical(&differences(&gap.pairings))).sum();
    Ok(if at_fault.is_empty() || (signal.metric().is_some() && explained < half) {
        vec![whole.clone()]
    } else {
        at_fault
    })
}

/// Pairs two kernels until they are shown to differ, or to be within `margin`.
pub fn compare(
    prober: &mut Prober,
    signal: &Signal,
    setups: [Setup; 2],
    margin: f64,
) -> Result<Result<(Ruling, Vec<Pairing>), Unfit>, Halt> {
    let (mut ruling, mut pairings) = (Ruling::Open, Vec::new());
    while ruling == Ruling::Open && pairings.len() < MAX_PAIRS {
        match prober.pair(signal, setups)? {
            Ok(pairing) => pairings.push(pairing),
            Err(unfit) => return Ok(Err(unfit)),
        }
        ruling = signal.ruling(&differences(&pairings), 1, margin);
    }
    Ok(Ok((ruling, pairings)))
}
