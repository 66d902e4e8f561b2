//! The command line. Each subcommand is one file, which parses its flags, calls one function and shows the result.

mod accepting;
mod bisect;
mod bisect_step;
mod cache;
mod check;
mod compare;
mod doctor;
mod exit;
mod explore;
mod export;
mod hosting;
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
mod results;
mod run;
mod shell;
mod suite;
mod trend;
mod tune;
mod watch;
mod why;

use crate::context::Context;
use crate::logging;
use crate::provision::{cache::trim_if_grown, stock};
use clap::{ArgAction, Args, Parser, Subcommand};
pub use exit::Exit;
use kmatrix_core::error::Result;
use kmatrix_core::matrix::{self, Loaded};
use kmatrix_core::text::printable;
use kmatrix_core::yaml::hide_in_argument;
use progress::ProgressBars;
use std::path::PathBuf;
use std::process::ExitCode;

const EPILOGUE: &str = "\
Exit codes: 0 no regression shown; 1 a regression; 2 bad usage or input; 3 a cell failed; 4 this host cannot do it; \
5 a bisection or a night of watch ended undecided; 130 interrupted. bisect-step alone uses git's codes.

KMATRIX_CACHE moves the cache, KMATRIX_QEMU names the QEMU program, and KMATRIX_MIRROR names a Debian mirror. \
KMATRIX_LOG chooses which lines of the debug log are shown.";

/// Did this kernel make NFS slower? Boots pairs of VMs with chosen kernels, and measures NFS between them.
#[derive(Parser)]
#[command(name = "kmatrix", version, after_long_help = EPILOGUE)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Show the debug log on standard error; repeat it for more
    #[arg(short, long, global = true, action = ArgAction::Count, display_order = 900)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    /// Check a new kernel, commit or patch series against an old one, with no matrix to write
    Check(Box<check::Arguments>),
    /// Run random programs of file-system calls on two kernels, and shrink those that do worse on the new one
    Explore(Box<explore::Arguments>),
    /// Do one night's work on a branch: compare its tip with a pinned kernel, bisect, and write the mail
    Watch(Box<watch::Arguments>),
    /// Show each answer over time, from a history or from run folders
    Trend(trend::Arguments),
    /// Write a starter matrix, or the stock ones
    Init(init::Arguments),
    /// Run a matrix, or carry on an earlier run
    Run(Box<run::Arguments>),
    /// Rank the cells of a matrix, and print the best as an fstab line and the server's settings
    Tune(Box<tune::Arguments>),
    /// Check a matrix and list its cells, with no boot and no network
    Plan(plan::Arguments),
    /// Print every value of a run as CSV
    Export(export::Arguments),
    /// Print a run's verdicts, or judge one run against another
    Compare(compare::Arguments),
    /// Say where a cell's time goes, and where a run's differences come from
    Why(why::Arguments),
    /// Write a run's report as HTML, Markdown, text, JUnit or iozone's tables
    Report(report::Arguments),
    /// Make a run folder of what iozone, fio, mountstats or another tool printed
    Import(import::Arguments),
    /// Find the commit, patch, config option or release that made NFS slower
    Bisect(Box<bisect::Arguments>),
    /// Judge one commit for `git bisect run`
    BisectStep(bisect_step::Arguments),
    /// Boot and mount one cell, and open a shell or run a command in it
    Shell(shell::Arguments),
    /// List, download or build kernels
    #[command(subcommand)]
    Kernel(kernel::KernelAction),
    /// Make the image that turns a machine into an appliance
    #[command(subcommand)]
    Image(image::ImageAction),
    /// Make one run of the shards of a matrix
    Merge(merge::Arguments),
    /// Show or prune the cache
    Cache(cache::Arguments),
    /// Check that this host can run matrices and build kernels
    Doctor(doctor::Arguments),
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
    fn load(&self, context: &Context) -> Result<Loaded> {
        matrix::load(&stock::matrix_file(context, &self.matrix)?, &self.overrides.set)
    }
}

pub fn main() -> ExitCode {
    if !bisect_step::is_meant(std::env::args_os().skip(1)) {
        return parse().map_or_else(|error| error.exit(), |cli| execute(cli).into());
    }
    // Git would take any other code as an answer about the commit.
    let exit = std::panic::catch_unwind(|| parse().map(execute).inspect_err(|error| _ = error.print()));
    ExitCode::from(match exit {
        Ok(Ok(exit @ (Exit::Verbatim(_) | Exit::Interrupted))) => exit,
        Ok(Err(help)) if !help.use_stderr() => Exit::Success,
        _ => Exit::Verbatim(bisect_step::ABORT),
    })
}

/// A complaint about the command line quotes it, so it is made from the words as they may be shown.
fn parse() -> Result<Cli, clap::Error> {
    let shown = std::env::args_os().map(|word| printable(&hide_in_argument(&word.to_string_lossy())));
    Cli::try_parse().map_err(|error| Cli::try_parse_from(shown).err().unwrap_or(error))
}

fn execute(cli: Cli) -> Exit {
    logging::start(cli.verbose, output::tell);
    let progress = ProgressBars::default();
    let context = Context::new(move |event| progress.show(event));
    let ending = dispatch(cli.command, &context);
    trim_if_grown(&context);
    ending.unwrap_or_else(|error| {
        tracing::debug!(target: logging::SHOWN, "error: {error}");
        output::tell(&format!("error: {error}"));
        Exit::from(&error)
    })
}

/// A command that has something to wind up calls [`Context::cancel_on_signals`] itself. A signal ends any
/// other at once.
fn dispatch(command: Command, context: &Context) -> Result<Exit> {
    match command {
        Command::Check(arguments) => check::run(&arguments, context),
        Command::Explore(arguments) => explore::run(&arguments, context),
        Command::Watch(arguments) => watch::run(&arguments, context),
        Command::Trend(arguments) => trend::run(&arguments),
        Command::Init(arguments) => init::run(&arguments, context),
        Command::Run(arguments) => run::run(&arguments, context),
        Command::Tune(arguments) => tune::run(&arguments, context),
        Command::Plan(arguments) => plan::run(&arguments, context),
        Command::Export(arguments) => export::run(&arguments, context),
        Command::Compare(arguments) => compare::run(&arguments, context),
        Command::Why(arguments) => why::run(&arguments),
        Command::Report(arguments) => report::run(&arguments, context),
        Command::Import(arguments) => import::run(&arguments, context),
        Command::Bisect(arguments) => bisect::run(&arguments, context),
        Command::BisectStep(arguments) => bisect_step::run(&arguments, context),
        Command::Shell(arguments) => shell::run(&arguments, context),
        Command::Kernel(action) => kernel::run(&action, context),
        Command::Image(action) => image::run(&action, context),
        Command::Merge(arguments) => merge::run(&arguments, context),
        Command::Cache(arguments) => cache::run(&arguments, context),
        Command::Doctor(arguments) => doctor::run(&arguments, context),
        Command::Completions { shell } => reference::completions(shell),
        Command::Man { folder } => reference::man(&folder),
        Command::Schema => reference::schema(),
        Command::MakeTaps { queues, mtu } => crate::vm::tap::helper(queues, mtu).map(|()| Exit::Success),
    }
}
