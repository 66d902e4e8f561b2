//! The run folder: a header written once, and files that only grow.

pub mod bisection;
mod exploring;
pub mod findings;
pub mod history;
mod lines;
pub mod profiles;
pub mod recordings;
pub mod secrets;

use crate::atomic;
use kmatrix_core::analysis::{KernelFiles, Summary};
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::KernelSpec;
use kmatrix_core::metric::Metric;
use kmatrix_core::record::{FORMAT, Header, Host, Invocation, Limits, Secrets, Trial};
use kmatrix_core::role::Role;
use kmatrix_core::text::{one_line, slug};
use kmatrix_core::yaml;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

const HEADER: &str = "run.json";
const TRIALS: &str = "trials.jsonl";
const COMMANDS: &str = "commands.jsonl";
const CAPTURES: &str = "captures.jsonl";
const MATRIX: &str = "matrix.yaml";
pub const REPORT: &str = "report.html";
pub const MAIL: &str = "mail.txt";

/// A run folder, for reading. It may still be growing.
pub struct Run {
    pub folder: PathBuf,
    pub header: Header,
}

impl Run {
    /// With no secrets, as every report needs it.
    pub fn open(folder: &Path) -> Result<Self> {
        Self::checked(folder, read_header(folder, HEADER, "a run")?)
    }

    /// With the secrets of its settings, so that it can go on.
    pub fn open_to_resume(folder: &Path) -> Result<Self> {
        Self::checked(folder, read_whole_header(folder, HEADER, "a run")?)
    }

    fn checked(folder: &Path, mut header: Header) -> Result<Self> {
        // Earlier releases kept the newlines in names, and cells of two runs are matched by these.
        header.plan.name = one_line(&header.plan.name);
        for cell in &mut header.plan.cells {
            cell.values.iter_mut().chain([&mut cell.id]).for_each(|label| *label = one_line(label));
        }
        let damaged = format!("{} is damaged", folder.join(HEADER).display());
        let plan = &header.plan;
        if plan.comparisons.iter().any(|pair| pair.cell.max(pair.baseline.unwrap_or(0)) >= plan.cells.len()) {
            return Err(Error::Input(format!("{damaged}: a comparison names a cell that is not there")));
        }
        lines::check_kept(&folder.join(TRIALS))?;
        Ok(Self { folder: folder.to_owned(), header })
    }

    /// Streams the finished trials in the order stored.
    pub fn trials(&self) -> Result<impl Iterator<Item = Result<Trial>>> {
        let path = self.folder.join(TRIALS);
        let time = |text: &str| text.parse::<jiff::Timestamp>().ok();
        // The trials can be judged without the record of the commands.
        let invocations = self.invocations().unwrap_or_default();
        let resumed = Vec::from_iter(invocations.iter().skip(1).filter_map(|resume| time(&resume.started)));
        Ok(lines::read(path.clone())?.map(move |trial: Result<Trial>| {
            let mut trial = trial?;
            if trial.cell >= self.header.plan.cells.len() {
                let why = format!("{} has a trial of a cell that is not in {HEADER}", path.display());
                return Err(Error::Input(why));
            }
            trial.upgrade();
            let resumes = resumed.iter().filter(|resumed| Some(**resumed) <= time(&trial.started)).count();
            trial.resumes = trial.resumes.or(u32::try_from(resumes).ok().filter(|resumes| *resumes > 0));
            Ok(trial)
        }))
    }

    /// The boots that were made for captures. Their samples were not timed.
    pub fn captures(&self) -> Result<Vec<Trial>> {
        let path = self.folder.join(CAPTURES);
        let mut all: Vec<Trial> =
            if path.exists() { lines::read(path)?.collect::<Result<_>>()? } else { Vec::new() };
        all.retain(|trial| trial.cell < self.header.plan.cells.len());
        Ok(all)
    }

    /// Of the trials that are finished by now.
    pub fn summary(&self) -> Result<Summary> {
        self.summary_for(&self.header.plan.metrics)
    }

    /// For judging these metrics, in place of those of the run's own plan.
    pub fn summary_for(&self, metrics: &[Metric]) -> Result<Summary> {
        let mut summary = Summary::for_run(&self.header, metrics);
        self.trials()?.try_for_each(|trial| trial.map(|trial| summary.add(trial)))?;
        Ok(summary)
    }

