//! A matrix that is given its kernels from outside.

use crate::bisect::{build_like, start_from};
use crate::context::Context;
use crate::provision::{Provisioner, kernel, stock};
use crate::run::{self, ActiveRun, RunOptions};
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::kconfig;
use kmatrix_core::matrix::{self, Code, KernelSource, KernelSpec, Loaded, Plan};
use kmatrix_core::recipe::Need;
use kmatrix_core::record::bisection::{Between, Side};
use kmatrix_core::record::check::{Check, CheckedKernel};
use kmatrix_core::record::exploring::Exploring;
use kmatrix_core::role::Role;
use kmatrix_core::units::Span;
use kmatrix_protocol::FileSystem;
use std::path::{Path, PathBuf};

/// The stock suite's one case that not every kernel can run, and what it runs in its place.
const URING_CASE: &str = "workloads.uring.io";
const IO_OF_ALL_KERNELS: &str = "buffered";

/// The stock suite's one case that needs the tools image in a client.
const PROGRAMS_CASE: &str = "programs";

/// By default the stock suite explores for this share of its budget, and for no longer than this.
const EXPLORED_SHARE: f64 = 0.4;
const LONGEST_EXPLORING: Span = Span::seconds(20 * 60);

pub struct CheckedMatrixOptions<'a> {
    /// A file, or a stock matrix's name.
    pub matrix: &'a Path,
    pub sets: &'a [String],
    pub side: Option<Side>,
    /// Whether, with no `side`, a role keeps a prebuilt kernel that the matrix names for it.
    pub keeps_prebuilt: bool,
    /// The stock config that built kernels start from.
    pub config: Option<&'a str>,
    /// How long to explore, where the user has said.
    pub explore: Option<Span>,
}

pub struct CheckedMatrix {
    pub file: PathBuf,
    /// As a later command can name it.
    name: String,
    sets: Vec<String>,
    /// These serve the run, and not the bisections of what it finds.
    pub sets_of_run: Vec<String>,
    /// Whether a run is to answer for the upgrade as a whole too.
    pub asks_upgrade: bool,
    roles: Vec<Role>,
    /// Those that are not checked, and run the old kernel for want of another.
    idle_roles: Vec<Role>,
    /// The matrix's own kernel, whose config and patches go into those that are built.
    template_kernel: KernelSpec,
    config: Option<String>,
    /// The matrix's own kernels, and the stock ones.
    pub known: Vec<KernelSpec>,
    has_io_uring_case: bool,
    is_stock: bool,
    has_stock_budget: bool,
    /// `None` stands for a share of the budget.
    explore: Option<Span>,
}

fn is_built(spec: &KernelSpec) -> bool {
    matches!(spec.source, KernelSource::Build(_))
}

impl CheckedMatrix {
    pub const STOCK: &str = "regressions";

    pub fn open(context: &Context, options: &CheckedMatrixOptions) -> Result<Self> {
        let (file, sets) = (stock::matrix_file(context, options.matrix)?, options.sets);
        let plan = matrix::load_lacking_kernels(&file, sets, &Role::ALL)?.plan;
        let (left_out, is_given) = (matrix::roles_left_out(&file, sets)?, matrix::givens(&file, sets)?);
        let own = Vec::from_iter(plan.cells[0].settings.guests().map(|(role, guest)| (role, &guest.kernel)));
        let is_open =
            |role: &Role| left_out.contains(role) || own.iter().any(|it| it.0 == *role && is_built(it.1));
        let mut roles = Vec::from_iter(own.iter().map(|(role, _)| *role));
        match options.side {
            Some(side) => roles.retain(|role| side.roles().contains(role)),
            None if options.keeps_prebuilt && roles.iter().any(is_open) => roles.retain(is_open),
            None => {}
        }
        let checked = own.iter().filter(|(role, _)| roles.contains(role)).map(|(_, spec)| *spec);
        let template_kernel = checked.min_by_key(|spec| !is_built(spec)).cloned().ok_or_else(|| {
            Error::Input("an external server's kernel cannot be changed; use --side client".into())
        })?;
        let is_built_in = stock::meant_by(options.matrix).is_some() && file.is_absolute();
        let name = match is_built_in {
            true => options.matrix.to_owned(),
            false => std::path::absolute(&file).or_input(file.display())?,
        };
        // A bisection of the client alone must get the export on which the check found its fault.
        let mut servers = plan.cells.iter().filter_map(|cell| cell.settings.server.own());
        let pins_export = roles.contains(&Role::Server)
            && !is_given("server.export")
            && servers.all(|server| server.export == FileSystem::Ext4);
        let is_stock = options.matrix == Path::new(Self::STOCK);
        let pin = pins_export.then(|| matrix::EXPORT_OF_COMPARED_SERVERS.to_owned());
        Ok(Self {
            name: name.to_string_lossy().into_owned(),
            sets: sets.iter().cloned().chain(pin).collect(),
            sets_of_run: Vec::from_iter((!is_given("until")).then(|| "until=answers".to_owned())),
            idle_roles: left_out.iter().copied().filter(|role| !roles.contains(role)).collect(),
            asks_upgrade: false,
            roles,
            template_kernel,
            config: options.config.map(str::to_owned),
            known: matrix::named_kernels(Some(&file), sets)?,
            has_io_uring_case: is_given(URING_CASE) && !sets.iter().any(|set| set.starts_with(URING_CASE)),
            is_stock,
            has_stock_budget: is_stock && !sets.iter().any(|set| set.starts_with("budget")),
            explore: options.explore.or((!is_stock).then(Span::default)),
            file,
        })
    }

