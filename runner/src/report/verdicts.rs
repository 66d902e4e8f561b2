//! Verdicts as every output shows them: one model, from which the formats take what they need.

use super::grid::paragraph;
use super::scale::{self, readable};
use crate::store::Run;
use kmatrix_core::analysis::{self, CellSummary, Finding, Mover, Pair, Summary};
use kmatrix_core::metric::{Metric, work};
use kmatrix_core::role::Role;
use kmatrix_core::stats::verdict::Verdict;
use kmatrix_core::text::counted;
use kmatrix_core::units::{Bytes, Span};
use serde::Serialize;
use std::collections::HashMap;
use std::time::Duration;

/// As `compare --json` prints it.
#[derive(Serialize)]
pub struct Verdicts<'a> {
    /// How the guests ran.
    pub machines: String,
    /// Whether the compared cells ran in the same rounds.
    pub paired: bool,
    /// What a reader must know, such as why there is nothing to compare.
    pub notes: Vec<String>,
    /// The worst first.
    pub comparisons: Vec<Line<'a>>,
    pub kernel_differences: Vec<Differences<'a>>,
}

#[derive(Serialize)]
pub struct Line<'a> {
    pub cell: &'a str,
    pub baseline: &'a str,
    pub workload: &'a str,
    pub test: &'a str,
    pub metric: Metric,
    /// Cell ÷ baseline − 1.
    pub change: Option<f64>,
    pub interval: Option<[f64; 2]>,
    pub verdict: Verdict,
    /// In bytes, where the verdict is about one size only.
    pub size: Option<u64>,
    pub rounds: usize,
    pub more_rounds: Option<usize>,
    pub more_seconds: Option<u64>,
    /// Why it is undecided, in words.
    pub remark: String,
    pub moved: Vec<Mover>,
}

#[derive(Serialize)]
pub struct Differences<'a> {
    pub cell: &'a str,
    pub baseline: &'a str,
    pub lines: Vec<String>,
}

pub fn percent(change: f64) -> String {
    format!("{:+.1} %", change * 100.0)
}

pub fn amount(change: Option<f64>, interval: Option<[f64; 2]>) -> String {
    let interval =
        interval.map(|[low, high]| format!(" ({} to {})", percent(low), percent(high))).unwrap_or_default();
    change.map_or("-".into(), percent) + &interval
}

pub fn reason(mover: &Mover) -> String {
    let unit = mover.metric.unit();
    let [before, after] = [mover.baseline, mover.cell].map(|value| readable(value, unit));
    format!("{} {before} → {after} {}", mover.metric, scale::label(unit)).trim_end().to_owned()
}

fn is_a_difference(verdict: Verdict) -> bool {
    matches!(verdict, Verdict::Regression | Verdict::Improvement)
}

/// `runs` has the cell's and then the baseline's.
fn kernel_differences(runs: [&Run; 2], pair: &Pair) -> Vec<String> {
    let of_role = |role: Role| {
        let files = |side: usize, cell: &CellSummary| {
            runs[side].kernel_files(pair.indexes[side], role, cell.logs.as_deref())
        };
        analysis::kernel_differences(role, &files(0, pair.cell), &files(1, pair.baseline))
    };
    Role::ALL.into_iter().flat_map(of_role).collect()
}

impl<'a> Line<'a> {
    fn of(finding: &Finding<'a>, is_measured: bool) -> Self {
        let more_rounds = finding.rounds_wanted().filter(|_| is_measured);
        let round = finding.pair.cell.round_seconds + finding.pair.baseline.round_seconds;
        let more_time = more_rounds
            .and_then(|rounds| Duration::try_from_secs_f64(round * rounds as f64).ok())
            .map(Span::about);
        let remark = match (finding.verdict, more_rounds.zip(more_time)) {
            (Verdict::Undecided, _) if !is_measured => "imported".into(),
            (Verdict::Undecided, _) if finding.pair.has_failed() => "a cell failed".into(),
            (Verdict::Undecided, _) if finding.rounds() == 0 => "no pair of valid samples".into(),
            (Verdict::Undecided, Some((rounds, time))) => {
                format!("needs about {}, {time} for these two", counted(rounds, "more round"))
            }
            (Verdict::Undecided, None) => "too near a threshold for its noise".into(),
            _ => String::new(),
        };
        // Beside no difference, only exact counts and settings are worth a word.
        let mut moved = analysis::movers(finding);
        moved.retain(|mover| is_a_difference(finding.verdict) || mover.is_exact());
        let Finding { workload, test, verdict, .. } = *finding;
        Self {
            cell: finding.pair.ids[0],
            baseline: finding.pair.ids[1],
            workload,
            test,
            metric: finding.metric.clone(),
            change: finding.change(),
            interval: finding.interval(),
            verdict,
            size: finding.at.and_then(|(size, _)| Some(size?.0)),
            rounds: finding.rounds(),
            more_rounds,
            more_seconds: more_time.map(|time| time.0.as_secs()),
            remark,
            moved,
        }
    }

    /// Such as `iozone read` or `iozone read of 4M, cost.client`.
    pub fn subject(&self) -> String {
        let size = self.size.map(|size| format!(" of {}", Bytes(size))).unwrap_or_default();
        let metric =
            if self.metric.is(&work::THROUGHPUT) { String::new() } else { format!(", {}", self.metric) };
        format!("{} {}{size}{metric}", self.workload, self.test)
    }

