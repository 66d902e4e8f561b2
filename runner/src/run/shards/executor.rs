//! A run under Slurm. Every kernel is got here, once, and the nodes find a folder each that they only have to resume.

use super::merge;
use super::slurm::{JobArray, MAX_SHARDS, shard_folder, shard_log};
use crate::provision::{Provisioner, kernel};
use crate::run::active::create_folder;
use crate::run::{RunOptions, new_folder, prepare};
use crate::store::{Run, Writer};
use crate::vm::Hypervisor;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::Plan;
use kmatrix_core::record::Header;
use kmatrix_core::rounds::shard::{ShardNumber, groups, shard};
use std::path::{Path, PathBuf};

pub struct SlurmOptions {
    /// `None` for one shard for each group of compared cells.
    pub shards: Option<u16>,
    pub sbatch_flags: Vec<String>,
}

pub struct SlurmRun {
    /// Where the merged run will be.
    pub out: PathBuf,
    array: JobArray,
}

fn shard_count(plan: &Plan, asked: Option<u16>) -> usize {
    let mut guests = plan.cells.iter().flat_map(|cell| cell.settings.all_guests());
    // Two jobs would take an appliance from under each other.
    if guests.any(|(_, guest)| guest.appliance.is_some()) {
        return 1;
    }
    asked.map_or(MAX_SHARDS, usize::from).min(groups(plan).len()).min(MAX_SHARDS)
}

impl SlurmRun {
    /// Makes the shards' folders, or takes up those that are there. `home` is the matrix's folder.
    pub fn prepare(
        provisioner: &Provisioner,
        plan: &Plan,
        home: &Path,
        options: &RunOptions,
        slurm: SlurmOptions,
    ) -> Result<Self> {
        let out = options.out.clone().unwrap_or_else(|| new_folder(&plan.name));
        Writer::check_free(&out)?;
        let mut name =
            std::path::absolute(&out).or_input("--out")?.components().collect::<PathBuf>().into_os_string();
        name.push(".shards");
        let (folder, shards) = (PathBuf::from(name), shard_count(plan, slurm.shards));
        for index in 1..=shards {
            let (own, (part, shard)) =
                (shard_folder(&folder, index), shard(plan, ShardNumber(index, shards), home));
            match Run::open(&own) {
                Ok(earlier) if earlier.header.shard.as_ref() == Some(&shard) => {
                    provisioner.context.note(format!("going on with {}, as it was begun", own.display()));
                }
                Ok(_) => {
                    let why =
                        format!("{} holds another matrix's shards; give another --out", folder.display());
                    return Err(Error::Input(why));
                }
                Err(_) => {
                    let (run, header) =
                        prepare::for_new_run(provisioner, Hypervisor::absent(), &part, options.refresh)?;
                    let node_chooses_link = plan.has_default_links();
                    create_folder(
                        &own,
                        Header { shard: Some(shard), host: None, node_chooses_link, ..header },
                        &run,
                        options,
                    )?;
                    kernel::hold(provisioner, &run.kernels, &own)?;
                }
            }
        }
        let mut run_flags = options.hosting.placement.flags();
        run_flags.push(format!("--accel={}", options.hosting.accel));
        let array = JobArray {
            context: provisioner.context.clone(),
            name: Run::open(&shard_folder(&folder, 1))?.header.tag,
            folder,
            shards,
            cache: provisioner.cache.root().to_owned(),
            run_flags,
            sbatch_flags: slurm.sbatch_flags,
        };
        Ok(Self { out, array })
    }

    /// Until every shard is finished.
    pub fn run_jobs(&self) -> Result<()> {
        self.array.run()
    }

    /// Makes the run folder of the finished shards, and removes those.
    pub fn merge(&self) -> Result<()> {
        let JobArray { folder, shards, context, .. } = &self.array;
        merge(&Vec::from_iter((1..=*shards).map(|index| shard_folder(folder, index))), &self.out, context)?;
        for index in 1..=*shards {
            let kept = shard_folder(&self.out, index);
            let _ = std::fs::create_dir_all(&kept);
            let _ = std::fs::copy(shard_log(folder, index), kept.join("slurm.log"));
            let _ = std::fs::copy(shard_folder(folder, index).join("debug.log"), kept.join("debug.log"));
        }
        // Left there, they would pass for the results of the next run with this --out.
        self.array.remove_files().or_host(format_args!("cannot remove the shards in {}", folder.display()))
    }
}
