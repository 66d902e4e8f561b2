//! A checkout with its build folder, kept between builds so that only what changed is compiled.

use super::era::KernelVersion;
use super::git::{Git, HashFormat};
use super::source::FetchedTree;
use crate::provision::Provisioner;
use crate::provision::cache::{self, Entry, EntryKind};
use crate::provision::kernel::entry::Staging;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::kconfig;
use std::fs;
use std::path::{Path, PathBuf};

/// Directly inside the source, Kbuild uses relative paths, so ccache serves every workspace alike.
pub const OUTPUT: &str = ".build";
/// Exists while files are being changed. If it is found, a runner died half way.
const BUSY: &str = "busy";
/// Names the tree for which `.config` was made.
const CONFIGURED: &str = "configured";
/// Names the version that was built last.
const VERSION: &str = "version";

pub struct Workspace {
    pub git: Git,
    entry: Entry,
}

impl Workspace {
    pub fn claim(
        provisioner: &Provisioner,
        key: &impl serde::Serialize,
        code: &FetchedTree,
        label: &str,
    ) -> Result<Self> {
        let entry = provisioner.claim(EntryKind::Builds, &cache::key_of(key), label)?;
        if entry
            .path
            .to_string_lossy()
            .contains(|c: char| c.is_whitespace() || ":$#'\"`;&|()<>\\*?%=,".contains(c))
        {
            let why = format!("the kernel's makefiles cannot work in {}", entry.path.display());
            return Err(Error::Host(format!(
                "{why}; set KMATRIX_CACHE to a path without spaces or punctuation"
            )));
        }
        let (folder, format) = (entry.path.join("git"), HashFormat::of(&code.tree));
        Ok(Self { git: Git::create(&provisioner.context, &folder, &code.objects, format)?, entry })
    }

    pub fn source(&self) -> PathBuf {
        self.entry.path.join("source")
    }

    pub fn scratch(&self) -> PathBuf {
        self.entry.path.join("tmp")
    }

    pub fn log(&self) -> PathBuf {
        self.entry.path.join("build.log")
    }

    fn output(&self) -> PathBuf {
        self.source().join(OUTPUT)
    }

    pub fn dot_config(&self) -> PathBuf {
        self.output().join(".config")
    }

    /// Kbuild misreads what another version of it left. This says whether anything is kept.
    pub fn keep_only_output_of(&self, version: Option<KernelVersion>) -> Result<bool> {
        let (file, version) =
            (self.entry.path.join(VERSION), version.map(|it| it.to_string()).unwrap_or_default());
        if fs::read_to_string(&file).is_ok_and(|earlier| earlier != version) {
            self.discard_output()?;
        }
        fs::write(file, version).or_host("cannot write to the cache")?;
        Ok(self.output().exists())
    }

    pub fn discard_output(&self) -> Result<()> {
        cache::remove(&self.output()).or_host("cannot write to the cache")
    }

    /// Checks `tree` out and calls `work`, which is told whether `.config` still holds for it.
    pub fn working_on<T>(&self, tree: &str, work: impl FnOnce(bool) -> Result<T>) -> Result<T> {
        let doing = format!("cannot write to {}", self.entry.path.display());
        let busy = self.entry.path.join(BUSY);
        fs::create_dir_all(self.output())
            .and_then(|()| fs::create_dir_all(self.scratch()))
            .or_host(&doing)?;
        let files = self.git.with_index("index").with_work_tree(&self.source());
        if busy.exists() {
            self.discard_half_made(&busy).or_host(&doing)?;
            files.run(["clean", "-fdxq", "-e", &format!("/{OUTPUT}")])?;
        }
        fs::write(&busy, "").or_host(&doing)?;
        // Only files that differ are written, so the rest keep their times.
        files.run(["read-tree", "--reset", "-u", tree])?;
        let configured = self.config_holds_for(tree)?;
        if !configured {
            cache::remove(&self.entry.path.join(CONFIGURED)).or_host(&doing)?;
        }
        let result = work(configured);
        // After a host's trouble, such as a full disk, nothing written since can be believed.
        if !matches!(result, Err(Error::Host(_) | Error::NotFound(_))) {
            fs::remove_file(&busy).or_host(&doing)?;
        }
        result
    }

    /// A file cut short by SIGKILL has a fresh time, and make would take it as done.
    fn discard_half_made(&self, busy: &Path) -> std::io::Result<()> {
        let since = busy.metadata()?.modified()?;
        for file in walkdir::WalkDir::new(self.output())
            .into_iter()
            .flatten()
            .filter(|file| file.file_type().is_file())
        {
            if file.metadata()?.modified()? >= since {
                fs::remove_file(file.path())?;
            }
        }
        cache::remove(&self.scratch()).and_then(|()| fs::create_dir(self.scratch()))?;
        cache::remove(&self.entry.path.join(CONFIGURED))
    }

    fn config_holds_for(&self, tree: &str) -> Result<bool> {
        let Ok(earlier) = fs::read_to_string(self.entry.path.join(CONFIGURED)) else { return Ok(false) };
        let changes = self.git.attempt(["diff-tree", "-r", "--name-only", &earlier, tree], b"")?;
        let shapes_config = |path: &str| {
            path.contains("Kconfig")
                || path.contains("/configs/")
                || path.starts_with("scripts/")
                || path == "Makefile"
        };
        Ok(changes.status.success()
            && self.dot_config().is_file()
            && !String::from_utf8_lossy(&changes.stdout).lines().any(shapes_config))
    }

    pub fn note_configured(&self, tree: &str) -> Result<()> {
        fs::write(self.entry.path.join(CONFIGURED), tree).or_host("cannot write to the cache")
    }

    /// make's targets: the image first.
    pub fn targets(&self, bzimage: bool) -> Result<Vec<&'static str>> {
        let config = kconfig::options(
            &fs::read_to_string(self.dot_config()).or_host("cannot read the build's .config")?,
        );
        let is_on = |name: &str| config.get(name).is_some_and(|value| value == "y");
        Ok([if is_on("PVH") && !is_on("KASAN") && !bzimage { "vmlinux" } else { "bzImage" }]
            .into_iter()
            .chain(is_on("MODULES").then_some("modules"))
            .collect())
    }

    pub fn copy_results(&self, staging: &Staging, bzimage: bool) -> Result<()> {
        let (output, targets) = (self.output(), self.targets(bzimage)?);
        let image = if targets[0] == "vmlinux" { "vmlinux" } else { "arch/x86/boot/bzImage" };
        let mut copies = vec![(output.join(image), staging.image()), (self.dot_config(), staging.config())];
        if targets.contains(&"modules") {
            // A search for .ko files would also find those of earlier builds.
            let order = fs::read_to_string(output.join("modules.order")).unwrap_or_default();
            let modules = order.lines().map(|line| {
                let listed = Path::new(line).with_extension("ko");
                // Before 5.3 each line has the folder that it would be installed in.
                let built = listed.strip_prefix("kernel").ok().filter(|_| !output.join(&listed).exists());
                built.unwrap_or(&listed).to_owned()
            });
            copies.extend(modules.filter_map(|module| {
                Some((output.join(&module), staging.module(&format!("/{}", module.display()))?))
            }));
        }
        copies.iter().try_for_each(|(from, to)| {
            fs::copy(from, to).map(drop).or_host(format_args!("cannot copy {}", from.display()))
        })
    }
}
