//! What guests are given besides a kernel: the tools images, and the files of the user's workloads.

use crate::provision::Provisioner;
use crate::provision::cache::{key_of, sha256};
use crate::provision::image::Tools;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::{Plan, Settings};
use kmatrix_core::recipe::Release;
use kmatrix_core::topology::{Node, Topology};
use kmatrix_core::units::{Bytes, MIB};
use kmatrix_core::workload::Procedure;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

/// The user's files live in the guest's memory.
const MAX_FILE: u64 = 128 * MIB;
const MAX_FOLDER: u64 = 256 * MIB;

pub struct Inputs {
    /// By the release and the packages asked for.
    tools: BTreeMap<(Release, BTreeSet<String>), Tools>,
    /// Read once, so that an edit in mid-run cannot give cells different jobs.
    pub(super) files: BTreeMap<PathBuf, FileTree>,
}

/// A file, or each file in a folder. Their paths start with its own name.
type FileTree = Vec<(PathBuf, Vec<u8>)>;

/// Those of the workloads, by their paths.
pub fn read_files(plan: &Plan) -> Result<BTreeMap<PathBuf, FileTree>> {
    let workloads = plan.cells.iter().flat_map(|cell| &cell.settings.workloads);
    let paths = BTreeMap::from_iter(workloads.flat_map(|workload| {
        workload
            .files()
            .iter()
            .map(|path| (path, matches!(workload.kind.procedure(), Some(Procedure::Suite(_)))))
    }));
    paths.into_iter().map(|(path, is_suite)| Ok((path.clone(), read_tree(path, is_suite)?))).collect()
}

impl Inputs {
    pub(super) fn gather(provisioner: &Provisioner, plan: &Plan, refresh: bool) -> Result<Self> {
        let mut inputs = Self { tools: BTreeMap::new(), files: read_files(plan)? };
        inputs.add_tools(provisioner, plan, refresh).map(|()| inputs)
    }

    /// Makes the images that the plan needs, and that are not here yet.
    pub fn add_tools(&mut self, provisioner: &Provisioner, plan: &Plan, refresh: bool) -> Result<()> {
        for settings in plan.cells.iter().map(|cell| &cell.settings) {
            for node in Topology::of(settings, "").nodes {
                if !node.tools.is_empty() && self.tools_of(settings, &node).is_none() {
                    let image = Tools::new(provisioner, &settings.tools, &node.tools, refresh)?;
                    self.tools.insert((settings.tools.clone(), node.tools), image);
                }
            }
        }
        Ok(())
    }

    pub(super) fn tools_of(&self, settings: &Settings, node: &Node) -> Option<&Tools> {
        self.tools.get(&(settings.tools.clone(), node.tools.clone()))
    }

    /// The version of each package and the hash of each file.
    pub fn versions(&self) -> BTreeMap<String, String> {
        let mut packages: BTreeMap<&String, BTreeSet<&str>> = BTreeMap::new();
        for (name, version) in self.tools.values().flat_map(|tools| &tools.versions) {
            packages.entry(name).or_default().insert(version);
        }
        let packages =
            packages.into_iter().map(|(name, versions)| (name.clone(), Vec::from_iter(versions).join(", ")));
        let hash = |tree: &FileTree| match &tree[..] {
            [(_, bytes)] => sha256(bytes),
            _ => key_of(&Vec::from_iter(
                tree.iter().map(|(path, bytes)| (path.to_string_lossy(), sha256(bytes))),
            )),
        };
        let files = self.files.iter().map(|(path, tree)| (path.display().to_string(), hash(tree)));
        packages.chain(files).collect()
    }
}

/// Links are followed. What git, a compiler or an earlier run of a suite has left in a suite's folder is of no use in a guest.
fn read_tree(top: &Path, is_suite: bool) -> Result<FileTree> {
    let name = Path::new(top.file_name().unwrap_or_default());
    if !top.exists() {
        let fix = "give its path from the matrix's own folder";
        return Err(Error::Input(format!("the workload's file {} is not there; {fix}", top.display())));
    }
    if !top.is_dir() {
        return Ok(vec![(name.to_owned(), read(top)?)]);
    }
    let is_left_over = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        [".git", "__pycache__"].contains(&&*name)
            || name.ends_with(".o")
            || (entry.depth() == 1 && name == "results")
    };
    let entries = walkdir::WalkDir::new(top).follow_links(true).sort_by_file_name().into_iter();
    let (mut tree, mut bytes) = (FileTree::new(), 0);
    for entry in entries.filter_entry(|entry| !(is_suite && is_left_over(entry))) {
        let entry = match entry {
            // A link that leads nowhere.
            Err(error) if error.path().is_some_and(|path| path.is_symlink() && !path.exists()) => continue,
            entry => entry.or_input(format_args!("cannot read the workload's folder {}", top.display()))?,
        };
        if entry.file_type().is_file() {
            let content = read(entry.path())?;
            bytes += content.len() as u64 + 4096;
            if bytes > MAX_FOLDER {
                let (top, limit) = (top.display(), Bytes(MAX_FOLDER));
                return Err(Error::Input(format!(
                    "the workload's folder {top} is over the limit of {limit}; give a copy with less in it"
                )));
            }
            tree.push((name.join(entry.path().strip_prefix(top).unwrap_or(name)), content));
        }
    }
    Ok(tree)
}

/// A script or a fio job that was saved on Windows would not run, so those become plain UTF-8. Other files stay as they are.
fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let doing = format!("cannot read the workload's file {}", path.display());
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes))
        .or_input(&doing)?;
    if bytes.len() as u64 > MAX_FILE {
        return Err(Error::Input(format!("{doing}: it is over the limit of {}", Bytes(MAX_FILE))));
    }
    let is_job = |text: &String| {
        text.starts_with("#!")
            || path.extension().is_some_and(|ending| ending == "sh" || ending == "bash")
            || text
                .lines()
                .find(|line| !line.trim().is_empty() && !line.starts_with([';', '#']))
                .is_some_and(|line| line.starts_with('[') && line.trim_end().ends_with(']'))
    };
    Ok(kmatrix_core::text::decode(&bytes).ok().filter(is_job).map_or(bytes, String::into_bytes))
}
