//! Makes one run folder of a matrix's shards.

use crate::context::Context;
use crate::logging;
use crate::store::{Run, Writer};
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::{Comparison, LinkKind, Plan, Settings};
use kmatrix_core::record::{BuildRules, Header, KernelRecord, Shard, Trial};
use kmatrix_core::text::quoted;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

fn shard_of(run: &Run) -> Result<&Shard> {
    let is_sound = |shard: &&Shard| shard.cells.len() == run.header.plan.cells.len();
    run.header.shard.as_ref().filter(is_sound).ok_or_else(|| {
        Error::Input(format!("{} is not a shard; those are made by `run --shard I/N`", run.folder.display()))
    })
}

/// All the shards of one matrix, each once and finished, in order.
fn open(folders: &[PathBuf]) -> Result<Vec<(Run, Shard)>> {
    let mut shards: BTreeMap<usize, (Run, Shard)> = BTreeMap::new();
    for folder in folders {
        let run = Run::open(folder)?;
        let (shard, name) = (shard_of(&run)?.clone(), folder.display());
        if let Some((other, _)) =
            shards.values().find(|(_, known)| (&known.matrix, known.count) != (&shard.matrix, shard.count))
        {
            return Err(Error::Input(format!(
                "{name} and {} are not shards of one matrix, with the same --set and N",
                other.folder.display()
            )));
        }
        if !crate::run::is_finished(&run)? {
            return Err(Error::Input(format!(
                "{name} is not finished; run `kmatrix run --resume {}` where it began",
                quoted(&folder.to_string_lossy())
            )));
        }
        if let Some((other, shard)) = shards.insert(shard.index, (run, shard)) {
            return Err(Error::Input(format!(
                "{name} and {} are both shard {}; give each once",
                other.folder.display(),
                shard.index
            )));
        }
    }
    let count = shards.values().next().map_or(1, |(_, shard)| shard.count);
    match (1..=count).find(|index| !shards.contains_key(index)) {
        Some(index) => Err(Error::Input(format!("shard {index} of {count} is missing"))),
        None => Ok(shards.into_values().collect()),
    }
}

/// Hosts resolve a name each for itself, and may have found different kernels under it.
fn add_kernels(kernels: &mut Vec<KernelRecord>, shard: &Run) -> Result<()> {
    for kernel in &shard.header.kernels {
        match kernels.iter().find(|known| known.spec == kernel.spec) {
            Some(known) if known.identity.key != kernel.identity.key => {
                return Err(Error::Input(format!(
                    "the kernel `{}` is {} in {}, and {} in another shard; pin its version, or share one cache",
                    kernel.spec.name,
                    kernel.identity,
                    shard.folder.display(),
                    known.identity
                )));
            }
            Some(_) => {}
            None => kernels.push(kernel.clone()),
        }
    }
    Ok(())
}

fn add_inputs(inputs: &mut BTreeMap<String, String>, shard: &Run) -> Result<()> {
    for (name, version) in &shard.header.inputs {
        if inputs.insert(name.clone(), version.clone()).is_some_and(|known| known != *version) {
            return Err(Error::Input(format!(
                "{name} differs between {} and another shard; give all hosts the same, and run them again",
                shard.folder.display()
            )));
        }
    }
    Ok(())
}

/// The versions that worked on a run. The first two releases had one number, and differ in their build rules.
fn versions(run: &Run) -> Result<(BTreeSet<String>, BuildRules)> {
    Ok((run.invocations()?.into_iter().map(|command| command.kmatrix).collect(), run.header.build_rules))
}

/// Fails unless the two measured in the same way.
fn check_alike(first: &Run, shard: &Run) -> Result<()> {
    let [one, other] = [first, shard].map(|run| run.header.host.as_ref());
    let (difference, fix) = if one.map(|host| host.accel) != other.map(|host| host.accel) {
        ("ran under different accelerators", "give all shards the same --accel")
    } else if first.header.plan.clock_name() != shard.header.plan.clock_name() {
        ("ran on different clocks", "give all shards the same `clock`")
    } else if one.map(|host| host.batches_packets) != other.map(|host| host.batches_packets) {
        ("counted instructions with and without packets in batches", "run the older one again")
    } else if versions(first)? != versions(shard)? {
        ("were run by different versions of kmatrix", "run all shards with one version")
    } else {
        return Ok(());
    };
    let (first, shard) = (first.folder.display(), shard.folder.display());
    Err(Error::Input(format!("{first} and {shard} {difference}, so their figures cannot be mixed; {fix}")))
}

