//! Kernels built from source. Every source becomes a git tree in kmatrix's own repositories, so one
//! way of patching and one kind of incremental build serve them all, and the user's files are only read.

mod apply;
mod config;
mod git;
mod log;
mod mail;
mod make;
mod patches;
mod source;
pub mod toolchain;
mod workspace;

pub use config::{ConfigFile, names_whole_config};
pub use git::Git;
pub use patches::names as patch_names;
#[cfg(any(test, fuzzing))]
pub use patches::patches_in;

use super::entry::{Kernel, Provenance, Staging};
use crate::context::Context;
use crate::provision::Provisioner;
use crate::provision::cache;
use config::Config;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::kconfig;
use kmatrix_core::matrix::Build;
use kmatrix_core::text::counted;
use make::BuildFailure;
use patches::Patch;
use source::Source;
use std::collections::BTreeMap;
use toolchain::Toolchain;
use workspace::Workspace;

/// Gets the source, and builds nothing.
pub fn fetch(provisioner: &Provisioner, build: &Build, refresh: bool) -> Result<String> {
    let source = Source::find(provisioner, build, refresh)?;
    source.open(provisioner).map(|_| source.origin.clone())
}

pub fn resolve(provisioner: &Provisioner, name: &str, build: &Build, refresh: bool) -> Result<Kernel> {
    let toolchain = Toolchain::find(&provisioner.context, &build.compiler)?;
    let source = Source::find(provisioner, build, refresh)?;
    let config = Config::of(&build.config, source.own_config.as_deref())?;
    let config = if build.bzimage { config.for_appliance()? } else { config };
    let (patches, fixups) = (
        patches::load(provisioner, &build.patches, &source)?,
        patches::load(provisioner, &build.fixups, &source)?,
    );

    let mut inputs = BTreeMap::from([
        ("source".to_owned(), source.id.clone()),
        ("config".to_owned(), cache::key_of(&config)),
        (toolchain.description.clone(), toolchain.key.clone()),
    ]);
    inputs.extend(build.bzimage.then(|| ("image".to_owned(), "bzImage".to_owned())));
    // Only the hashes go into the key, so each must carry its place in the series.
    for (kind, series) in [("patch", &patches), ("fixup", &fixups)] {
        for (patch, number) in series.iter().zip(1..) {
            inputs.insert(
                format!("{kind} {number}: {}", patch.name),
                cache::key_of(&(kind, number, patch.hash())),
            );
        }
    }
    let origin = match patches.len() {
        0 => source.origin.clone(),
        1 => format!("{} with 1 patch", source.origin),
        count => format!("{} with {count} patches", source.origin),
    };
    let kernel = Kernel::make(provisioner, &Provenance { origin, inputs }, |staging| {
        toolchain::require_all()?;
        let code = source.open(provisioner)?;
        let workspace = Workspace::claim(
            provisioner,
            &(&source.lineage, &config, &toolchain.key),
            &code,
            &source.origin,
        )?;
        let builder = Builder {
            context: &provisioner.context,
            name,
            workspace: &workspace,
            config: &config,
            toolchain: &toolchain,
            bzimage: build.bzimage,
        };
        builder.build_into(staging, &apply::series(&workspace.git, &code.tree, &patches)?, &fixups)
    })?;
    for warning in config.warnings(&kconfig::options(&kernel.config().unwrap_or_default()), &patches) {
        provisioner.context.warn(format!("kernel `{name}`: {warning}"));
    }
    Ok(kernel)
}

/// One kernel's build, in a workspace that it has to itself.
struct Builder<'a> {
    context: &'a Context,
    name: &'a str,
    workspace: &'a Workspace,
    config: &'a Config,
    toolchain: &'a Toolchain,
    bzimage: bool,
}

impl Builder<'_> {
    fn build_into(&self, staging: &Staging, tree: &str, fixups: &[Patch]) -> Result<()> {
        if let Err(failed) = self.compile(tree)? {
            let (fixed, applied) = apply::those_that_fit(&self.workspace.git, tree, fixups)?;
            if applied.is_empty() {
                return Err(Error::Input(failed.to_string()));
            }
            let count = counted(applied.len(), "fixup");
            self.context.note(format!("{} does not build as it is; trying with {count}", self.name));
            self.compile(&fixed)?.map_err(|failed| Error::Input(format!("with {count} too, {failed}")))?;
            staging.note(&format!("needed the fixups {}", applied.join(", ")))?;
        }
        self.workspace.copy_results(staging, self.bzimage)
    }

    /// The inner error is the source's fault, and a fixup may mend it.
    fn compile(&self, tree: &str) -> Result<Result<(), BuildFailure>> {
        let make = make::Make::new(self.context, self.name, self.workspace, self.toolchain)?;
        let defines = |name: &str| {
            let definition = format!("^[[:space:]]*(menu)?config[[:space:]]+{name}[[:space:]]*$");
            Ok(self
                .workspace
                .git
                .attempt(["grep", "-qE", "-e", &definition, tree, "--", "*Kconfig*"], b"")?
                .status
                .success())
        };
        let built = self.workspace.working_on(tree, |configured| {
            if !configured
                && let Err(failed) = self.config.generate(&make, &self.workspace.dot_config(), &defines)?
            {
                return Ok(Err(failed));
            }
            self.workspace.note_configured(tree)?;
            make.run(&self.workspace.targets(self.bzimage)?)
        })?;
        Ok(built.map_err(|failed| failed.kept_for(tree)))
    }
}
