//! `kmatrix run --executor slurm`

use super::run::{Arguments, create, new_folder, present};
use super::{Exit, output};
use crate::provision::cache::Cache;
use kmatrix_core::error::{Blame, Error, Result};
use crate::hosts::slurm::{Array, MAX_SHARDS, shard_folder};
use crate::hosts::{self, Part};
use crate::vm::Hypervisor;
use kmatrix_core::matrix::Plan;
use crate::store::{Run, Writer};
use clap::ValueEnum;
use std::path::PathBuf;

/// Gets every kernel here, once, and leaves the nodes a folder each that they only have to resume.
pub(super) fn run(arguments: &Arguments, cache: &Cache, plan: &Plan) -> Result<Exit> {
    let out = arguments.out.clone().unwrap_or_else(|| new_folder(&plan.name));
    Writer::check_free(&out)?;
    let mut name =
        std::path::absolute(&out).or_input("--out")?.components().collect::<PathBuf>().into_os_string();
    name.push(".shards");
    let (folder, groups) = (PathBuf::from(name), hosts::groups(plan).len());
    let shards = arguments.shards.map_or(groups, usize::from).min(groups).min(MAX_SHARDS);
    // Two jobs would take an appliance from under each other.
    let has_appliance =
        plan.cells.iter().flat_map(|cell| cell.settings.guests()).any(|guest| guest.appliance.is_some());
    let shards = if has_appliance { 1 } else { shards };
    let folders: Vec<PathBuf> = (1..=shards).map(|index| shard_folder(&folder, index)).collect();
    for (own, index) in folders.iter().zip(1..) {
        let (part, shard) = hosts::shard(plan, Part(index, shards), &arguments.home()?);
        match Run::open(own) {
            Ok(earlier) if earlier.header.shard.as_ref() == Some(&shard) => {
                output::tell(&format!("going on with {}, as it was begun", own.display()))
            }
            Ok(_) => {
                return Err(Error::Input(format!(
                    "{} holds another matrix's shards; give another --out",
                    folder.display()
                )));
            }
            Err(_) => {
                drop(create(arguments, cache, Hypervisor::absent(), &part, Some(shard), Some(own.clone()))?)
            }
        }
    }
    let accel =
        arguments.hosting.accel.to_possible_value().map(|value| format!("--accel={}", value.get_name()));
    let array = Array {
        folder: &folder,
        shards,
        name: &Run::open(&folders[0])?.header.tag,
        cache: cache.root(),
        run_flags: arguments.hosting.placement.flags().into_iter().chain(accel).collect(),
        sbatch_flags: &arguments.sbatch,
    };
    let again = format!("Finished trials are kept. The same command with --out {} goes on.", out.display());
    array.run(cache.events).inspect_err(|_| output::tell(&again))?;
    hosts::merge(&folders, &out)?;
    // Left there, they would pass for the results of the next run with this --out.
    for index in 1..=shards {
        let kept = out.join(format!("shard-{index}"));
        let _ = std::fs::create_dir_all(&kept)
            .and_then(|()| std::fs::copy(folder.join(format!("shard-{index}.log")), kept.join("slurm.log")));
    }
    crate::provision::cache::remove(&folder).or_host(format_args!("cannot remove {}", folder.display()))?;
    present(&out)
}
