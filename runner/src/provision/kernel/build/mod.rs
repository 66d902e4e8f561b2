//! Kernels built from source. Every source becomes a git tree in kmatrix's own repositories, so one
//! way of patching and one kind of incremental build serve them all, and the user's files are only read.

mod apply;
mod builder;
mod compiler;
mod config;
mod era;
mod git;
mod layout;
mod log;
mod mail;
mod make;
mod patches;
mod series;
mod source;
pub mod toolchain;
mod workspace;

pub use config::{BASE_LACKS, ConfigFile, has_base_config, names_whole_config};
pub use git::Git;
pub use patches::{diffs as patch_diffs, names as patch_names};
#[cfg(any(test, fuzzing))]
pub use {patches::patches_in, series::as_series};

use super::entry::{Kernel, Provenance};
use crate::provision::Provisioner;
use crate::provision::cache;
use builder::{Builder, Refusal};
use compiler::Compiler;
use config::BuildConfig;
use era::KernelVersion;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::kconfig;
use kmatrix_core::matrix::Build;
use patches::Patch;
use source::BuildSource;
use std::collections::BTreeMap;
use workspace::Workspace;

/// How builds are done, beyond what a matrix says of each kernel.
#[derive(Clone, Default)]
pub struct Building {
    /// Set where kernels must be built alike. No other compiler is tried then.
    pub compiler: Option<String>,
    /// Whether a kernel gets its fixups even if it builds without them.
    pub takes_fixups: bool,
}

/// Gets the source, and builds nothing.
pub fn fetch(provisioner: &Provisioner, build: &Build, refresh: bool) -> Result<String> {
    let source = BuildSource::find(provisioner, build, refresh)?;
    source.open(provisioner).map(|_| source.origin.clone())
}

pub fn resolve(provisioner: &Provisioner, name: &str, build: &Build, refresh: bool) -> Result<Kernel> {
    let (context, building) = (&provisioner.context, &provisioner.building);
    let name_of_compiler = building.compiler.as_ref().unwrap_or(&build.compiler);
    let compiler = Compiler::find(context, name_of_compiler)?.standing_in(
        (*name_of_compiler != build.compiler).then(|| format!("chosen over {}", build.compiler)),
    );
    let source = BuildSource::find(provisioner, build, refresh)?;
    let config = BuildConfig::of(&build.config, source.own_config.as_deref())?;
    let recipe = Recipe {
        name,
        build,
        building,
        config: if build.bzimage { config.for_appliance()? } else { config },
        patches: patches::load(provisioner, &build.patches, &source)?,
        fixups: patches::load(provisioner, &build.fixups, &source)?,
        source,
    };
    let kernel = recipe.make_with_any(provisioner, &compiler)?;
    for warning in
        recipe.config.warnings(&kconfig::options(&kernel.config().unwrap_or_default()), &recipe.patches)
    {
        context.warn(format!("kernel `{name}`: {warning}"));
    }
    Ok(kernel)
}

/// All that a kernel is made from, but for its compiler.
struct Recipe<'a> {
    name: &'a str,
    build: &'a Build,
    building: &'a Building,
    source: BuildSource,
    config: BuildConfig,
    patches: Vec<Patch>,
    fixups: Vec<Patch>,
}

