//! Other tools' results as a run folder. Each table is a cell, or a round of the side that its file is on.

mod bonnie;
mod counts;
mod dd;
mod document;
mod fio;
mod iozone;
mod table;
#[cfg(test)]
mod tests;

use crate::store::{self, Writer};
use document::Marks;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::{Cell, Comparison, Count, Measure, Plan, Settings};
use kmatrix_core::record::{FORMAT, Header, Limits, Trial};
use kmatrix_core::stats::verdict::Thresholds;
use kmatrix_core::units::{Bytes, MIB, Span};
use std::path::{Path, PathBuf};
use table::Table;

const MAX_FILE: u64 = 64 * MIB;
const MAX_TABLES: usize = 10_000;

/// Each finds one tool's tables among the lines, and marks those that it understands. The later ones do not see them.
type Reader = fn(&[String], &mut Marks) -> Vec<Table>;

const READERS: [Reader; 6] = [
    fio::tables,
    bonnie::tables,
    counts::mountstats::tables,
    counts::nfsstat::tables,
    dd::tables,
    iozone::tables,
];

#[derive(Debug)]
pub struct FileContents {
    tables: Vec<Table>,
    /// Each starts with its line's number.
    remarks: Vec<String>,
}

pub fn read(bytes: &[u8]) -> Result<FileContents, String> {
    let mut lines = document::lines(bytes)?;
    let (mut marks, mut tables) = (Marks::new(lines.len()), Vec::new());
    for reader in READERS {
        tables.extend(reader(&lines, &mut marks));
        lines.iter_mut().enumerate().filter(|(at, _)| marks.is_taken(*at)).for_each(|(_, line)| line.clear());
    }
    tables.sort_by_key(|table| table.line);
    name_by_captions(&mut tables, &lines);
    let remarks = marks.into_remarks(&lines);
    match tables.len() {
        0 => {
            let nothing = "it holds no results of iozone, fio, bonnie++, dd, nfsstat or mountstats";
            Err(remarks.first().map_or(nothing.into(), |first| format!("{first}; so {nothing}")))
        }
        1..=MAX_TABLES => Ok(FileContents { tables, remarks }),
        _ => Err(format!("it holds more than {MAX_TABLES} tables; split it")),
    }
}

/// Where there are several tables, a line such as `Before:` names the next one that has no title of its own.
fn name_by_captions(tables: &mut [Table], prose: &[String]) {
    let (mut from, has_several) = (0, tables.len() > 1);
    for table in tables.iter_mut().filter(|_| has_several) {
        let caption = prose[from..table.line].iter().rfind(|line| line.ends_with(':'));
        table.title = table.title.take().or(caption.map(|line| table::title(line)));
        from = table.line;
    }
}

/// What becomes one cell or several.
pub enum Input {
    /// Each of its tables is a cell.
    File(PathBuf),
    /// One cell, for which each table of these files is one run.
    Side { name: String, files: Vec<PathBuf> },
}

impl Input {
    /// A folder is a side, with the files in it.
    pub fn at(path: &Path) -> Result<Self> {
        if !path.is_dir() {
            return Ok(Self::File(path.to_owned()));
        }
        let entries = std::fs::read_dir(path).and_then(|entries| entries.map(|it| Ok(it?.path())).collect());
        let mut files: Vec<PathBuf> = entries.or_input(format_args!("cannot read {}", path.display()))?;
        files.retain(|file| {
            file.is_file() && !file.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b".")
        });
        files.sort();
        if files.is_empty() {
            return Err(Error::Input(format!("the folder {} has no files to import", path.display())));
        }
        Ok(Self::Side { name: path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into(), files })
    }
}

/// A trial for each table, with the title of its cell. The first has the remarks on the file.
fn trials_in(file: &Path) -> Result<Vec<(String, Trial)>> {
    let bytes = kmatrix_core::text::read_bytes(file, MAX_FILE)
        .or_input(format_args!("cannot read {}", file.display()))?;
    let FileContents { tables, mut remarks } =
        read(&bytes).or_input(format_args!("cannot import {}", file.display()))?;
    let trial = |mut table: Table| {
        let caveat = table.flag_cached();
        let remarks = remarks.drain(..).map(|remark| format!("{}, {remark}", file.display())).collect();
        let title =
            table.title.unwrap_or_else(|| file.file_stem().unwrap_or_default().to_string_lossy().into());
        (title, Trial { samples: table.samples, caveat, remarks, ..Trial::default() })
    };
    Ok(tables.into_iter().map(trial).collect())
}

/// Makes the run folder `out`. The first cell is the baseline of the others.
pub fn import(inputs: &[Input], out: &Path) -> Result<()> {
    Writer::check_free(out)?;
    let (mut cells, mut trials) = (Vec::new(), Vec::new());
    let mut add_cell = |title: &str, rounds: Vec<Trial>| {
        let (cell, id) = (cells.len(), format!("{} {title}", cells.len() + 1));
        trials.extend(rounds.into_iter().zip(1..).map(|(trial, round)| Trial { cell, round, ..trial }));
        cells.push(Cell { values: vec![id.clone()], id, settings: None });
    };
    for input in inputs {
        match input {
            Input::File(file) => {
                trials_in(file)?.into_iter().for_each(|(title, trial)| add_cell(&title, vec![trial]))
            }
            Input::Side { name, files } => {
                let tables = files.iter().map(|file| trials_in(file)).collect::<Result<Vec<_>>>()?;
                add_cell(name, tables.into_iter().flatten().map(|(_, trial)| trial).collect());
            }
        }
    }
    let mut header = header(cells);
    header.plan.unpaired = inputs.iter().any(|input| matches!(input, Input::Side { .. }));
    let invocation = store::this_invocation(Limits { rounds: header.plan.rounds, budget: None }, None);
    Writer::create_finished(out, header, &invocation, |writer| writer.add_trials(&trials))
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
        clock: Default::default(),
        thresholds: Thresholds::TIME,
        rounds: Count::Fixed(1),
        repeats: Count::Fixed(1),
        short_file: Bytes(0),
        budget: Span::default(),
        show: Vec::new(),
        profile: Default::default(),
        capture: Default::default(),
        unpaired: false,
        suspects: Default::default(),
    };
    Header {
        format: FORMAT,
        host: None,
        kernels: Vec::new(),
        inputs: Default::default(),
        tag: String::new(),
        shard: None,
        merged: Vec::new(),
        node_chooses_link: false,
        check: None,
        exploring: None,
        build_rules: Default::default(),
        plan,
    }
}
