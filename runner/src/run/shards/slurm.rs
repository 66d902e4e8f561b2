//! Runs shards as a Slurm job array. Whether one is done is read from its files, since Slurm may keep no accounts.

use crate::context::{Context, Extent};
use crate::process;
use crate::provision::cache;
use crate::run::is_finished;
use crate::runtime::block_on;
use crate::store::Run;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::text::quoted;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

/// Slurm's usual limit on an array's indexes.
pub const MAX_SHARDS: usize = 1000;
/// In the shards' folder, so that a later command finds the jobs too.
const CLUSTERS: &str = "clusters";
const TRIES: u32 = 4;
const POLL: Duration = Duration::from_secs(2);
/// How long the controller may be away.
const OUTAGE: Duration = Duration::from_secs(600);
/// How long the queue may stand still.
const STANDSTILL: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct JobArray {
    pub context: Context,
    /// It holds `shard-1` and so on, and the nodes must see it under the same path.
    pub folder: PathBuf,
    pub shards: usize,
    /// Its jobs' name, by which a later command finds them again.
    pub name: String,
    pub cache: PathBuf,
    /// For `kmatrix run`, and for `sbatch`.
    pub run_flags: Vec<String>,
    pub sbatch_flags: Vec<String>,
}

pub fn shard_folder(folder: &Path, index: usize) -> PathBuf {
    folder.join(format!("shard-{index}"))
}

pub fn shard_log(folder: &Path, index: usize) -> PathBuf {
    folder.join(format!("shard-{index}.log"))
}

fn call(context: &Context, program: &str, arguments: &[String], input: &str) -> Result<Output> {
    let mut command = Command::new(program);
    command.args(arguments);
    // A user's own filters, such as SQUEUE_PARTITION, would hide our jobs.
    let is_filter = |name: &str| name.starts_with("SQUEUE_") || name.starts_with("SCANCEL_");
    for (name, _) in std::env::vars_os().filter(|(name, _)| is_filter(&name.to_string_lossy())) {
        command.env_remove(name);
    }
    process::output(context, command, input.as_bytes(), Duration::from_secs(300))
}

/// What a program printed, if it succeeded.
fn printed(program: &str, output: Output) -> Result<String> {
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => {
            Err(Error::Host(format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim())))
        }
    }
}

/// The partitions that a job can be sent to, hidden ones too. It fails if Slurm does not answer.
pub fn partitions(context: &Context) -> Result<Vec<String>> {
    let arguments = ["--all", "--noheader", "--format=%R"].map(str::to_owned);
    Ok(printed("sinfo", call(context, "sinfo", &arguments, "")?)?
        .split_whitespace()
        .map(str::to_owned)
        .collect())
}

impl JobArray {
    fn submit(&self, indexes: &[usize]) -> Result<()> {
        let word = |path: &Path| quoted(&path.to_string_lossy());
        let program = std::env::current_exe().or_host("cannot find this program")?;
        let flags: Vec<String> = self.run_flags.iter().map(|flag| quoted(flag)).collect();
        let script = format!(
            "#!/bin/sh\nKMATRIX_CACHE={} exec {} run --resume \"shard-$SLURM_ARRAY_TASK_ID\" --anew-if-elsewhere {}\n",
            word(&self.cache),
            word(&program),
            flags.join(" ")
        );
        let list: Vec<String> = indexes.iter().map(usize::to_string).collect();
        // A node to itself, since a neighbour would be noise. Slurm's own requeueing would race with ours.
        let ours =
            ["--exclusive", "--no-requeue", "--nodes=1", "--output=shard-%a.log", "--open-mode=append"]
                .map(str::to_owned);
        let placed = [
            "--parsable".to_owned(),
            format!("--job-name={}", self.name),
            format!("--array={}", list.join(",")),
            format!("--chdir={}", self.folder.display()),
        ];
        let arguments = [&ours[..], &self.sbatch_flags, &placed].concat();
        let job = printed("sbatch", call(&self.context, "sbatch", &arguments, &script)?)?;
        let mut clusters = self.clusters();
        if clusters.insert(job.trim().split_once(';').map_or("", |(_, cluster)| cluster).to_owned()) {
            let (file, lines) = (
                self.folder.join(CLUSTERS),
                String::from_iter(clusters.iter().map(|name| format!("{name}\n"))),
            );
            crate::atomic::write(&file, lines)?;
        }
        Ok(())
    }

