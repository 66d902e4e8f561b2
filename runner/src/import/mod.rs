//! Other tools' results as a run folder: each table is a cell.

mod bonnie;
mod fio;
mod iozone;
#[cfg(test)]
mod tests;

use crate::store::{self, Writer};
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::{Cell, Comparison, Count, Measure, Plan, Settings};
use kmatrix_core::metric::{Metrics, work};
use kmatrix_core::record::{FORMAT, Header, Limits, Sample, Trial};
use kmatrix_core::stats::median;
use kmatrix_core::stats::verdict::Thresholds;
use kmatrix_core::units::{Bytes, MIB, Span};
use std::path::{Path, PathBuf};

const MAX_FILE: u64 = 64 * MIB;

#[derive(Debug, Default)]
pub struct Table {
    /// What the file says above it, if anything.
    title: Option<String>,
    samples: Vec<Sample>,
}

fn sample(
    workload: &str,
    test: &str,
    size: Option<Bytes>,
    record: Option<Bytes>,
    metrics: Metrics,
) -> Sample {
    Sample {
        workload: workload.into(),
        test: test.into(),
        size,
        record,
        turn: 1,
        metrics,
        ..Sample::default()
    }
}

/// An error starts with its line number, where it has one.
pub fn tables(text: &str) -> Result<Vec<Table>, String> {
    // Mail quotes each line, and a web page makes spaces that do not break.
    let unquoted = |line: &str| {
        let quoting = line.find(|c: char| c != '>' && c != ' ').map_or(line, |end| &line[..end]);
        line[quoting.rfind('>').map_or(0, |last| last + 1)..].replace('\u{a0}', " ").trim_end().to_owned()
    };
    let lines: Vec<String> = text.lines().map(unquoted).collect();
    if fio::is_report(&lines) {
        return Ok(vec![fio::table(&lines)?]);
    }
    let found = match bonnie::tables(&lines)? {
        none if none.is_empty() => iozone::tables(&lines)?,
        found => found,
    };
    if found.is_empty() {
        Err("it holds no iozone table, fio JSON or bonnie++ CSV".into())
    } else {
        Ok(found)
    }
}

/// Over a network, reading and writing meet the same limit. One that is many times the other never left the client.
fn flag_cached(table: &mut Table) -> Option<String> {
    const TOO_GOOD: f64 = 5.0;
    let speed = |tests: &[&str]| {
        let own: Vec<&Sample> =
            table.samples.iter().filter(|sample| tests.contains(&sample.test.as_str())).collect();
        // Small files are ruled by the cost of a commit, so the larger half tells.
        let middle = median(own.iter().map(|sample| sample.size.map_or(0.0, |size| size.0 as f64)))?;
        median(
            own.iter()
                .filter(|sample| sample.size.map_or(0.0, |size| size.0 as f64) >= middle)
                .filter_map(|sample| sample.metrics.get(&work::THROUGHPUT.metric()).copied()),
        )
    };
    let (reads, writes) = (["read", "reread", "block-read"], ["write", "rewrite", "block-write"]);
    let (read, written) = (speed(&reads)?, speed(&writes)?);
    let (tests, note) = match read / written {
        ratio if ratio > TOO_GOOD => {
            (reads, format!("sequential reads look cached: they are {ratio:.0} times as fast as writes"))
        }
        ratio if ratio < 1.0 / TOO_GOOD => (
            writes,
            format!("sequential writes look cached: they are {:.0} times as fast as reads", 1.0 / ratio),
        ),
        _ => return None,
    };
    table
        .samples
        .iter_mut()
        .filter(|sample| tests.contains(&sample.test.as_str()))
        .for_each(|sample| sample.note.clone_from(&note));
    Some(note)
}

/// Makes the run folder `out`. The first table is the baseline of the others.
pub fn import(files: &[PathBuf], out: &Path) -> Result<()> {
    Writer::check_free(out)?;
    let (mut cells, mut trials) = (Vec::new(), Vec::new());
    for file in files {
        let text = kmatrix_core::text::read(file, MAX_FILE)
            .or_input(format_args!("cannot read {}", file.display()))?;
        let tables =
            tables(&text).map_err(|why| Error::Input(format!("cannot import {}: {why}", file.display())))?;
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        for mut table in tables {
            let id = format!("{} {}", cells.len() + 1, table.title.as_deref().unwrap_or(&stem));
            let caveat = flag_cached(&mut table);
            trials.push(Trial {
                cell: cells.len(),
                round: 1,
                samples: table.samples,
                caveat,
                ..Trial::default()
            });
            cells.push(Cell { values: vec![id.clone()], id, settings: None });
        }
    }
    let header = header(cells);
    let invocation = store::this_invocation(Limits { rounds: header.plan.rounds, budget: None }, None);
    Writer::create(out, header, &invocation)?.add_trials(&trials)
}

fn header(cells: Vec<Cell<Option<Settings>>>) -> Header {
    let plan = Plan {
        name: "import".into(),
        axes: vec!["table".into()],
        comparisons: (1..cells.len())
            .map(|cell| Comparison { axis: "table".into(), cell, baseline: Some(0), obstacle: None })
            .collect(),
        cells,
        judge: Vec::new(),
        metrics: Vec::new(),
        until: Default::default(),
        measure: Measure::Time,
        thresholds: Thresholds::TIME,
        rounds: Count::Fixed(1),
        repeats: Count::Fixed(1),
        short_file: Bytes(0),
        budget: Span::default(),
        show: Vec::new(),
        profile: Default::default(),
        capture: Default::default(),
        unpaired: false,
    };
    Header {
        format: FORMAT,
        host: None,
        kernels: Vec::new(),
        inputs: Default::default(),
        tag: String::new(),
        shard: None,
        merged: Vec::new(),
        plan,
    }
}
