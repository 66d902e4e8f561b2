//! The revisions that are searched, and the kernel that each stands for.

mod commits;
mod options;

pub use commits::Commits;

use super::graph::Graph;
use super::question::Question;
use crate::provision::cache::Cache;
use kmatrix_core::error::{Error, Result};
use crate::provision::kernel;
use kmatrix_core::matrix::{Build, Code, ConfigItem, KernelSource, KernelSpec, Location, PatchSource};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Between {
    Commits(Commits),
    /// With no `source`, that of the matrix's kernel is taken.
    Series {
        source: Option<Code>,
        patches: PathBuf,
    },
    Configs {
        source: Option<Code>,
        good: PathBuf,
        bad: PathBuf,
    },
    Kernels(Vec<KernelSpec>),
}

impl Between {
    pub fn noun(&self) -> &'static str {
        match self {
            Self::Commits(_) => "commit",
            Self::Series { .. } => "patch",
            Self::Configs { .. } => "option",
            Self::Kernels(_) => "kernel",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Revision {
    /// A commit's hash, a patch's number, an option with its value, or a kernel's name.
    pub id: String,
    pub subject: String,
}

pub struct Lineup {
    pub graph: Graph,
    pub revisions: Vec<Revision>,
}

/// What the matrix's kernel lends to those that take its place.
fn recipe(own: &KernelSpec, source: Option<&Code>) -> Result<Build> {
    match (&own.source, source.cloned()) {
        (KernelSource::Build(build), None) => Ok(build.clone()),
        (KernelSource::Build(build), Some(code)) => {
            let mut config = build.config.clone();
            if let Code::Tree(folder) = &build.code {
                let its_own = Some(folder.join(".config"))
                    .filter(|file| file.is_file() && !kernel::names_whole_config(&config));
                config.splice(0..0, its_own.map(ConfigItem::File));
            }
            Ok(Build { code, config, ..build.clone() })
        }
        (_, Some(code)) => Ok(Build::plain(code)),
        (_, None) => Err(Error::Input(format!(
            "the matrix's kernel `{}` is not built from source; give --repo and --good, or name one that is",
            own.name
        ))),
    }
}

fn series(patches: &Path) -> PatchSource {
    PatchSource::File(Location::Path { path: patches.to_owned(), sha256: None })
}

impl Lineup {
    pub fn of(cache: &Cache, question: &Question) -> Result<Self> {
        let revisions: Vec<Revision> = match &question.between {
            Between::Commits(commits) => {
                let (graph, revisions) = commits.history()?;
                return Ok(Self { graph, revisions });
            }
            Between::Series { patches, .. } => {
                let names =
                    kernel::patch_names(cache, &Location::Path { path: patches.clone(), sha256: None })?;
                let subjects = std::iter::once("the source without the series".to_owned()).chain(names);
                subjects
                    .enumerate()
                    .map(|(number, subject)| Revision { id: number.to_string(), subject })
                    .collect()
            }
            Between::Configs { good, bad, .. } => options::steps(good, bad)?,
            Between::Kernels(kernels) => kernels
                .iter()
                .map(|spec| Revision { id: spec.name.clone(), subject: spec.source.to_string() })
                .collect(),
        };
        Ok(Self { graph: Graph::line(revisions.len()), revisions })
    }

    /// For where git walks the graph: the good end, the bad end, and then the commits that it has asked about.
    pub fn of_steps(commits: &Commits, asked: &[String]) -> Result<Self> {
        let all = [&commits.good, &commits.bad].into_iter().chain(asked);
        let revisions = all.map(|id| Ok(Revision { id: id.clone(), subject: commits.show(id, "%s")? }));
        Ok(Self { graph: Graph::line(2), revisions: revisions.collect::<Result<_>>()? })
    }

    /// As a person would name it.
    pub fn name(&self, between: &Between, revision: usize) -> String {
        let id = &self.revisions[revision].id;
        match between {
            Between::Commits(_) => format!("{id:.12}"),
            Between::Series { .. } => format!("patch {id}"),
            _ => id.clone(),
        }
    }

    /// `own` is the matrix's kernel on that side. A config that lies between two is written to `folder`.
    pub fn kernel(
        &self,
        between: &Between,
        revision: usize,
        own: &KernelSpec,
        folder: &Path,
    ) -> Result<KernelSpec> {
        let build = match between {
            Between::Kernels(kernels) => return Ok(kernels[revision].clone()),
            Between::Commits(commits) => recipe(own, Some(&commits.code(&self.revisions[revision].id)))?,
            Between::Series { source, patches } => {
                let mut build = recipe(own, source.as_ref())?;
                build.patches.retain(|listed| *listed != series(patches));
                build.patches.push(PatchSource::First(revision, Box::new(series(patches))));
                build
            }
            Between::Configs { source, good, bad } => {
                let mut build = recipe(own, source.as_ref())?;
                let config = ConfigItem::File(options::write(good, bad, revision, folder)?);
                // The matrix's own options would hide the difference, or clash with a whole config.
                build.config = vec![config];
                build
            }
        };
        Ok(KernelSpec { name: self.name(between, revision), source: KernelSource::Build(build) })
    }
}
