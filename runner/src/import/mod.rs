//! Other tools' results as a run folder. Each table is a cell, or a round of the side that its file is on.

mod bonnie;
mod captions;
mod counts;
mod dd;
mod document;
mod fio;
mod iozone;
mod likeness;
mod starter;
mod table;
#[cfg(test)]
mod tests;

use crate::store::{self, Writer};
use document::Marks;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::{Cell, Comparison, Count, Measure, Plan, Settings};
use kmatrix_core::record::{FORMAT, Header, Limits, MountRecord, Trial};
use kmatrix_core::stats::verdict::Thresholds;
use kmatrix_core::units::{Bytes, MIB, Span};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use table::Table;

const MAX_FILE: u64 = 64 * MIB;
const MAX_TABLES: usize = 10_000;

/// Each finds one tool's tables among the lines, and marks those that it understands. The later ones do not see them.
type Reader = fn(&[String], &mut Marks) -> Vec<Table>;

const READERS: [Reader; 7] = [
    fio::tables,
    bonnie::tables,
    counts::nfsiostat::tables,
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
    captions::name_tables(&mut tables, &lines, &mut marks);
    let remarks = marks.into_remarks(&lines);
    match tables.len() {
        0 => {
            let nothing =
                "it holds no results of iozone, fio, bonnie++, dd, nfsstat, nfsiostat or mountstats";
            Err(remarks.first().map_or(nothing.into(), |first| format!("{first}; so {nothing}")))
        }
        1..=MAX_TABLES => Ok(FileContents { tables, remarks }),
        _ => Err(format!("it holds more than {MAX_TABLES} tables; split it")),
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

    /// Of files, and of those in folders.
    pub fn side(name: &str, paths: &[PathBuf]) -> Result<Self> {
        let mut all = Vec::new();
        for path in paths {
            match Self::at(path)? {
                Self::File(file) => all.push(file),
                Self::Side { files, .. } => all.extend(files),
            }
        }
        Ok(Self::Side { name: name.into(), files: all })
    }
}

/// A file's tables, of which there is at least one.
fn contents_of(file: &Path) -> Result<(&Path, FileContents)> {
    let bytes = kmatrix_core::text::read_bytes(file, MAX_FILE)
        .or_input(format_args!("cannot read {}", file.display()))?;
    Ok((file, read(&bytes).or_input(format_args!("cannot import {}", file.display()))?))
}

/// A trial for each table, with the title of its cell. The first has the remarks on the file.
fn trials_in((file, FileContents { tables, mut remarks }): (&Path, FileContents)) -> Vec<(String, Trial)> {
    let trial = |mut table: Table| {
        let caveat = table.flag_cached();
        let remarks = remarks.drain(..).map(|remark| format!("{}, {remark}", file.display())).collect();
        let title =
            table.title.unwrap_or_else(|| file.file_stem().unwrap_or_default().to_string_lossy().into());
        let mount =
            table.options.map(|options| MountRecord { fstype: "nfs".into(), options, readahead_kib: None });
        (title, Trial { samples: table.samples, mount, caveat, remarks, ..Trial::default() })
    };
    tables.into_iter().map(trial).collect()
}

/// The files of each input. One that a side names twice is one run, and none can be a run of two sides.
fn files_of(inputs: &[Input]) -> Result<Vec<Vec<&Path>>> {
    let (mut all, mut sides) = (Vec::new(), HashMap::new());
    for (side, input) in inputs.iter().enumerate() {
        let files = match input {
            Input::File(file) => {
                all.push(vec![file.as_path()]);
                continue;
            }
            Input::Side { files, .. } => files,
        };
        let mut own = Vec::new();
        for file in files {
            let earlier = sides.insert(file.canonicalize().unwrap_or_else(|_| file.clone()), side);
            if earlier.is_some_and(|earlier| earlier != side) {
                return Err(Error::Input(format!(
                    "{} is on two sides; name it only for its own",
                    file.display()
                )));
            }
            own.extend(earlier.is_none().then_some(file.as_path()));
        }
        all.push(own);
    }
    Ok(all)
}

/// Each cell stands against the first that has one of its tests. One that shares none with any stands against the very
/// first, so that the report names it.
fn comparisons(trials: &[Trial], cells: usize) -> Vec<Comparison> {
    let (mut firsts, mut baselines) = (HashMap::new(), Vec::from_iter(0..cells));
    for Trial { cell, samples, .. } in trials {
        for sample in samples {
            let first = *firsts.entry((&sample.workload, &sample.test)).or_insert(*cell);
            baselines[*cell] = baselines[*cell].min(first);
        }
    }
    let followed: HashSet<usize> =
        (0..cells).filter(|it| baselines[*it] != *it).map(|it| baselines[it]).collect();
    let comparison = |cell: usize| {
        let baseline =
            Some(baselines[cell]).filter(|it| *it != cell).or((!followed.contains(&cell)).then_some(0))?;
        Some(Comparison { axis: "table".into(), cell, baseline: Some(baseline), obstacle: None })
    };
    (1..cells).filter_map(comparison).collect()
}

/// Makes the run folder `out`. If two mounts are compared, it gives the path of a matrix that is like them.
pub fn import(inputs: &[Input], out: &Path) -> Result<Option<PathBuf>> {
    Writer::check_free(out)?;
    let each = files_of(inputs)?.into_iter().map(|files| files.into_iter().map(contents_of).collect());
    let mut contents: Vec<Vec<(&Path, FileContents)>> = each.collect::<Result<_>>()?;
    likeness::name_alike_only_what_is_alike(
        contents.iter_mut().flatten().flat_map(|(_, it)| &mut it.tables).collect(),
    );
    let (mut cells, mut trials) = (Vec::new(), Vec::new());
    let mut add_cell = |title: &str, rounds: Vec<Trial>| {
        let (cell, id) = (cells.len(), format!("{} {title}", cells.len() + 1));
        trials.extend(rounds.into_iter().zip(1..).map(|(trial, round)| Trial { cell, round, ..trial }));
        cells.push(Cell { values: vec![id.clone()], id, settings: None });
    };
    for (input, files) in inputs.iter().zip(contents) {
        let tables = files.into_iter().flat_map(trials_in);
        match input {
            Input::File(_) => tables.for_each(|(title, trial)| add_cell(&title, vec![trial])),
            Input::Side { name, .. } => add_cell(name, tables.map(|(_, trial)| trial).collect()),
        }
    }
    let mut header = header(comparisons(&trials, cells.len()), cells);
    header.plan.unpaired = inputs.iter().any(|input| matches!(input, Input::Side { .. }));
    let invocation = store::this_invocation(Limits::firm(header.plan.rounds, None), None);
    let starter = starter::matrix(&header.plan, &trials);
    Writer::create_finished(out, header, &invocation, |writer| {
        starter.iter().try_for_each(|text| writer.run.save_derived(starter::FILE, text).map(drop))?;
        writer.add_trials(&trials)
    })?;
    Ok(starter.map(|_| out.join(starter::FILE)))
}

fn header(comparisons: Vec<Comparison>, cells: Vec<Cell<Option<Settings>>>) -> Header {
    let plan = Plan {
        name: "import".into(),
        axes: vec!["table".into()],
        comparisons,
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
        asks_upgrade: false,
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