    /// The whole matrix that it was run from. Imports and the runs of the first release have none.
    pub fn matrix(&self) -> Option<String> {
        let text = fs::read_to_string(self.folder.join(MATRIX)).ok()?;
        // Earlier releases left secrets in it, and writing it again takes them out.
        let tree =
            yaml::parse(yaml::SourceText { name: MATRIX.into(), folder: PathBuf::new(), text }).ok()?;
        Some(yaml::write(&tree))
    }

    /// The config of one of the run's kernels, where it was known.
    pub fn kernel_config(&self, spec: &KernelSpec) -> Option<String> {
        let kernel = self.header.kernels.iter().position(|kernel| kernel.spec == *spec)?;
        fs::read_to_string(self.config_path(kernel)).ok()
    }

    /// What the run kept of the kernel that a cell gives to `role`. `logs` is one of the cell's trials'.
    pub fn kernel_files(&self, cell: usize, role: Role, logs: Option<&str>) -> KernelFiles {
        let mut guests = self.header.plan.cells[cell].settings.iter().flat_map(|settings| settings.guests());
        let config =
            guests.find(|(its, _)| *its == role).and_then(|(_, guest)| self.kernel_config(&guest.kernel));
        // Where a role has several nodes they are numbered, and the first stands for them all.
        let names = [format!("{role}.dmesg"), format!("{role}-1.dmesg")];
        let read =
            |name: &String| fs::read_to_string(secrets::find_logs(&self.folder.join(logs?)).join(name)).ok();
        KernelFiles { config, log: names.iter().find_map(read) }
    }

    fn config_path(&self, kernel: usize) -> PathBuf {
        let name = slug(&self.header.kernels[kernel].spec.name);
        self.folder.join(format!("kernels/{}-{name}.config", kernel + 1))
    }

    /// Replaces the report or the mail, which are derived and so are the only files that are ever rewritten.
    pub fn save_derived(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.folder.join(name);
        atomic::write(&path, text).map(|()| path)
    }