impl Recipe<'_> {
    fn provenance(&self, compiler: &Compiler) -> Provenance {
        let mut inputs = BTreeMap::from([
            ("source".to_owned(), self.source.id.clone()),
            ("config".to_owned(), cache::key_of(&self.config)),
            (compiler.description.clone(), compiler.key.clone()),
        ]);
        let others = [
            ("image", self.build.bzimage.then(|| "bzImage".to_owned())),
            ("flags", Some("by era".to_owned())),
            ("fixups", self.building.takes_fixups.then(|| "all that apply".to_owned())),
            ("compiler", compiler.stands_in.clone()),
            ("layout", self.build.layout.map(|number| format!("layout {number}"))),
        ];
        inputs.extend(others.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
        // Only the hashes go into the key, so each must carry its place in the series.
        for (kind, series) in [("patch", &self.patches), ("fixup", &self.fixups)] {
            for (patch, number) in series.iter().zip(1..) {
                inputs.insert(
                    format!("{kind} {number}: {}", patch.name),
                    cache::key_of(&(kind, number, patch.hash())),
                );
            }
        }
        let origin = match self.patches.len() {
            0 => self.source.origin.clone(),
            1 => format!("{} with 1 patch", self.source.origin),
            count => format!("{} with {count} patches", self.source.origin),
        };
        Provenance { origin, inputs }
    }

    /// With `first`, or else with an older gcc where the source predates that one.
    fn make_with_any(&self, provisioner: &Provisioner, first: &Compiler) -> Result<Kernel> {
        let (context, Building { compiler: fixed, .. }) = (&provisioner.context, self.building);
        let made = |compiler: &Compiler| {
            self.make(provisioner, compiler)?.map_err(|refusal| Error::Input(refusal.why))
        };
        if self.provenance(first).is_cached(provisioner)? {
            return made(first);
        }
        let Some(newest) = first.defaults(context)?.gcc else { return made(first) };
        let (mut older, is_free) = (Vec::new(), fixed.is_none() && self.build.has_default_compiler());
        for (major, name) in compiler::gccs_before(newest).into_iter().filter(|_| is_free) {
            let refused_by = Some(format!("refused by {}", first.key));
            older.push((major, Compiler::find(context, &name)?.standing_in(refused_by)));
        }
        for (_, compiler) in &older {
            if self.provenance(compiler).is_cached(provisioner)? {
                return made(compiler);
            }
        }
        let Refusal { why, version } = match self.make(provisioner, first)? {
            Ok(kernel) => return Ok(kernel),
            Err(refusal) => refusal,
        };
        let Some(version) = version.filter(|version| version.gcc_of_its_day() < newest) else {
            return Err(Error::Input(why));
        };
        // One more try tells whether the compiler is at fault, and the one nearest to the kernel's age tells best.
        let nearest = older.iter().min_by_key(|(major, _)| major.abs_diff(version.gcc_of_its_day()));
        if let Some((_, compiler)) = nearest {
            context.note(format!("{} does not build with gcc {newest}; trying {}", self.name, compiler.name));
            if let Ok(kernel) = self.make(provisioner, compiler)? {
                return Ok(kernel);
            }
        }
        let oldest_tried = nearest.map_or(newest, |(major, _)| *major);
        Err(Error::Input(why + &older_gcc_advice(version, oldest_tried, is_free).unwrap_or_default()))
    }

    fn make(&self, provisioner: &Provisioner, compiler: &Compiler) -> Result<Result<Kernel, Refusal>> {
        let mut refusal = None;
        let made = Kernel::make(provisioner, &self.provenance(compiler), |staging| {
            toolchain::require_all()?;
            let code = self.source.open(provisioner)?;
            let key = (&self.source.lineage, &self.config, &compiler.key);
            let workspace = &Workspace::claim(provisioner, &key, &code, &self.source.origin)?;
            let builder = Builder { context: &provisioner.context, recipe: self, workspace, compiler };
            let built = builder.build_into(staging, &code.tree)?;
            built.map_err(|refused| Error::Input(refusal.insert(refused).why.clone()))
        });
        let with_compiler = |mut kernel: Kernel| {
            kernel.compiler = Some(compiler.name.clone());
            Ok(kernel)
        };
        refusal.map_or_else(|| made.map(with_compiler), |refusal| Ok(Err(refusal)))
    }
}

/// `None` if a gcc as old as the kernel has failed too. With `is_free`, one that is installed is tried unasked.
fn older_gcc_advice(version: KernelVersion, oldest_tried: u32, is_free: bool) -> Option<String> {
    let gcc = version.gcc_of_its_day();
    let then = if is_free { String::new() } else { format!(" and set `compiler: gcc-{gcc}`") };
    (gcc < oldest_tried).then(|| {
        format!(
            "\nLinux {version} is older than gcc {oldest_tried}. If the source is sound, it needs gcc {gcc}: install the \
             package gcc-{gcc}{then}, or run `micromamba create -p DIR -c conda-forge gcc={gcc} binutils` and set \
             `compiler: DIR/bin/gcc`"
        )
    })
}
