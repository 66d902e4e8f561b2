//! What nfsiostat prints: for each mount, the rates of its READ and WRITE calls.

use crate::import::document::Marks;
use crate::import::table::{Table, sample, title};
use kmatrix_core::metric::collector::rpc;
use kmatrix_core::metric::{Metrics, work};
use kmatrix_core::role::Role;
use std::collections::HashMap;

const OPERATIONS: [(&str, &str); 2] = [("read:", "READ"), ("write:", "WRITE")];

/// One row. The first two are for each second, and the times are means over its calls.
#[derive(Clone, Copy)]
struct Row {
    calls: f64,
    kib: f64,
    round_trip_ms: f64,
    /// Versions before 2.3 do not print it.
    queue_ms: Option<f64>,
}

/// The reports on one mount that one command printed.
#[derive(Default)]
struct Reports {
    line: usize,
    mount: Option<String>,
    /// For each of the [`OPERATIONS`].
    rows: [Vec<Row>; 2],
}

/// The row under a heading, and the line after it. Mail may have wrapped both.
fn row_at(lines: &[String], heading: usize) -> Option<(Row, usize)> {
    let is_figures = |line: &String| line.trim_start().starts_with(|c: char| c.is_ascii_digit() || c == '(');
    let first = (heading + 1..lines.len()).take(3).find(|at| is_figures(&lines[*at]))?;
    let has_queue = lines[heading..first].iter().any(|line| line.contains("queue"));
    let only_figures = |line: &&String| is_figures(line) && !line.contains(char::is_alphabetic);
    let rows = Vec::from_iter(lines[first..].iter().take(3).take_while(only_figures));
    let words = rows.iter().flat_map(|line| line.split_whitespace()).filter(|word| !word.starts_with('('));
    // Each figure but a count has three decimals, so one with fewer has been cut.
    let figure = |word: &str| {
        word.parse::<f64>().ok().filter(|_| word.split_once('.').is_some_and(|it| it.1.len() == 3))
    };
    let figures = Vec::from_iter(words.map(figure));
    let [Some(calls), Some(kib), Some(_), None, Some(round_trip_ms), Some(_), ..] = figures[..] else {
        return None;
    };
    let queue_ms = figures.get(6).copied().flatten().filter(|_| has_queue);
    Some((Row { calls, kib, round_trip_ms, queue_ms }, first + rows.len()))
}

pub fn tables(lines: &[String], marks: &mut Marks) -> Vec<Table> {
    let (mut all, mut open) = (Vec::<Reports>::new(), HashMap::new());
    let mut heading: Option<(usize, String)> = None;
    for (at, line) in lines.iter().map(|line| line.trim()).enumerate() {
        let operation =
            OPERATIONS.iter().position(|(label, _)| line.starts_with(label) && line.contains("ops/s"));
        if let Some((_, place)) = line.split_once(" mounted on ").filter(|_| line.ends_with(':')) {
            heading = Some((at, title(place.trim_end_matches(':'))));
        } else if line.contains("rpc bklog") {
            (at..lines.len()).take(2).for_each(|line| marks.take(line));
        } else if let Some(operation) = operation {
            let Some((row, end)) = row_at(lines, at) else {
                marks.remark(at, "this row of nfsiostat's is cut short, so its figures are left out");
                continue;
            };
            (at..end).chain(heading.as_ref().map(|(line, _)| *line)).for_each(|line| marks.take(line));
            let (line, mount) = heading.clone().map_or((at, None), |(line, mount)| (line, Some(mount)));
            let place = *open.entry(mount.clone()).or_insert(all.len());
            all.extend((place == all.len()).then(|| Reports { line, mount, ..Reports::default() }));
            all[place].rows[operation].push(row);
        } else if line.contains(char::is_alphabetic) && !marks.is_taken(at) && !is_of_other_option(line) {
            // Words between two reports mean that the command was run again.
            open.clear();
            heading = None;
        }
    }
    all.into_iter().filter_map(|reports| table(reports, marks)).collect()
}

/// With `-a`, `-d` or `-p`, a report has lines such as `12 VFS opens`, and rows for other operations.
fn is_of_other_option(line: &str) -> bool {
    line.contains("ops/s")
        || (line.starts_with(|c: char| c.is_ascii_digit()) && !line.ends_with(':') && line.contains(' '))
}

fn table(Reports { line, mount, rows }: Reports, marks: &mut Marks) -> Option<Table> {
    if rows.iter().any(|rows| rows.len() > 1) {
        marks.remark(
            line,
            "nfsiostat's first report is of all the time since the mount, so only the later ones are used",
        );
    }
    let of_operation = |(rows, (_, operation)): (&Vec<Row>, (&str, &str))| {
        let rows = rows.get(usize::from(rows.len() > 1)..)?;
        let sum = |of: &dyn Fn(&Row) -> Option<f64>| rows.iter().map(of).sum::<Option<f64>>();
        let (calls, reports) = (sum(&|row| Some(row.calls)).filter(|calls| *calls > 0.0)?, rows.len() as f64);
        let seconds =
            |of: fn(&Row) -> Option<f64>| Some(sum(&|row| Some(of(row)? * row.calls))? / calls / 1e3);
        let figures = [
            (work::THROUGHPUT.metric(), sum(&|row| Some(row.kib * 1024.0 / reports))),
            (work::RATE.metric(), Some(calls / reports)),
            (rpc::ROUND_TRIP.of(Role::Client, operation), seconds(|row| Some(row.round_trip_ms))),
            (rpc::QUEUE.of(Role::Client, operation), seconds(|row| row.queue_ms)),
        ];
        let metrics: Metrics =
            figures.into_iter().filter_map(|(metric, value)| Some((metric, value?))).collect();
        Some(sample("nfsiostat", operation, [None; 2], metrics))
    };
    let samples = Vec::from_iter(rows.iter().zip(OPERATIONS).filter_map(of_operation));
    (!samples.is_empty()).then(|| Table { line, mount, samples, ..Table::default() })
}
