//! fio's reports, in JSON, in its normal text and in terse lines. Each run is a table, with a sample for each group.

mod terse;
mod text;
mod text_lines;

use super::document::Marks;
use super::table::{Table, sample};
use kmatrix_core::fio::{FioReport, Group, JobResult, json};
use kmatrix_core::metric::work;
use kmatrix_core::record::{Sample, Status};
use std::collections::HashSet;

/// A report, and the line on which it begins.
type Placed = (usize, FioReport);

pub fn tables(lines: &[String], marks: &mut Marks) -> Vec<Table> {
    // One run may print several formats. The first of these is the most exact.
    let formats = [in_json(lines, marks), terse::reports(lines, marks), text::reports(lines, marks)];
    let times =
        |report: &FioReport| Vec::from_iter(report.groups().iter().map(|it| (it.id, it.longest_transfer())));
    let (mut tables, mut known) = (Vec::new(), HashSet::new());
    for reports in formats {
        for (line, report) in reports.iter().filter(|(_, report)| !known.contains(&times(report))) {
            let samples =
                Vec::from_iter(report.groups().iter().filter_map(|group| sample_of(group, *line, marks)));
            tables.extend((!samples.is_empty()).then_some(Table {
                line: *line,
                samples,
                ..Table::default()
            }));
        }
        known.extend(reports.iter().map(|(_, report)| times(report)));
    }
    tables
}

fn sample_of(group: &Group, line: usize, marks: &mut Marks) -> Option<Sample> {
    let mut metrics = group.speed();
    if metrics.is_empty() && group.problem().is_none() {
        marks.remark(line, format!("fio's `{}` read and wrote nothing that it could time", group.test));
        return None;
    }
    metrics.extend(group.details());
    metrics.entry(work::THROUGHPUT.metric()).or_default();
    let sample = sample("fio", &group.test, [None; 2], metrics);
    Some(match group.problem() {
        Some(note) => Sample { status: Status::Invalid, note, ..sample },
        None => sample,
    })
}

/// Whether a job's figures can be a later state of another's, as `--status-interval` prints them.
fn has_gone_on(earlier: &JobResult, later: &JobResult) -> bool {
    (&earlier.name, earlier.group) == (&later.name, later.group)
        && earlier.bytes() <= later.bytes()
        && earlier.milliseconds() <= later.milliseconds()
}

/// Keeps only the last report of each run. `is_interim` is given a report, the next one, and whether the report before
/// them was an interim one. It may carry something over to the later report.
fn without_interim<R>(
    reports: Vec<R>,
    marks: &mut Marks,
    line_of: impl Fn(&R) -> usize,
    mut is_interim: impl FnMut(&R, &mut R, bool) -> bool,
) -> Vec<R> {
    const REMARK: &str =
        "this is taken as an interim report of the run whose last report follows, and is not used";
    let (mut kept, mut was_interim) = (Vec::new(), false);
    for mut report in reports {
        let interim = kept.pop_if(|earlier| is_interim(earlier, &mut report, was_interim));
        interim.iter().filter(|_| !was_interim).for_each(|earlier| marks.remark(line_of(earlier), REMARK));
        was_interim = interim.is_some();
        kept.push(report);
    }
    kept
}

fn in_json(lines: &[String], marks: &mut Marks) -> Vec<Placed> {
    let text = lines.join("\n");
    let (mut reports, mut line, mut counted) = (Vec::new(), 0, 0);
    let mut line_of = |byte: usize| {
        line += text[std::mem::replace(&mut counted, byte)..byte].matches('\n').count();
        line
    };
    for found in json::reports(&text) {
        let (first, last) = (line_of(found.bytes.start), line_of(found.bytes.end));
        (first..=last).for_each(|line| marks.take(line));
        reports.push((first, found));
    }
    let reports = without_interim(
        reports,
        marks,
        |(line, _)| *line,
        |(_, earlier), (_, later), was_interim| {
            // A run that has lasted longer than the time since the last report had begun before that.
            let gap = later.printed.zip(earlier.printed).map(|(now, then)| now - then);
            let longest = later.report.whole().milliseconds() as f64 / 1e3;
            let jobs = || earlier.report.jobs.iter().zip(&later.report.jobs);
            gap.is_some_and(|gap| (0.0..longest.max(later.lasted)).contains(&gap))
                && earlier.report.jobs.len() == later.report.jobs.len()
                && jobs().all(|(earlier, later)| has_gone_on(earlier, later))
                && (was_interim
                    || jobs().any(|(earlier, later)| earlier.milliseconds() < later.milliseconds()))
        },
    );
    for at in (0..lines.len()).filter(|at| lines[*at].contains("\"fio version\"")) {
        if !marks.is_taken(at) {
            marks.remark(
                at,
                "this report of fio's is not whole JSON: it is cut short, or has other lines in it",
            );
        }
    }
    reports.into_iter().map(|(line, found)| (line, found.report)).collect()
}
