//! iozone-style tables for a terminal: one for each cell, and ratios against baselines.

use super::grid::{Grid, paragraph};
use super::names;
use super::scale::{self, readable};
use super::{Report, brief, details, troubles};
use kmatrix_core::analysis::{CellSummary, Point, Series, Summary, WorkloadSummary};
use kmatrix_core::metric::Better;
use kmatrix_core::metric::collector::mount;
use kmatrix_core::record::Status;
use kmatrix_core::stats::{TRIMMED, trimmed_mean};
use kmatrix_core::text::counted;
use kmatrix_core::units::Bytes;

pub fn render(report: &Report, width: usize) -> String {
    let (run, summary, plan) = (report.runs.cell, report.summary, report.plan());
    let mut page = Page { text: String::new(), width, show: &plan.show };
    let rounds = summary.rounds();
    page.text.extend((!report.findings.is_empty()).then(|| report.headline() + "\n"));
    page.say(&format!(
        "{}: {}, {}",
        plan.name,
        counted(plan.cells.len(), "cell"),
        counted(rounds as usize, "round")
    ));
    run.header.provenance().iter().for_each(|line| page.say(line));
    for (cell, results) in plan.cells.iter().zip(&summary.cells) {
        page.cell(&cell.id, results);
    }
    // A test suite has cases, and no figures.
    let has_figures = summary.cells.iter().any(|cell| !cell.workloads.is_empty());
    for (comparison, baseline) in plan.pairs().filter(|_| has_figures) {
        page.text.push('\n');
        page.say(&format!(
            "{} ÷ {} ({})",
            plan.cells[comparison.cell].id, plan.cells[baseline].id, comparison.axis
        ));
        page.comparison(&summary.cells[comparison.cell], &summary.cells[baseline]);
    }
    page.legend(summary, has_figures && plan.pairs().next().is_some());
    if !plan.comparisons.is_empty() || report.is_of_two_runs() {
        page.text += &format!("\n{}", report.pairs_as_text(width));
    }
    page.text + &troubles::as_text(report) + &brief::after_tables(report, width)
}

struct Page<'a> {
    text: String,
    show: &'a [String],
    width: usize,
}

fn negotiated(cell: &CellSummary) -> Vec<(&'static str, Bytes)> {
    cell.mount.iter().flat_map(|record| mount::negotiated(&record.options, record.readahead_kib)).collect()
}

/// A figure with its mark, or the reason why there is none.
fn entry(value: Option<String>, worst: Status) -> String {
    match (value, worst) {
        (None, Status::Cached) => "cached".into(),
        (None, Status::Invalid) => "invalid".into(),
        (None, _) => "-".into(),
        (Some(value), Status::Valid) => value,
        (Some(value), Status::CacheBound) => format!("*{value}"),
        (Some(value), _) => format!("!{value}"),
    }
}

/// The one record size of a workload that has only one.
fn sole_record(workload: &WorkloadSummary) -> Option<Bytes> {
    let mut records = workload.points().into_iter().map(|(_, record)| record);
    let first = records.next()??;
    records.all(|record| record == Some(first)).then_some(first)
}

fn label(size: Option<Bytes>) -> String {
    size.map_or("-".into(), |size| size.to_string())
}

/// Tests across, sizes down.
fn table(workload: &WorkloadSummary, fill: impl Fn(&str, Point) -> String) -> Grid {
    let keys =
        if sole_record(workload).is_some() || workload.points().iter().all(|(_, record)| record.is_none()) {
            1
        } else {
            2
        };
    let row = |key: [String; 2], of: &dyn Fn(&str) -> String| {
        key.into_iter().take(keys).chain(workload.tests.iter().map(|(test, _)| of(test))).collect::<Vec<_>>()
    };
    let mut rows = vec![
        row(Default::default(), &|test| test.rsplit_once('-').unwrap_or_default().0.to_owned()),
        row(["size".into(), "record".into()], &|test| test.rsplit('-').next().unwrap_or_default().to_owned()),
    ];
    rows.extend(
        workload
            .points()
            .into_iter()
            .map(|point| row([label(point.0), label(point.1)], &|test| fill(test, point))),
    );
    Grid { rows, keys, numeric: true }
}

pub fn medians(workload: &WorkloadSummary) -> Grid {
    table(workload, |test, point| match workload.get(test, point) {
        Some(series) => {
            entry(series.median().map(|value| readable(value, &workload.headline.unit)), series.worst)
        }
        None => entry(None, Status::Valid),
    })
}