    pub fn amount(&self) -> String {
        amount(self.change, self.interval)
    }

    pub fn reasons(&self) -> Vec<String> {
        self.moved.iter().map(reason).collect()
    }
}

impl<'a> Verdicts<'a> {
    pub fn within(run: &'a Run, summary: &'a Summary) -> Self {
        let plan = &run.header.plan;
        let pairs = analysis::pairs_within(plan, summary);
        let mut verdicts = Self::of([run, run], &pairs, true);
        let excluded = plan.comparisons.iter().filter(|comparison| comparison.baseline.is_none());
        verdicts.notes.extend(excluded.map(|pair| {
            format!(
                "{} is not compared on {}: its baseline is excluded.",
                plan.cells[pair.cell].id, pair.axis
            )
        }));
        if plan.comparisons.is_empty() {
            let why = match plan.cells.len() {
                1 => "there is one cell. Add an axis, or compare two runs",
                _ => "`compare` names no axis that has a second value, and it defaults to the kernel axes",
            };
            verdicts.notes.push(format!("Nothing is compared: {why}."));
        }
        verdicts
    }

    /// `later` against `earlier`.
    pub fn across(earlier: (&'a Run, &'a Summary), later: (&'a Run, &'a Summary)) -> Self {
        let pairs =
            analysis::pairs_across((&earlier.0.header.plan, earlier.1), (&later.0.header.plan, later.1));
        let mut verdicts = Self::of([later.0, earlier.0], &pairs, false);
        verdicts.notes.push(
            "The two runs were not paired: whatever else changed on the host between them counts as a \
             difference."
                .into(),
        );
        verdicts.notes.extend(
            pairs.is_empty().then(|| "Nothing is compared: the runs have no cell id in common.".into()),
        );
        verdicts
    }

    fn of(runs: [&'a Run; 2], pairs: &[Pair<'a>], paired: bool) -> Self {
        let is_measured = runs.iter().all(|run| run.header.host.is_some());
        let findings = analysis::findings(&runs[0].header.plan, pairs, u32::MAX);
        let mut comparisons: Vec<Line> =
            findings.iter().map(|finding| Line::of(finding, is_measured)).collect();
        comparisons.sort_by_key(|line| line.verdict);
        let mut notes =
            Vec::from_iter((!is_measured).then(|| {
                "Imported results are single samples, so they get ratios and no verdict.".to_owned()
            }));
        let mut differences = Vec::new();
        let mut has_moved = HashMap::<_, bool>::new();
        for finding in &findings {
            *has_moved.entry(finding.pair.indexes).or_default() |= is_a_difference(finding.verdict);
        }
        for pair in pairs {
            let [cell, baseline] = pair.ids;
            if !has_moved.contains_key(&pair.indexes) {
                let why = if pair.has_failed() {
                    "one of them failed or is unsupported"
                } else {
                    "they have no samples of the same judged test"
                };
                notes.push(format!("{cell} is not compared with {baseline}: {why}."));
            } else if has_moved[&pair.indexes] {
                let lines = kernel_differences(runs, pair);
                differences.extend((!lines.is_empty()).then_some(Differences { cell, baseline, lines }));
            }
        }
        Self {
            machines: runs[0].header.machines(),
            paired: paired && is_measured,
            notes,
            comparisons,
            kernel_differences: differences,
        }
    }

    pub fn has_regression(&self) -> bool {
        self.comparisons.iter().any(|line| line.verdict == Verdict::Regression)
    }

    /// Such as `1 regression, 3 same`.
    pub fn tally(&self) -> String {
        let of_kind = |lines: &[Line]| match lines[0].verdict {
            verdict @ (Verdict::Regression | Verdict::Improvement) => counted(lines.len(), verdict.name()),
            verdict => format!("{} {}", lines.len(), verdict.name()),
        };
        let kinds: Vec<String> =
            self.comparisons.chunk_by(|a, b| a.verdict == b.verdict).map(of_kind).collect();
        if kinds.is_empty() { "no verdicts".into() } else { kinds.join(", ") }
    }

    pub fn as_text(&self, width: usize) -> String {
        let say = |text: &str| paragraph(text, width);
        let mut text = say(&format!("Verdicts: {}", self.tally()));
        for line in &self.comparisons {
            let remark = if line.remark.is_empty() { String::new() } else { format!("; {}", line.remark) };
            let verdict =
                if line.verdict == Verdict::Regression { "REGRESSION" } else { line.verdict.name() };
            text += &say(&format!(
                "{verdict}: {} against {}, {}: {}{remark}",
                line.cell,
                line.baseline,
                line.subject(),
                line.amount()
            ));
            if !line.moved.is_empty() {
                text += &say(&format!("  with {}", line.reasons().join("; ")));
            }
        }
        for Differences { cell, baseline, lines } in &self.kernel_differences {
            text += &say(&format!("The kernels of {cell} against those of {baseline}:"));
            text.extend(lines.iter().map(|line| say(&format!("  {line}"))));
        }
        text.extend(self.notes.iter().map(|note| say(note)));
        text
    }
}
