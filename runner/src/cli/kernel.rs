//! `kmatrix kernel`

use super::progress::Progress;
use super::{Exit, Overrides, output};
use crate::provision::cache::{Cache, Shelf};
use kmatrix_core::error::{Error, Result};
use crate::provision::kernel;
use kmatrix_core::matrix::{self, KernelSource, KernelSpec};
use crate::report::grid::Grid;
use kmatrix_core::text::suggestion;
use std::path::Path;

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the kernels that a matrix can name, and those in the cache
    List(Selection),
    /// Download kernels, or the sources of those that are built
    Fetch(Selection),
    /// Download or build kernels, and print where each is
    Build(Selection),
}

#[derive(clap::Args)]
pub struct Selection {
    /// A matrix file, names of kernels, or both. A matrix alone stands for the kernels that its cells use
    #[arg(value_name = "MATRIX|NAME")]
    words: Vec<String>,
    #[command(flatten)]
    overrides: Overrides,
    /// Look again for the newest build of each Debian series
    #[arg(long)]
    refresh: bool,
}

impl Selection {
    fn kernels(&self) -> Result<Vec<KernelSpec>> {
        let is_matrix = |word: &&String| {
            word.ends_with(".yaml")
                || word.ends_with(".yml")
                || Path::new(word).is_file()
                || crate::provision::stock::meant_by(Path::new(word)).is_some()
        };
        let (file, names) = match self.words.first().filter(is_matrix) {
            Some(file) => (Some(super::matrix_file(Path::new(file))?), &self.words[1..]),
            None => (None, &self.words[..]),
        };
        let file = file.as_deref();
        let used: Vec<KernelSpec> = match file {
            Some(file) => matrix::load(file, &self.overrides.set)?.kernels().into_iter().cloned().collect(),
            None => Vec::new(),
        };
        let known = matrix::named_kernels(file, &self.overrides.set)?;
        if names.is_empty() {
            return Ok(if file.is_some() { used } else { known });
        }
        let named = |name: &String| {
            // Where an axis varies a kernel, its name stands for each variant.
            let among = |all: &[KernelSpec]| {
                all.iter().filter(|spec| spec.name == *name).cloned().collect::<Vec<_>>()
            };
            [among(&used), among(&known)].into_iter().find(|found| !found.is_empty()).ok_or_else(|| {
                Error::Input(format!(
                    "no kernel is named `{name}`; {}",
                    suggestion(name, known.iter().map(|spec| spec.name.as_str()))
                ))
            })
        };
        Ok(names.iter().map(named).collect::<Result<Vec<_>>>()?.concat())
    }
}

pub(super) fn run(action: &Action) -> Result<Exit> {
    crate::interrupt::install()?;
    let progress = Progress::default();
    let events = |event| progress.show(event);
    let cache = Cache::open(&events)?;
    let (selection, builds) = match action {
        Action::List(selection) => return list(&cache, &selection.kernels()?),
        Action::Fetch(selection) => (selection, false),
        Action::Build(selection) => (selection, true),
    };
    if selection.words.is_empty() {
        return Err(Error::Input(
            "name a matrix file or a kernel; `kmatrix kernel list` shows the stock ones".into(),
        ));
    }
    for spec in selection.kernels()? {
        let line = match &spec.source {
            KernelSource::Build(build) if !builds => format!(
                "the source is ready: {}",
                kernel::fetch_source(&cache, &spec, build, selection.refresh)?
            ),
            _ => {
                let kernel = kernel::resolve(&cache, &spec, selection.refresh)?;
                format!("{}\n  {}", kernel.identity, kernel.image().display())
            }
        };
        output::print(&format!("{}: {line}\n", spec.name))?;
    }
    Ok(Exit::Success)
}

fn list(cache: &Cache, kernels: &[KernelSpec]) -> Result<Exit> {
    let mut rows = vec![vec!["name".to_owned(), "source".to_owned()]];
    rows.extend(kernels.iter().map(|spec| vec![spec.name.clone(), spec.source.to_string()]));
    let mut cached: Vec<String> = cache
        .items(Shelf::Kernels)
        .into_iter()
        .filter_map(|item| Some(format!("  {}\n", item.label?)))
        .collect();
    cached.sort();
    let cached = if cached.is_empty() {
        "The cache has no kernel.\n".to_owned()
    } else {
        format!("In the cache:\n{}", cached.concat())
    };
    output::print(&format!("{}\n{cached}", Grid { rows, keys: 2, numeric: false }.render(output::width())))?;
    Ok(Exit::Success)
}
