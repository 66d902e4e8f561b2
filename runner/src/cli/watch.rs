//! `kmatrix watch`

use super::suite::SuiteFlags;
use super::{Exit, output};
use crate::context::Context;
use crate::provision::Provisioner;
use crate::watch::{self, WatchOptions, Watched};
use kmatrix_core::error::Result;
use kmatrix_core::record::watch::NightStatus;
use kmatrix_core::text::counted;
use kmatrix_core::units::Span;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("work").args(["ref", "kernel", "accept", "prune"]).required(true))]
pub struct Arguments {
    /// The matrix file, or a stock matrix's name, such as regressions. It may leave out the watched kernels
    #[arg(required_unless_present_any = ["accept", "prune"])]
    matrix: Option<PathBuf>,
    /// The folder that keeps the nights. The first call makes it
    #[arg(long, value_name = "DIR")]
    history: PathBuf,
    /// The git repository [default: the current folder]
    #[arg(long, value_name = "DIR", conflicts_with = "kernel")]
    repo: Option<PathBuf>,
    /// The branch or any other revision. One such as origin/master is fetched first
    #[arg(long, value_name = "REF")]
    r#ref: Option<String>,
    /// Follow the newest build of this kernel, such as debian-6.12
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    #[command(flatten)]
    suite: SuiteFlags,
    /// How long this night may boot and measure, builds aside
    #[arg(long, value_name = "TIME", default_value = "4h")]
    budget: Span,
    /// How much of the budget goes into random programs, or 0 [default: 40 % with the stock suite, up to 20m]
    #[arg(long, hide_short_help = true, value_name = "TIME")]
    explore: Option<Span>,
    /// Print the result as JSON
    #[arg(long, conflicts_with_all = ["accept", "prune"])]
    json: bool,
    /// Measure nothing, and take a regression as it is, which moves the pin. Give its culprit, number or id, or `all`
    #[arg(long, value_name = "CULPRIT")]
    accept: Option<String>,
    /// Measure nothing, and remove the runs and bisections that are older than this, such as 90d. The trend stays
    #[arg(long, hide_short_help = true, value_name = "TIME")]
    prune: Option<Span>,
}

pub(super) fn run(arguments: &Arguments, context: &Context) -> Result<Exit> {
    let history = &arguments.history;
    if let Some(typed) = &arguments.accept {
        let (numbers, pin) = watch::accept(history, typed.trim())?;
        let accepted = counted(numbers.len(), "regression");
        return output::print(&format!("Accepted {accepted}. The pin is {}.\n", pin.cited()))
            .map(|()| Exit::Success);
    }
    if let Some(age) = arguments.prune {
        let removed = counted(watch::prune(history, age)?, "folder");
        return output::print(&format!("Removed {removed}.\n")).map(|()| Exit::Success);
    }
    context.cancel_on_signals()?;
    let suite = arguments.suite.open(
        context,
        &arguments.matrix.clone().unwrap_or_default(),
        true,
        arguments.explore,
    )?;
    let watched = match &arguments.kernel {
        Some(name) => Watched::Kernel(name),
        None => Watched::Branch {
            repository: arguments.repo.as_deref().unwrap_or(Path::new(".")),
            name: arguments.r#ref.as_deref().unwrap_or_default(),
        },
    };
    let options = WatchOptions {
        history,
        watched,
        hosting: arguments.suite.hosting.hosting(),
        budget: arguments.budget,
    };
    let outcome = watch::watch(&Provisioner::open(context)?, suite, options)?;
    match arguments.json {
        true => output::print_json(&outcome)?,
        false => output::print(&outcome.as_text(output::width()))?,
    }
    Ok(match outcome.status {
        NightStatus::Regression => Exit::Regression,
        NightStatus::Undecided => Exit::Undecided,
        NightStatus::First
        | NightStatus::Unchanged
        | NightStatus::Ok
        | NightStatus::Known
        | NightStatus::Fixed => Exit::Success,
    })
}
