//! One kernel's build, in a workspace that it has to itself.

use super::compiler::Compiler;
use super::era::{self, Flags, KernelVersion};
use super::make::{BuildFailure, Make};
use super::workspace::Workspace;
use super::{Recipe, apply, layout};
use crate::context::Context;
use crate::provision::kernel::entry::Staging;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::text::counted;

/// The source does not build with this compiler, fixups and all.
pub struct Refusal {
    pub why: String,
    pub version: Option<KernelVersion>,
}

pub struct Builder<'a> {
    pub context: &'a Context,
    pub recipe: &'a Recipe<'a>,
    pub workspace: &'a Workspace,
    pub compiler: &'a Compiler,
}

/// What the kernel's version asks of a build.
struct Era {
    version: Option<KernelVersion>,
    flags: Flags,
    /// For make's command line.
    variables: Vec<String>,
}

impl Builder<'_> {
    pub fn build_into(&self, staging: &Staging, tree: &str) -> Result<Result<(), Refusal>> {
        let mut notes = Vec::new();
        let (git, Recipe { name, patches, fixups, build, building, .. }) = (&self.workspace.git, self.recipe);
        let tree = apply::series(git, tree, patches)?;
        let era = self.era_of(&tree)?;
        let stock = era.version.map(era::stock_fixups);
        let (tree, stock) = apply::those_that_fit(git, &tree, &stock.unwrap_or_default())?;
        let refusal = |why: String| Ok(Err(Refusal { why, version: era.version }));

        let failed = if building.takes_fixups { None } else { self.compile(&tree, &era)?.err() };
        if failed.is_some() || building.takes_fixups {
            let (fixed, applied) = apply::those_that_fit(git, &tree, fixups)?;
            let count = counted(applied.len(), "fixup");
            match (&failed, applied.is_empty()) {
                (Some(failed), true) => return refusal(failed.to_string()),
                (Some(_), false) => {
                    self.context.note(format!("{name} does not build as it is; trying with {count}"))
                }
                (None, true) => return Err(Error::Input("none of its fixups applies".into())),
                (None, false) => {}
            }
            if let Err(failed) = self.compile(&fixed, &era)? {
                return refusal(format!("with {count} too, {failed}"));
            }
            let purpose = if building.takes_fixups { " to boot" } else { "" };
            staging.mark_fixups()?;
            notes.push(format!("needed the fixups {}{purpose}", applied.join(", ")));
        }
        let flags = era.flags.in_words();
        let given = [
            (self.compiler.name != build.compiler).then(|| self.compiler.name.clone()),
            (!flags.is_empty()).then(|| flags.join(", ")),
            (!stock.is_empty()).then(|| format!("the stock fixups {}", stock.join(", "))),
        ];
        let given = Vec::from_iter(given.into_iter().flatten());
        notes.extend((!given.is_empty()).then(|| format!("was built with {}", given.join(", "))));
        if !notes.is_empty() {
            staging.note(&notes.join("; "))?;
        }
        self.workspace.copy_results(staging, build.bzimage).map(Ok)
    }

    fn era_of(&self, tree: &str) -> Result<Era> {
        let makefile = self.workspace.git.attempt(["cat-file", "blob", &format!("{tree}:Makefile")], b"")?;
        let version = KernelVersion::of_makefile(&String::from_utf8_lossy(&makefile.stdout));
        let (context, compiler) = (self.context, self.compiler);
        let Some(known) = version else {
            let flags = Flags::default();
            return Ok(Era { version, variables: compiler.variables(None, &flags), flags });
        };
        let other = compiler.for_host_tools(context)?;
        let host = other.as_ref().unwrap_or(compiler);
        let flags = Flags::of(known, compiler.defaults(context)?, host.defaults(context)?);
        Ok(Era { version, variables: compiler.variables(Some(host), &flags), flags })
    }

    /// The inner error is the source's fault, and a fixup may mend it.
    fn compile(&self, tree: &str, era: &Era) -> Result<Result<(), BuildFailure>> {
        let tree = &match self.recipe.build.layout {
            Some(number) => layout::padded(&self.workspace.git, tree, number)?
                .ok_or_else(|| Error::Input("it has none of the files that a second build pads".into()))?,
            None => tree.to_owned(),
        };
        let was_used = self.workspace.keep_only_output_of(era.version)?;
        let built = match self.make(tree, era)? {
            Err(failed) if was_used && failed.may_be_stale() => {
                self.workspace.discard_output()?;
                self.make(tree, era)?
            }
            built => built,
        };
        Ok(built.map_err(|failed| failed.kept_for(tree)))
    }

    fn make(&self, tree: &str, era: &Era) -> Result<Result<(), BuildFailure>> {
        let (workspace, Recipe { name, config, build, .. }) = (self.workspace, self.recipe);
        let make = Make::new(self.context, name, workspace, &era.variables)?;
        let defines = |name: &str| {
            let definition = format!("^[[:space:]]*(menu)?config[[:space:]]+{name}[[:space:]]*$");
            let search = ["grep", "-qE", "-e", &definition, tree, "--", "*Kconfig*"];
            Ok(workspace.git.attempt(search, b"")?.status.success())
        };
        workspace.working_on(tree, |configured| {
            if !configured && let Err(failed) = config.generate(&make, &workspace.dot_config(), &defines)? {
                return Ok(Err(failed));
            }
            workspace.note_configured(tree)?;
            make.run(&workspace.targets(build.bzimage)?)
        })
    }
}
