//! `kmatrix kernel`

use super::{Exit, Overrides, output};
use crate::context::Context;
use crate::provision::Provisioner;
use crate::provision::cache::{Cache, EntryKind};
use crate::provision::kernel::{self, Kernel};
use crate::report::grid::Grid;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::{KernelSource, KernelSpec};

#[derive(clap::Subcommand)]
pub enum KernelAction {
    /// List the kernels that a matrix can name, and those in the cache
    List(KernelSelection),
    /// Download kernels, or the sources of those that are built
    Fetch(KernelSelection),
    /// Download or build kernels, and print where each is
    Build(KernelSelection),
}

#[derive(clap::Args)]
pub struct KernelSelection {
    /// A matrix file, names of kernels, or both. A matrix alone stands for the kernels that its cells use
    #[arg(value_name = "MATRIX|NAME")]
    words: Vec<String>,
    #[command(flatten)]
    overrides: Overrides,
    /// Look again for the newest build of each Debian series
    #[arg(long)]
    refresh: bool,
}

pub(super) fn run(action: &KernelAction, context: &Context) -> Result<Exit> {
    context.cancel_on_signals()?;
    let provisioner = Provisioner::open(context)?;
    let (KernelAction::List(selection) | KernelAction::Fetch(selection) | KernelAction::Build(selection)) =
        action;
    let specs = kernel::select(context, &selection.words, &selection.overrides.set)?;
    match action {
        KernelAction::List(_) => output::print(&listing(&provisioner.cache, &specs))?,
        _ if selection.words.is_empty() => {
            let why = "name a matrix file or a kernel; `kmatrix kernel list` shows the stock ones";
            return Err(Error::Input(why.into()));
        }
        KernelAction::Fetch(_) => get(&provisioner, &specs, Goal::Source, selection.refresh)?,
        KernelAction::Build(_) => get(&provisioner, &specs, Goal::Kernel, selection.refresh)?,
    }
    Ok(Exit::Success)
}

/// How far to take a kernel that is built from source.
#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Source,
    Kernel,
}

/// Each kernel is printed when it is ready, since the next may take long or fail.
fn get(provisioner: &Provisioner, specs: &[KernelSpec], goal: Goal, refresh: bool) -> Result<()> {
    let prebuilt = kernel::resolve_prebuilt(provisioner, &Vec::from_iter(specs), refresh)?;
    let place = |kernel: Kernel| format!("{}\n  {}", kernel.identity, kernel.image().display());
    for (spec, prebuilt) in specs.iter().zip(prebuilt) {
        let outcome = match (prebuilt, &spec.source) {
            (Some(kernel), _) => place(kernel),
            (None, KernelSource::Build(build)) if goal == Goal::Source => {
                format!("the source is ready: {}", kernel::fetch_source(provisioner, spec, build, refresh)?)
            }
            (None, _) => place(kernel::resolve(provisioner, spec, refresh)?),
        };
        output::print(&format!("{}: {outcome}\n", spec.name))?;
    }
    Ok(())
}

fn listing(cache: &Cache, specs: &[KernelSpec]) -> String {
    let mut rows = vec![vec!["name".to_owned(), "source".to_owned()]];
    rows.extend(specs.iter().map(|spec| vec![spec.name.clone(), spec.source.to_string()]));
    let table = Grid { rows, keys: 2, numeric: false }.render(output::width());
    let labels = cache.items(EntryKind::Kernels).into_iter().filter_map(|item| item.label);
    let mut cached: Vec<String> = labels.map(|label| format!("  {label}\n")).collect();
    cached.sort();
    if cached.is_empty() {
        format!("{table}\nThe cache has no kernel.\n")
    } else {
        format!("{table}\nIn the cache:\n{}", cached.concat())
    }
}
