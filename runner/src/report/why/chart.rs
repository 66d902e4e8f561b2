//! The geometry of an explanation in the report: bars for each side's subsystems, and a flame graph.

use super::sentence::{signed, total};
use super::text::{TextTable, latency_table, tracepoint_table, work_table};
use crate::report::Report;
use crate::report::answer::AnswerReport;
use crate::report::wording::from_to;
use kmatrix_core::metric::Unit;
use kmatrix_core::role::Role;
use kmatrix_core::stats::verdict::Verdict;
use kmatrix_core::why::flame::{self, Frame};
use kmatrix_core::why::{ComparedTest, GroupChange, SideChange};
use serde::Serialize;

/// In per cent of the graph. A narrower frame is not drawn.
const NARROWEST: f64 = 0.4;
/// The report is made after every round, and each of these has its profiles read.
const MOST_UNDECIDED: usize = 4;
const DEEPEST: usize = 64;
/// A subsystem with less than this share of a side's work, and no clear change, gets no bar.
const LEAST_SHARE: f64 = 0.01;

#[derive(Serialize)]
pub struct ChartSection {
    title: String,
    sides: Vec<SideChart>,
    latencies: TextTable,
    tracepoints: TextTable,
}

#[derive(Serialize)]
struct SideChart {
    role: Role,
    total: String,
    bars: Vec<Bar>,
    table: TextTable,
    flames: Vec<Flame>,
}

/// Places are in per cent of the track, whose middle is no change.
#[derive(Serialize)]
struct Bar {
    name: String,
    amount: String,
    /// `more` or `less` where the change is clear, and else `unclear` or `apart`.
    kind: &'static str,
    ends: [f64; 2],
    spread: Option<[f64; 2]>,
}

#[derive(Serialize)]
struct Flame {
    name: String,
    figures: String,
    depth: usize,
    left: f64,
    width: f64,
    is_more: bool,
    /// How much of its colour it has, in per cent.
    strength: f64,
}

fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}

/// `reach` is the change at the track's end.
fn bars(side: &SideChange, reach: f64) -> Vec<Bar> {
    let place = |change: f64| tenths(50.0 + 50.0 * (change / reach).clamp(-1.0, 1.0));
    let bar = |group: &GroupChange, kind: &'static str| {
        let change = group.estimate.change();
        Bar {
            name: group.name.clone(),
            amount: signed(change, &side.whole_unit()),
            kind,
            ends: [change.min(0.0), change.max(0.0)].map(place),
            spread: group.estimate.spread.map(|spread| [change - spread, change + spread].map(place)),
        }
    };
    let is_seen = |group: &&GroupChange| {
        group.estimate.baseline.max(group.estimate.cell) >= LEAST_SHARE * side.total.baseline
    };
    let clear = side
        .groups
        .iter()
        .map(|group| bar(group, if group.estimate.change() > 0.0 { "more" } else { "less" }));
    let unclear = side.unclear.iter().filter(is_seen).map(|group| bar(group, "unclear"));
    clear.chain(unclear).chain(side.apart.iter().map(|group| bar(group, "apart"))).collect()
}

/// A frame is as wide as the larger of its two figures needs, so that what has gone is seen as well as what has come.
fn width_of(frame: &Frame) -> f64 {
    let own = |cell: usize| {
        frame.rates[cell] - frame.callees.values().map(|callee| callee.rates[cell]).sum::<f64>()
    };
    own(0).max(own(1)) + frame.callees.values().map(width_of).sum::<f64>()
}

fn flames(root: &Frame, unit: &Unit) -> Vec<Flame> {
    let (whole, mut flames, mut waiting) = (width_of(root), Vec::new(), vec![(root, 0, 0.0)]);
    while let Some((caller, depth, mut left)) = waiting.pop() {
        for (name, frame) in caller.callees.iter().filter(|_| depth < DEEPEST) {
            let (width, [before, after]) = (100.0 * width_of(frame) / whole, frame.rates);
            if width >= NARROWEST {
                // A thin frame has few samples, and its ratio is mostly chance.
                let strength = (70.0 * (after - before).abs() / (before.max(after) + 0.05 * whole)).round();
                let (name, figures) = (name.clone(), from_to(frame.rates, unit, None));
                flames.push(Flame {
                    name,
                    figures,
                    depth,
                    left: tenths(left),
                    width: tenths(width),
                    is_more: after > before,
                    strength,
                });
                waiting.push((frame, depth + 1, left));
            }
            left += width;
        }
    }
    flames
}

impl ChartSection {
    /// One for each answer that is a difference, and for the first undecided ones in which the profiles name something.
    pub fn all_of(report: &Report) -> Vec<Self> {
        let of_answer =
            |answer: &AnswerReport| Self::of(answer, &report.recordings.case(&report.basis(answer.index)));
        let differences = report.shown().filter(|answer| answer.why.is_some());
        let may_name =
            |answer: &&AnswerReport| answer.effect.verdict == Verdict::Undecided && answer.pairs > 2;
        differences
            .chain(report.shown().filter(may_name).take(MOST_UNDECIDED))
            .filter_map(of_answer)
            .collect()
    }

    fn of(answer: &AnswerReport, case: &ComparedTest) -> Option<Self> {
        let (found, names) = (case.explain(), answer.sides.clone().before_and_after());
        let groups =
            found.sides.values().flat_map(|side| side.groups.iter().chain(&side.unclear).chain(&side.apart));
        // Both sides have one scale, on which a change of a few per cent stays small.
        let least =
            found.sides.values().map(|side| 0.1 * side.total.baseline).fold(f64::MIN_POSITIVE, f64::max);
        let reach = groups
            .map(|it| it.estimate.change().abs() + it.estimate.spread.unwrap_or(0.0))
            .fold(least, f64::max);
        let chart = |(role, side): (&Role, &SideChange)| SideChart {
            role: *role,
            total: total(side),
            bars: bars(side, reach),
            table: work_table(side, &names, usize::MAX),
            flames: flame::tree(case, *role)
                .map(|root| flames(&root, &side.whole_unit()))
                .unwrap_or_default(),
        };
        let section = Self {
            title: answer.title(),
            sides: found.sides.iter().map(chart).collect(),
            latencies: latency_table(&found, &names),
            tracepoints: tracepoint_table(&found, &names, usize::MAX),
        };
        let has_figures = !section.sides.is_empty() || !section.latencies.is_empty();
        (has_figures && (found.has_verdict || found.names_something())).then_some(section)
    }
}
