//! The command line. Each subcommand is one file; errors become exit codes here and nowhere else.

mod bisect;
mod bisect_step;
mod cache;
mod compare;
mod doctor;
mod export;
mod image;
mod import;
mod init;
mod kernel;
mod merge;
mod output;
mod plan;
mod progress;
mod reference;
mod report;
mod run;
mod shell;
mod slurm;

use kmatrix_core::analysis::Summary;
use crate::provision::cache::{Cache, Entry};
use kmatrix_core::error::{Error, Result};
use crate::report::Verdicts;
use crate::store::FailureKind;
use clap::{Args, Parser, Subcommand};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;

/// Where several hold, the highest is returned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Success,
    Regression,
    BadInput,
    /// A cell failed, or a sample was invalid.
    CellFailed,
    HostCannot,
    /// A bisection reached no conclusion.
    Undecided,
    Interrupted,
    /// That of a command run in a guest, or an answer for git.
    Verbatim(u8),
}

impl Exit {
    fn of(summary: &Summary, verdicts: &Verdicts) -> Self {
        let mut failures = summary.cells.iter().filter_map(|cell| cell.failure.as_ref());
        let unstartable = failures.any(|(failure, _)| failure.kind == FailureKind::NoMachine);
        let holding = [
            (unstartable, Self::HostCannot),
            (summary.has_faults(), Self::CellFailed),
            (verdicts.has_regression(), Self::Regression),
        ];
        holding.into_iter().filter_map(|(holds, exit)| holds.then_some(exit)).max().unwrap_or(Self::Success)
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Success => 0,
            Exit::Regression => 1,
            Exit::BadInput => 2,
            Exit::CellFailed => 3,
            Exit::HostCannot => 4,
            Exit::Undecided => 5,
            Exit::Interrupted => 130,
            Exit::Verbatim(status) => status,
        })
    }
}

const EPILOGUE: &str = "\
Exit codes: 0 no regression shown; 1 a regression; 2 bad usage or input; 3 a cell failed; 4 this host cannot do it; \
5 a bisection ended undecided; 130 interrupted. bisect-step alone uses git's codes.

KMATRIX_CACHE moves the cache, KMATRIX_QEMU names the QEMU program, and KMATRIX_MIRROR names a Debian mirror.";

/// Did this kernel make NFS slower? Boots pairs of VMs with chosen kernels, and measures NFS between them.
#[derive(Parser)]
#[command(name = "kmatrix", version, after_long_help = EPILOGUE)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a starter matrix, or the stock ones
    Init(init::Arguments),
    /// Run a matrix, or carry on an earlier run
    Run(Box<run::Arguments>),
    /// Check a matrix and list its cells, with no boot and no network
    Plan(plan::Arguments),
    /// Print every value of a run as CSV
    Export(export::Arguments),
    /// Print a run's verdicts, or judge one run against another
    Compare(compare::Arguments),
    /// Write a run's report as HTML, Markdown, text, JUnit or iozone's tables
    Report(report::Arguments),
    /// Make a run folder of iozone's, fio's or bonnie++'s output
    Import(import::Arguments),
    /// Find the commit, patch, config option or release that made NFS slower
    Bisect(Box<bisect::Arguments>),
    /// Judge one commit for `git bisect run`
    BisectStep(bisect_step::Arguments),
    /// Boot and mount one cell, and open a shell or run a command in it
    Shell(shell::Arguments),
    /// List, download or build kernels
    #[command(subcommand)]
    Kernel(kernel::Action),
    /// Make the image that turns a machine into an appliance
    #[command(subcommand)]
    Image(image::Action),
    /// Make one run of the shards of a matrix
    Merge(merge::Arguments),
    /// Show or prune the cache
    Cache(cache::Arguments),
    /// Check that this host can run matrices and build kernels
    Doctor,
    /// Print the script that completes kmatrix's commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    Man {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
    /// Print the JSON Schema of the matrix file
    Schema,
    #[command(name = crate::vm::tap::HELPER, hide = true)]
    MakeTaps { queues: u32, mtu: u32 },
}

#[derive(Args)]
struct Overrides {
    /// Change one setting, or pin an axis; VALUE is YAML
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
}

#[derive(Args)]
struct MatrixArguments {
    /// The matrix file, or a stock matrix's name
    matrix: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
}

impl MatrixArguments {
    fn load(&self) -> Result<kmatrix_core::matrix::Plan> {
        kmatrix_core::matrix::load(&matrix_file(&self.matrix)?, &self.overrides.set)
    }
}

/// The user's own file, or else the stock matrix of that name.
fn matrix_file(typed: &Path) -> Result<PathBuf> {
    /// Its patches must stay in the cache for as long as the command runs.
    static UNPACKED: OnceLock<Entry> = OnceLock::new();
    let Some(stock) = crate::provision::stock::meant_by(typed) else { return Ok(typed.to_owned()) };
    let copies = [stock.as_path(), stock.strip_prefix("matrices").unwrap_or(&stock)];
    if let Some(copy) = copies.into_iter().find(|copy| copy.is_file()) {
        return Ok(copy.to_owned());
    }
    if let Some(entry) = UNPACKED.get() {
        return Ok(entry.path.join(stock));
    }
    output::tell(&format!(
        "{} is the stock matrix; `kmatrix init --stock` gives a copy to change",
        typed.display()
    ));
    let entry = crate::provision::stock::unpacked(&Cache::open(&|_| {})?)?;
    Ok(UNPACKED.get_or_init(|| entry).path.join(stock))
}

pub fn main() -> ExitCode {
    if !bisect_step::is_meant(std::env::args_os().skip(1)) {
        return dispatch(Cli::parse()).into();
    }
    // Git would take any other code as an answer about the commit.
    let exit =
        std::panic::catch_unwind(|| Cli::try_parse().map(dispatch).inspect_err(|error| _ = error.print()));
    ExitCode::from(match exit {
        Ok(Ok(exit @ (Exit::Verbatim(_) | Exit::Interrupted))) => exit,
        Ok(Err(help)) if !help.use_stderr() => Exit::Success,
        _ => Exit::Verbatim(bisect_step::ABORT),
    })
}

fn dispatch(cli: Cli) -> Exit {
    let result = match cli.command {
        Command::Init(arguments) => init::run(&arguments),
        Command::Run(arguments) => run::run(&arguments),
        Command::Plan(arguments) => plan::run(&arguments),
        Command::Export(arguments) => export::run(&arguments),
        Command::Compare(arguments) => compare::run(&arguments),
        Command::Report(arguments) => report::run(&arguments),
        Command::Import(arguments) => import::run(&arguments),
        Command::Bisect(arguments) => bisect::run(&arguments),
        Command::BisectStep(arguments) => bisect_step::run(&arguments),
        Command::Shell(arguments) => shell::run(&arguments),
        Command::Kernel(action) => kernel::run(&action),
        Command::Image(action) => image::run(&action),
        Command::Merge(arguments) => merge::run(&arguments),
        Command::Cache(arguments) => cache::run(&arguments),
        Command::Doctor => doctor::run(),
        Command::Completions { shell } => reference::completions(shell),
        Command::Man { folder } => reference::man(&folder),
        Command::Schema => reference::schema(),
        Command::MakeTaps { queues, mtu } => crate::vm::tap::helper(queues, mtu).map(|()| Exit::Success),
    };
    result.unwrap_or_else(|error| {
        output::tell(&format!("error: {error}"));
        match error {
            Error::Input(_) => Exit::BadInput,
            Error::Host(_) => Exit::HostCannot,
            Error::Interrupted => Exit::Interrupted,
        }
    })
}