fn whole_header(shards: &[(Run, Shard)]) -> Result<Header> {
    // A shard with no cell has measured nothing.
    let measured =
        Vec::from_iter(shards.iter().map(|(run, _)| run).filter(|run| !run.header.plan.cells.is_empty()));
    measured.windows(2).try_for_each(|pair| check_alike(pair[0], pair[1]))?;
    let first = &shards[0].0.header;
    let (mut cells, mut comparisons) = (BTreeMap::new(), Vec::new());
    let (mut kernels, mut inputs) = (Vec::new(), BTreeMap::new());
    for (run, shard) in shards {
        cells.extend(shard.cells.iter().copied().zip(run.header.plan.cells.iter().cloned()));
        let whole = |pair: &Comparison| Comparison {
            cell: shard.cells[pair.cell],
            baseline: pair.baseline.map(|cell| shard.cells[cell]),
            ..pair.clone()
        };
        comparisons.extend(run.header.plan.comparisons.iter().map(whole));
        add_kernels(&mut kernels, run)?;
        add_inputs(&mut inputs, run)?;
    }
    if cells.keys().copied().ne(0..cells.len()) {
        return Err(Error::Input("the shards' cells do not make up a whole matrix".into()));
    }
    comparisons.sort_by_key(|pair| pair.cell);
    let mut plan = Plan { cells: cells.into_values().collect(), comparisons, ..first.plan.clone() };
    (plan.thresholds.alpha, plan.thresholds.merged_level) = (shards[0].1.alpha, None);
    plan.until = shards[0].1.until;
    let merged = shards
        .iter()
        .filter(|(_, shard)| !shard.cells.is_empty())
        .filter_map(|(run, _)| run.header.host.clone())
        .collect();
    Ok(Header { plan, kernels, inputs, shard: None, merged, node_chooses_link: false, ..first.clone() })
}

/// Whether hosts chose different links where the matrix left that to them.
fn has_stray_links(plan: &Plan<Option<Settings>>) -> bool {
    let has = |kind: LinkKind| {
        plan.cells.iter().flat_map(|cell| &cell.settings).any(|settings| settings.link.kind == kind)
    };
    has(LinkKind::Socket)
        && has(LinkKind::Tap)
        && !plan.axes.iter().any(|axis| axis == "link" || axis == "link.kind")
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    for entry in walkdir::WalkDir::new(from).into_iter().flatten() {
        let target = to.join(entry.path().strip_prefix(from).unwrap_or(entry.path()));
        if entry.file_type().is_dir() {
            fs::create_dir_all(target)?;
        } else if entry.file_type().is_file() {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}

fn copy_logs(from: &Path, to: &Path) -> io::Result<()> {
    copy_folder(&from.join("logs"), &to.join("logs"))?;
    // The shards of earlier releases have no debug log.
    let debug_log = from.join(logging::FILE_NAME);
    if debug_log.is_file() {
        fs::create_dir_all(to)?;
        fs::copy(debug_log, to.join(logging::FILE_NAME))?;
    }
    Ok(())
}

pub fn merge(folders: &[PathBuf], out: &Path, context: &Context) -> Result<()> {
    Writer::check_free(out)?;
    let shards = open(folders)?;
    let invocations = shards[0].0.invocations()?;
    let first = invocations.first().ok_or_else(|| {
        Error::Input(format!("{} has no record of its command", shards[0].0.folder.display()))
    })?;
    let header = whole_header(&shards)?;
    if has_stray_links(&header.plan) {
        context.warn("some shards had a socket pair and others a tap, so their figures cannot be compared; set `link.kind`");
    }
    Writer::create_finished(out, header, &first.without("--shard"), |writer| {
        copy_shards(&shards, writer, context)
    })
}

fn copy_shards(shards: &[(Run, Shard)], writer: &mut Writer, context: &Context) -> Result<()> {
    for (index, kernel) in writer.run.header.kernels.iter().enumerate() {
        if let Some(config) = shards.iter().find_map(|(run, _)| run.kernel_config(&kernel.spec)) {
            writer.add_config(index, &config)?;
        }
    }
    shards[0].0.matrix().iter().try_for_each(|matrix| writer.add_matrix(matrix))?;
    for (run, shard) in shards {
        let own = format!("shard-{}", shard.index);
        copy_logs(&run.folder, &writer.run.folder.join(&own)).or_host("cannot copy the logs")?;
        let moved = |trial: Trial| Trial {
            cell: shard.cells[trial.cell],
            logs: format!("{own}/{}", trial.logs),
            ..trial
        };
        for trial in run.trials()? {
            context.check()?;
            writer.add_trials(&[moved(trial?)])?;
        }
        run.captures()?.into_iter().try_for_each(|trial| writer.add_captures(&[moved(trial)]))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_that_differ_are_stray_only_if_no_axis_sets_them() {
        let with_last_on_a_tap = |axis: &str| {
            let text = format!(
                "client.kernel: debian-6.1\nserver.kernel: debian-6.1\nworkloads: [stream]\nmatrix: {{{axis}}}"
            );
            let mut plan = kmatrix_core::matrix::from_text(&text).unwrap();
            plan.cells[1].settings.link.kind = LinkKind::Tap;
            has_stray_links(&crate::run::prepare::stored(&plan))
        };
        assert!(with_last_on_a_tap("link.ip: [4, 6]") && !with_last_on_a_tap("link.kind: [socket, tap]"));
    }
}