    /// The last part of its folder's path.
    pub fn name(&self) -> String {
        let whole = self.folder.canonicalize().unwrap_or_else(|_| self.folder.clone());
        whole.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// When it began, in UTC and to the second.
    pub fn date(&self) -> Option<String> {
        Some(to_the_second(self.invocations().ok()?.first()?.started.parse().ok()?))
    }

    pub fn invocations(&self) -> Result<Vec<Invocation>> {
        lines::read(self.folder.join(COMMANDS))?.collect()
    }
}

pub fn to_the_second(time: jiff::Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

/// The record of the command that is running now. `load` is the host's load average.
pub fn this_invocation(limits: Limits, load: Option<f64>) -> Invocation {
    Invocation {
        started: jiff::Timestamp::now().to_string(),
        kmatrix: env!("CARGO_PKG_VERSION").into(),
        arguments: std::env::args_os().map(|word| yaml::hide_in_argument(&word.to_string_lossy())).collect(),
        folder: std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned(),
        load,
        limits,
    }
}

fn read_header<T: DeserializeOwned>(folder: &Path, name: &str, kind: &str) -> Result<T> {
    decode_header(folder, name, kind, secrets::decode)
}

/// With the secrets of its settings.
fn read_whole_header<T: DeserializeOwned>(folder: &Path, name: &str, kind: &str) -> Result<T> {
    decode_header(folder, name, kind, |json| secrets::decode_whole(folder, json))
}

fn decode_header<T>(
    folder: &Path,
    name: &str,
    kind: &str,
    decode: impl Fn(&[u8]) -> serde_json::Result<T>,
) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let (path, folder) = (folder.join(name), folder.display());
    let bytes =
        fs::read(&path).or_input(format_args!("{folder} is not {kind} folder: cannot read its {name}"))?;
    let damaged = format!("{} is damaged", path.display());
    let Versioned { format } = serde_json::from_slice(&bytes).or_input(&damaged)?;
    if format > FORMAT {
        return Err(Error::Input(format!(
            "{folder} has format {format}, and this kmatrix reads up to {FORMAT}; upgrade it"
        )));
    }
    decode(&bytes).or_input(damaged)
}

fn write_header(folder: &Path, name: &str, header: &impl Serialize) -> Result<()> {
    let path = folder.join(name);
    let (json, taken_out) = secrets::encode(header, true).or_host(path.display())?;
    // One who cannot read the private file must not remove it by writing the header again.
    if !taken_out.is_empty() || !path.exists() {
        secrets::save(folder, &taken_out)?;
    }
    atomic::write(&path, json)
}

/// Whether a runner that was killed before it wrote a folder's header may have left this in it. `records` names the
/// file that it locks first.
fn is_left_from_a_start(entry: &fs::DirEntry, records: &str) -> bool {
    let name = entry.file_name();
    let has_begun = entry.path().with_file_name(records).metadata().is_ok_and(|file| file.len() == 0);
    atomic::is_leftover(&name)
        || (has_begun && [records, COMMANDS, Secrets::FILE].iter().any(|own| name == *own))
}

/// A new folder for one trial's logs, relative to `folder`. Those of an unfinished try stay as they are.
pub fn log_folder(folder: &Path, round: &str, cell: usize, id: &str) -> Result<String> {
    let name = format!("logs/{round}/{}-{}", cell + 1, slug(&id.replace("://", "-")));
    let mut names = std::iter::once(name.clone()).chain((2..).map(|attempt| format!("{name}.try-{attempt}")));
    let free = names.find(|name| !folder.join(name).exists()).unwrap_or_default();
    fs::create_dir_all(folder.join(&free)).or_host(format_args!("cannot make {free}"))?;
    Ok(free)
}

/// Gives a file of records a name of its own, such as `trials-on-HOST.jsonl`, and puts an empty one in its place.
fn set_aside(path: &Path, host: &str) -> Result<()> {
    if !path.exists() {
        return Ok(());
    }
    let stem = format!("{}-on-{}", path.file_stem().unwrap_or_default().display(), slug(host));
    let stems = std::iter::once(stem.clone()).chain((2..).map(|visit| format!("{stem}.{visit}")));
    let free = stems.map(|stem| path.with_file_name(stem + ".jsonl")).find(|aside| !aside.exists());
    // It is copied and not renamed, so that the folder never lacks the file.
    atomic::write(&free.unwrap_or_default(), fs::read(path).or_host(path.display())?)?;
    atomic::write(path, "")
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
        let ours = |entry: &fs::DirEntry| is_left_from_a_start(entry, TRIALS);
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

    /// Makes a run folder that gets all its trials from `fill`. It appears whole or not at all.
    pub fn create_finished(
        folder: &Path,
        header: Header,
        invocation: &Invocation,
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        Self::check_free(folder)?;
        atomic::make_folder(folder, HEADER, |staged| fill(&mut Self::create(staged, header, invocation)?))
    }

    pub fn create(folder: &Path, header: Header, invocation: &Invocation) -> Result<Self> {
        let doing = format!("cannot write the run folder {}", folder.display());
        fs::create_dir_all(folder).or_host(&doing)?;
        let mut writer = Self::lock(Run { folder: folder.to_owned(), header })?;
        Self::check_free(folder)?;
        writer.commands.set_len(0).or_host(&doing)?;
        writer.add_invocation(invocation)?;
        write_header(folder, HEADER, &writer.run.header)?;
        Ok(writer)
    }

    pub fn lock(run: Run) -> Result<Self> {
        let (trials, commands) =
            (lines::claim(&run.folder.join(TRIALS))?, lines::claim(&run.folder.join(COMMANDS))?);
        Ok(Self { run, trials, commands })
    }

    /// Gives a shard to a host. What another host had measured is set aside, since a comparison stays on one.
    pub fn hand_to(&mut self, host: Host) -> Result<()> {
        let folder = &self.run.folder;
        if let Some(earlier) = self.run.header.host.replace(host) {
            for name in [TRIALS, CAPTURES] {
                set_aside(&folder.join(name), &earlier.name)?;
            }
            self.trials = lines::claim(&folder.join(TRIALS))?;
        }
        write_header(folder, HEADER, &self.run.header)
    }

    /// `kernel` is its place among the header's.
    pub fn add_config(&self, kernel: usize, config: &str) -> Result<()> {
        atomic::write_with_folder(&self.run.config_path(kernel), config)
    }

    pub fn add_matrix(&self, text: &str) -> Result<()> {
        atomic::write(&self.run.folder.join(MATRIX), text)
    }

    pub fn add_invocation(&mut self, invocation: &Invocation) -> Result<()> {
        lines::append(&mut self.commands, std::slice::from_ref(invocation))
            .or_host("cannot record the command")
    }

    pub fn add_captures(&mut self, trials: &[Trial]) -> Result<()> {
        let path = self.run.folder.join(CAPTURES);
        lines::append(&mut lines::claim(&path)?, trials).or_host(path.display())
    }

    /// A batch goes in one write, so that trials which took turns are kept together.
    pub fn add_trials(&mut self, trials: &[Trial]) -> Result<()> {
        lines::append(&mut self.trials, trials)
            .or_host(format_args!("cannot store the trials in {}", self.run.folder.display()))
    }
}

#[cfg(test)]
pub mod tests;