    /// Those that have been given a job. The local one has an empty name.
    fn clusters(&self) -> BTreeSet<String> {
        let listed = std::fs::read_to_string(self.folder.join(CLUSTERS)).unwrap_or_default();
        listed.lines().chain([""]).map(str::to_owned).collect()
    }

    /// For each cluster, the options that pick our jobs there.
    fn selections(&self) -> impl Iterator<Item = Vec<String>> {
        self.clusters().into_iter().map(|cluster| {
            let elsewhere = (!cluster.is_empty()).then(|| format!("--clusters={cluster}"));
            elsewhere.into_iter().chain([format!("--name={}", self.name)]).collect()
        })
    }

    /// The shards that wait or run.
    fn queued(&self) -> Result<BTreeSet<usize>> {
        let each = self.selections().map(|selection| self.queued_in(selection));
        Ok(each.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn queued_in(&self, mut arguments: Vec<String>) -> Result<Vec<usize>> {
        // Without --all, a job in a hidden partition is not listed.
        arguments.extend(["--all", "--noheader", "--array", "--format=%K"].map(str::to_owned));
        let start = Instant::now();
        loop {
            match call(&self.context, "squeue", &arguments, "").and_then(|output| printed("squeue", output)) {
                // It failed or took too long, as it does while the controller is away.
                Err(Error::Host(_)) if start.elapsed() < OUTAGE => block_on(self.context.sleep(5 * POLL))?,
                listing => {
                    return Ok(listing?.lines().filter_map(|index| index.trim().parse().ok()).collect());
                }
            }
        }
    }

    fn follow(&self) -> Result<()> {
        let task = self.context.begin(
            format!("waiting for Slurm's jobs named {}", self.name),
            Extent::Steps(self.shards as u64),
        );
        let (mut open, mut tries, mut moved): (BTreeSet<usize>, _, _) =
            ((1..=self.shards).collect(), vec![0; self.shards + 1], Instant::now());
        while !open.is_empty() {
            // The queue first: a job that ends between the two looks has written its files by then.
            let (queued, mut lost) = (self.queued()?, Vec::new());
            for index in open.clone().difference(&queued).copied() {
                moved = Instant::now();
                if is_finished(&Run::open(&shard_folder(&self.folder, index))?)? {
                    open.remove(&index);
                    continue;
                }
                let log = shard_log(&self.folder, index);
                if tries[index] == TRIES {
                    let said = String::from_utf8_lossy(&std::fs::read(&log).unwrap_or_default())
                        .lines()
                        .last()
                        .unwrap_or("nothing")
                        .to_owned();
                    return Err(Error::Host(format!(
                        "shard {index} did not finish in {TRIES} jobs; the last said: {said} (see {})",
                        log.display()
                    )));
                }
                if tries[index] > 0 {
                    self.context.note(format!(
                        "shard {index} left the queue unfinished, and is submitted again; its log: {}",
                        log.display()
                    ));
                }
                tries[index] += 1;
                lost.push(index);
            }
            if !lost.is_empty() {
                self.submit(&lost)?;
            }
            if moved.elapsed() > STANDSTILL {
                return Err(Error::Host("no job has ended for a week".into()));
            }
            task.advance((self.shards - open.len()) as u64, "shards done");
            block_on(self.context.sleep(if open.is_empty() { Duration::ZERO } else { POLL }))?;
        }
        Ok(())
    }

    /// Removes the shards and their logs, and then their folder unless the user has something else in it.
    pub fn remove_files(&self) -> std::io::Result<()> {
        let of_shard = |index| [shard_folder(&self.folder, index), shard_log(&self.folder, index)];
        let mut files = (1..=self.shards).flat_map(of_shard).chain([self.folder.join(CLUSTERS)]);
        files.try_for_each(|file| cache::remove(&file))?;
        let _ = std::fs::remove_dir(&self.folder);
        Ok(())
    }

    /// Until every shard is finished. If it cannot be, no job is left in the queue.
    pub fn run(&self) -> Result<()> {
        self.follow().inspect_err(|_| {
            for selection in self.selections() {
                let _ = call(&self.context.uncancellable(), "scancel", &selection, "");
            }
        })
    }
}
