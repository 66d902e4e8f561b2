//! The command line. Each subcommand is one file; errors become exit codes here and nowhere else.

mod export;
mod output;
mod plan;
mod progress;
mod run;

use crate::error::{Error, Result};
use clap::{Args, Parser, Subcommand};
use std::path::PathBuf;
use std::process::ExitCode;

/// Where several hold, the highest is returned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Exit {
    Success = 0,
    BadInput = 2,
    /// A cell failed, or a sample was invalid.
    CellFailed = 3,
    HostCannot = 4,
    Interrupted = 130,
}

/// Did this kernel make NFS slower? Boots pairs of VMs with chosen kernels, and measures NFS between them.
#[derive(Parser)]
#[command(name = "kmatrix", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a matrix, or carry on an earlier run
    Run(run::Arguments),
    /// Check a matrix and list its cells, with no boot and no network
    Plan(plan::Arguments),
    /// Print every value of a run as CSV
    Export(export::Arguments),
}

#[derive(Args)]
struct Overrides {
    /// Change one setting, or pin an axis; VALUE is YAML
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
}

#[derive(Args)]
struct MatrixArguments {
    /// The matrix file
    matrix: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
}

impl MatrixArguments {
    fn load(&self) -> Result<crate::matrix::Plan> {
        crate::matrix::load(&self.matrix, &self.overrides.set)
    }
}

pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Run(arguments) => run::run(&arguments),
        Command::Plan(arguments) => plan::run(&arguments),
        Command::Export(arguments) => export::run(&arguments),
    };
    let exit = result.unwrap_or_else(|error| {
        output::tell(&format!("error: {error}"));
        match error {
            Error::Input(_) => Exit::BadInput,
            Error::Host(_) => Exit::HostCannot,
            Error::Interrupted => Exit::Interrupted,
        }
    });
    ExitCode::from(exit as u8)
}