/// Cell ÷ baseline at each size, and then all sizes, pooled as a verdict pools them.
fn ratios(ours: &WorkloadSummary, theirs: &WorkloadSummary) -> Grid {
    let pair = |test: &str, point: Point| -> Option<(&Series, &Series)> {
        ours.get(test, point).zip(theirs.get(test, theirs.counterpart(ours, point)))
    };
    let shown = |ratio: Option<f64>| ratio.map(|ratio| format!("{ratio:.2}"));
    let mut grid = table(ours, |test, point| match pair(test, point) {
        Some((cell, baseline)) => entry(shown(cell.ratio(baseline)), cell.worst.max(baseline.worst)),
        None => entry(None, Status::Valid),
    });
    if ours.points().len() > 1 {
        let over_sizes = |test: &str| {
            let each =
                ours.points().into_iter().filter_map(|it| pair(test, it).and_then(|(a, b)| a.ratio(b)));
            trimmed_mean(each.map(f64::ln), TRIMMED).map(f64::exp)
        };
        let pooled = ours.tests.iter().map(|(test, _)| entry(shown(over_sizes(test)), Status::Valid));
        grid.rows.push(["all".to_owned(), String::new()].into_iter().take(grid.keys).chain(pooled).collect());
    }
    grid
}

impl Page<'_> {
    fn say(&mut self, text: &str) {
        self.text += &paragraph(text, self.width);
    }

    fn cell(&mut self, id: &str, cell: &CellSummary) {
        self.text.push('\n');
        let mut facts: Vec<String> =
            negotiated(cell).iter().map(|(name, size)| format!("{name} {size}")).collect();
        for (node, card) in
            cell.cards.iter().flat_map(|(node, cards)| cards.iter().map(move |card| (node, card)))
        {
            let speed = card.megabits.map(|speed| format!(" at {speed} Mbit/s")).unwrap_or_default();
            facts.push(format!("{node} {}{speed}", card.driver));
        }
        match &names::each_once(cell.drivers.values())[..] {
            [of_all] => facts.push(format!("by {}", of_all.join(" and "))),
            _ => facts
                .extend(cell.drivers.iter().map(|(node, own)| format!("{node} by {}", own.join(" and ")))),
        }
        let state = match &cell.failure {
            Some((failure, _)) if !failure.is_fault() => "unsupported, see below".to_owned(),
            Some(_) => "FAILED, see below".to_owned(),
            None if cell.boots.is_empty() => "not run yet".to_owned(),
            None => facts.join(", "),
        };
        self.say(&format!("{id}: {state}"));
        for workload in &cell.workloads {
            let records =
                sole_record(workload).map(|record| format!(", {record} records")).unwrap_or_default();
            let unit = scale::label(&workload.headline.unit);
            let direction = if workload.headline.better == Better::Lower { ", lower is better" } else { "" };
            let median = format!("median {unit}");
            self.say(&format!("{}, {}{records}{direction}", workload.name, median.trim_end()));
            self.text += &medians(workload).render(self.width);
            self.text.extend(details::of_cell(workload, self.show).map(|grid| grid.render(self.width)));
            details::seconds(workload, self.show).iter().for_each(|line| self.say(line));
        }
    }

    fn comparison(&mut self, cell: &CellSummary, baseline: &CellSummary) {
        let shared: Vec<_> =
            cell.workloads.iter().filter_map(|ours| Some((ours, baseline.workload(&ours.name)?))).collect();
        if shared.is_empty() {
            return self.say("The two have no samples of one workload, so there are no ratios.");
        }
        if !cell.took_turns_with(baseline) {
            self.say("The two ran back to back and did not take turns, so the host's noise weighs more.");
        }
        for ((name, ours), (_, theirs)) in
            negotiated(cell).into_iter().zip(negotiated(baseline)).filter(|(a, b)| a != b)
        {
            self.say(&format!("The mounts differ: {name} is {ours} against {theirs}."));
        }
        for (ours, theirs) in &shared {
            if ours.headline.better == Better::Lower {
                self.say(&format!("{}, where lower is better", ours.name));
            } else if shared.len() > 1 {
                self.say(&ours.name);
            }
            self.text += &ratios(ours, theirs).render(self.width);
            let calls = details::rpc_ratios(ours, theirs, |metric| details::is_shown(self.show, metric));
            self.text.extend(calls.map(|grid| grid.render(self.width)));
        }
    }

    fn legend(&mut self, summary: &Summary, has_ratios: bool) {
        let all = || summary.cells.iter().flat_map(|cell| &cell.workloads).flat_map(WorkloadSummary::series);
        self.text.push('\n');
        let cache_bound = all().filter(|(.., series)| series.worst == Status::CacheBound);
        for note in names::each_once(cache_bound.map(|(.., series)| &series.note)) {
            self.say(&format!("* {}.", super::phrases::capitalised(note)));
        }
        if all().any(|(.., series)| series.rejected > 0 && series.median().is_some()) {
            self.say("! Some samples were invalid or cached, and are left out.");
        }
        if has_ratios {
            self.say("The ratios in the tables are untested, and noise alone moves them. Only the verdicts are tested.");
        }
    }
}