    /// This source, built as the matrix's own kernel is.
    pub fn built(&self, code: &Code) -> Result<KernelSource> {
        Ok(self.configured(KernelSource::Build(build_like(&self.template_kernel, Some(code))?)))
    }

    /// With the config that the user asked for, if it is built.
    pub fn configured(&self, mut source: KernelSource) -> KernelSource {
        if let (KernelSource::Build(build), Some(start)) = (&mut source, &self.config) {
            start_from(build, start);
        }
        source
    }

    /// The old and the new one, under names that are their own.
    pub fn named(&self, specs: [KernelSpec; 2]) -> [CheckedKernel; 2] {
        let mut taken: Vec<String> = Vec::new();
        specs.map(|spec| {
            let is_known = matrix::kernel_named(&self.known, &spec.name).is_ok_and(|it| it == spec)
                && !taken.contains(&spec.name);
            let definition = (!is_known).then(|| spec.source.definition());
            let mut kernel = CheckedKernel { name: matrix::shown_name(&spec.name), definition };
            let is_taken =
                |name: &String| taken.contains(name) || self.known.iter().any(|it| it.name == *name);
            while !is_known && is_taken(&kernel.name) {
                kernel.name += "-again";
            }
            taken.push(kernel.name.clone());
            kernel
        })
    }

    pub fn check(&self, kernels: [CheckedKernel; 2], between: Between) -> Check {
        let idle = self.idle_roles.iter().map(|role| kernels[0].given_to(*role));
        let sets = self.sets.iter().cloned().chain(idle).collect();
        Check { matrix: self.name.clone(), sets, roles: self.roles.clone(), kernels, between }
    }

    fn load_with_text(&self, check: &Check) -> Result<(Loaded, String)> {
        let sets = [&check.sets[..], &self.sets_of_run].concat();
        matrix::load_comparing(&self.file, &sets, &check.compared())
    }

    pub fn load(&self, check: &Check) -> Result<Loaded> {
        Ok(self.load_with_text(check)?.0)
    }

    /// The check as its kernels can run it.
    pub fn fitted(&self, provisioner: &Provisioner, mut check: Check, refresh: bool) -> Result<Check> {
        let plan = self.load(&check)?.plan;
        let lacks = |options: &[String]| a_client_lacks(provisioner, &plan, options, refresh);
        let has_programs = plan.cells[0].settings.workloads.iter().any(|it| it.name == PROGRAMS_CASE);
        if self.is_stock && has_programs && lacks(Need::Tools.options())? {
            provisioner.context.note(format!(
                "a client cannot mount the tools image, so the case `{PROGRAMS_CASE}` is left out"
            ));
            check.sets.push(format!("workloads.{PROGRAMS_CASE}.skip=true"));
        }
        if self.has_io_uring_case && lacks(&["IO_URING".into()])? {
            provisioner
                .context
                .note("a client has no io_uring, so the case `uring` makes plain reads in all cells");
            check.sets.push(format!("{URING_CASE}={IO_OF_ALL_KERNELS}"));
        }
        Ok(check)
    }

    /// `options.exploring` may bring a seed, and programs of earlier runs.
    pub fn begin(&self, provisioner: &Provisioner, check: Check, options: RunOptions) -> Result<ActiveRun> {
        let context = &provisioner.context;
        // A host that cannot run it is told so before any build.
        run::hypervisor(context, &mut self.load(&check)?.plan, &options.hosting)?;
        let check = self.fitted(provisioner, check, options.refresh)?;
        let (loaded, text) = self.load_with_text(&check)?;
        let (mut plan, matrix) = (loaded.telling(|warning| context.warn(warning)), Some(text));
        plan.asks_upgrade = self.asks_upgrade && self.roles.len() == Role::ALL.len();
        let share = Span::about(options.budget.unwrap_or(plan.budget).0.mul_f64(EXPLORED_SHARE));
        let budget = self.explore.unwrap_or(share.min(LONGEST_EXPLORING));
        let exploring = match options.exploring {
            Some(asked) if !budget.0.is_zero() || !asked.kept.suspects.is_empty() => Some(Exploring {
                budget,
                changed: super::changes::between(provisioner, &check.between)?,
                ..asked
            }),
            _ => None,
        };
        let options = RunOptions {
            matrix,
            check: Some(check),
            exploring,
            allows_overtime: self.has_stock_budget,
            ..options
        };
        ActiveRun::begin(provisioner, plan, None, &options)
    }
}

fn a_client_lacks(provisioner: &Provisioner, plan: &Plan, options: &[String], refresh: bool) -> Result<bool> {
    let mut clients = plan.kernels();
    clients.retain(|spec| plan.cells.iter().any(|cell| cell.settings.client.guest.kernel == **spec));
    let lacks = |config: String| {
        let own = kconfig::options(&config);
        options.iter().any(|option| own.get(option.as_str()).is_none_or(|value| value == "n"))
    };
    Ok(kernel::resolve_all(provisioner, &clients, refresh)?
        .iter()
        .any(|kernel| kernel.config().is_some_and(lacks)))
}
