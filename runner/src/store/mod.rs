//! The run folder: a header written once, and two files that only grow.

mod records;

pub use records::*;

use crate::error::{Blame, Error, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

/// Raised only when an older kmatrix would misread a folder.
pub const FORMAT: u32 = 1;
const HEADER: &str = "run.json";
const TRIALS: &str = "trials.jsonl";
const COMMANDS: &str = "commands.jsonl";

/// A run folder, for reading. It may still be growing.
pub struct Run {
    pub folder: PathBuf,
    pub header: Header,
}

impl Run {
    pub fn open(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let path = folder.join(HEADER);
        let bytes = fs::read(&path)
            .or_input(format_args!("{} is not a run folder: cannot read its {HEADER}", folder.display()))?;
        let damaged = format!("{} is damaged", path.display());
        let Versioned { format } = serde_json::from_slice(&bytes).or_input(&damaged)?;
        if format > FORMAT {
            let folder = folder.display();
            return Err(Error::Input(format!(
                "{folder} has format {format}, and this kmatrix reads up to {FORMAT}; upgrade it"
            )));
        }
        let header: Header = serde_json::from_slice(&bytes).or_input(&damaged)?;
        let plan = &header.plan;
        if plan.comparisons.iter().any(|pair| pair.cell.max(pair.baseline.unwrap_or(0)) >= plan.cells.len()) {
            return Err(Error::Input(format!("{damaged}: a comparison names a cell that is not there")));
        }
        Ok(Self { folder: folder.to_owned(), header })
    }

    /// Streams the finished trials in the order stored.
    pub fn trials(&self) -> Result<impl Iterator<Item = Result<Trial>>> {
        let path = self.folder.join(TRIALS);
        Ok(records(path.clone())?.map(move |trial: Result<Trial>| match trial? {
            trial if trial.cell < self.header.plan.cells.len() => Ok(trial),
            _ => {
                Err(Error::Input(format!("{} has a trial of a cell that is not in {HEADER}", path.display())))
            }
        }))
    }

    /// The config of one of the run's kernels, where it was known.
    pub fn kernel_config(&self, spec: &crate::matrix::KernelSpec) -> Option<String> {
        fs::read_to_string(
            self.config_path(self.header.kernels.iter().position(|kernel| kernel.spec == *spec)?),
        )
        .ok()
    }

    fn config_path(&self, kernel: usize) -> PathBuf {
        self.folder.join(format!(
            "kernels/{}-{}.config",
            kernel + 1,
            crate::text::slug(&self.header.kernels[kernel].spec.name)
        ))
    }

    /// Replaces the report, which is derived and so is the one file that is ever rewritten.
    pub fn save_report(&self, html: &str) -> Result<PathBuf> {
        let path = self.folder.join("report.html");
        fs::write(&path, html).or_host(format_args!("cannot write {}", path.display()))?;
        Ok(path)
    }

    pub fn invocations(&self) -> Result<Vec<Invocation>> {
        records(self.folder.join(COMMANDS))?.collect()
    }
}

/// A last line with no newline is a write that did not finish, and is no record.
fn records<T: DeserializeOwned>(path: PathBuf) -> Result<impl Iterator<Item = Result<T>>> {
    let doing = format!("cannot read {}", path.display());
    let mut file = BufReader::new(File::open(&path).or_input(&doing)?);
    Ok((1..).map_while(move |number: u64| {
        let mut line = Vec::new();
        if let Err(error) = file.read_until(b'\n', &mut line) {
            return Some(Err(error).or_host(&doing));
        }
        let damaged =
            format_args!("{}:{number} is damaged; delete that line to do without it", path.display());
        line.ends_with(b"\n").then(|| serde_json::from_slice(&line).or_input(damaged))
    }))
}

/// The right to add to a run folder. One runner has it at a time.
pub struct Writer {
    pub run: Run,
    trials: File,
    commands: File,
}

impl Writer {
    /// Fails early, before any download, if a new run could not go in `folder`.
    pub fn check_free(folder: &Path) -> Result<()> {
        let name = folder.display();
        if folder.join(HEADER).exists() {
            return Err(Error::Input(format!(
                "{name} already holds a run; carry it on with --resume, or give another --out"
            )));
        }
        // A runner that was killed before it wrote the header leaves only these.
        let ours = |entry: &fs::DirEntry| {
            let name = entry.file_name();
            name == ".run.json"
                || (entry.metadata().is_ok_and(|file| file.len() == 0) && name == TRIALS)
                || name == COMMANDS
        };
        match fs::read_dir(folder)
            .map(|mut entries| entries.all(|entry| entry.is_ok_and(|entry| ours(&entry))))
        {
            Ok(false) => Err(Error::Input(format!("{name} is not empty; give --out a new folder"))),
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(error).or_input(format_args!("cannot use {name}"))
            }
            _ => Ok(()),
        }
    }

    pub fn create(folder: &Path, header: Header, invocation: &Invocation) -> Result<Self> {
        let doing = format!("cannot write the run folder {}", folder.display());
        fs::create_dir_all(folder).or_host(&doing)?;
        let mut writer = Self::lock(Run { folder: folder.to_owned(), header })?;
        Self::check_free(folder)?;
        writer.commands.set_len(0).or_host(&doing)?;
        writer.add_invocation(invocation)?;
        // The header comes last and by a rename: a folder that has one is whole.
        let write_header = || {
            let staged = folder.join(".run.json");
            let mut file = BufWriter::new(File::create(&staged)?);
            serde_json::to_writer_pretty(&mut file, &writer.run.header)?;
            file.into_inner()?.sync_all()?;
            fs::rename(staged, folder.join(HEADER))?;
            File::open(folder)?.sync_all()
        };
        write_header().or_host(&doing)?;
        Ok(writer)
    }

    pub fn lock(run: Run) -> Result<Self> {
        let doing = format!("cannot write the run folder {}", run.folder.display());
        let open = |name: &str| {
            File::options().create(true).read(true).append(true).open(run.folder.join(name)).or_host(&doing)
        };
        let (trials, commands) = (open(TRIALS)?, open(COMMANDS)?);
        match trials.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return Err(Error::Input(format!("{doing}: another kmatrix is running in it")));
            }
            other => other.or_host(&doing)?,
        }
        cut_torn_record(&trials).and_then(|()| cut_torn_record(&commands)).or_host(&doing)?;
        Ok(Self { run, trials, commands })
    }

    /// `kernel` is its place among the header's.
    pub fn add_config(&self, kernel: usize, config: &str) -> Result<()> {
        let path = self.run.config_path(kernel);
        fs::create_dir_all(self.run.folder.join("kernels"))
            .and_then(|()| fs::write(&path, config))
            .or_host(path.display())
    }

    pub fn add_invocation(&mut self, invocation: &Invocation) -> Result<()> {
        append(&mut self.commands, std::slice::from_ref(invocation)).or_host("cannot record the command")
    }

    /// A batch goes in one write, so that trials which took turns are kept together.
    pub fn add_trials(&mut self, trials: &[Trial]) -> Result<()> {
        append(&mut self.trials, trials)
            .or_host(format_args!("cannot store the trials in {}", self.run.folder.display()))
    }

    /// A new folder for one trial's logs, relative to the run's. Those of an unfinished try stay as they are.
    pub fn log_folder(&self, round: u32, cell: usize) -> Result<String> {
        let name = format!(
            "logs/round-{round}/{}-{}",
            cell + 1,
            crate::text::slug(&self.run.header.plan.cells[cell].id)
        );
        let mut names =
            std::iter::once(name.clone()).chain((2..).map(|attempt| format!("{name}.try-{attempt}")));
        let free = names.find(|name| !self.run.folder.join(name).exists()).unwrap_or_default();
        fs::create_dir_all(self.run.folder.join(&free)).or_host(format_args!("cannot make {free}"))?;
        Ok(free)
    }
}

fn append<T: Serialize>(file: &mut File, records: &[T]) -> io::Result<()> {
    let mut lines = Vec::new();
    for record in records {
        serde_json::to_writer(&mut lines, record)?;
        lines.push(b'\n');
    }
    file.write_all(&lines)?;
    file.sync_data()
}

fn cut_torn_record(file: &File) -> io::Result<()> {
    let (mut reader, mut line, mut whole) = (BufReader::new(file), Vec::new(), 0);
    while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        whole += line.len() as u64;
        line.clear();
    }
    file.set_len(whole)
}

#[cfg(test)]
pub mod tests;
