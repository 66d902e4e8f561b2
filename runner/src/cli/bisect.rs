//! `kmatrix bisect`

use super::hosting::HostingFlags;
use super::{Exit, Overrides, output};
use crate::bisect::{self, SearchEnd, SearchOptions, Start, TypedRange};
use crate::context::Context;
use kmatrix_core::bisect::{BisectRequest, Ending};
use kmatrix_core::error::{Error, Result};
use kmatrix_core::record::bisection::{MetricChoice, Side};
use kmatrix_core::units::Span;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, clap::ValueEnum)]
enum SideChoice {
    Client,
    Server,
    /// The same kernel on both
    Both,
    /// Try the bad kernel on each side alone, and search where it shows
    Auto,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Find {
    Regression,
    /// Or the fix of a failure
    #[value(alias = "fix")]
    Improvement,
}

/// What `bisect` and `bisect-step` share.
#[derive(clap::Args)]
pub struct SearchFlags {
    #[command(flatten)]
    overrides: Overrides,
    /// Whose kernel is searched
    #[arg(long, value_enum, default_value = "auto")]
    side: SideChoice,
    /// What to follow: throughput, cost, failure, or any metric of the export [default: each test's own]
    #[arg(long, value_name = "M")]
    metric: Option<MetricChoice>,
    /// A test, a workload or WORKLOAD.TEST [default: the first that shows the change]
    #[arg(long, value_name = "T")]
    test: Option<String>,
    /// Follow the failure whose title has this text
    #[arg(long, hide_short_help = true, value_name = "TEXT")]
    failure: Option<String>,
    /// Follow the failure of this case of a suite
    #[arg(
        long,
        hide_short_help = true,
        value_name = "NAME",
        conflicts_with = "failure",
        allow_hyphen_values = true
    )]
    case: Option<String>,
    /// Which way the change goes from the good end to the bad one
    #[arg(long, hide_short_help = true, value_enum, default_value = "regression")]
    find: Find,
    /// The config that the searched kernels start from [default: that of the matrix's kernel, or else base]
    #[arg(long, hide_short_help = true, value_name = "NAME", value_parser = ["base", "distro", "defconfig"])]
    config: Option<String>,
    #[command(flatten)]
    pub hosting: HostingFlags,
}

impl SearchFlags {
    pub fn request(&self) -> BisectRequest {
        let side = match self.side {
            SideChoice::Client => Some(Side::Client),
            SideChoice::Server => Some(Side::Server),
            SideChoice::Both => Some(Side::Both),
            SideChoice::Auto => None,
        };
        BisectRequest {
            sets: self.overrides.set.clone(),
            side,
            metric: self.metric.clone(),
            test: self.test.clone(),
            title: self.failure.clone(),
            case: self.case.clone(),
            seeks_gain: self.find == Find::Improvement,
            config: self.config.clone(),
            prebuilt: false,
        }
    }
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("range").args(["bad", "series", "configs", "kernels", "resume"]).required(true))]
pub struct Arguments {
    /// The matrix file, or a stock matrix's name
    #[arg(required_unless_present = "resume")]
    matrix: Option<PathBuf>,
    /// The git repository, which is only read [default: the current folder]
    #[arg(long, value_name = "DIR", requires = "good")]
    repo: Option<PathBuf>,
    /// The older end; with --series or --configs, the source to build
    #[arg(long, visible_alias = "old", value_name = "REV", conflicts_with = "kernels")]
    good: Option<String>,
    /// The newer end
    #[arg(long, visible_alias = "new", value_name = "REV", requires = "good")]
    bad: Option<String>,
    /// Blame only a commit that touches this path, given from the repository's top
    #[arg(long, hide_short_help = true, value_name = "PATH", conflicts_with_all = ["series", "configs", "kernels"])]
    path: Vec<String>,
    /// Take each merge as one step
    #[arg(long, hide_short_help = true, conflicts_with_all = ["series", "configs", "kernels"])]
    first_parent: bool,
    /// Find the release among Ubuntu's mainline builds first, and build only commits of that release
    #[arg(long, hide_short_help = true, conflicts_with_all = ["series", "configs", "kernels"])]
    prebuilt: bool,
    /// Search these patches: a folder, an mbox or a quilt series
    #[arg(long, value_name = "PATH")]
    series: Option<PathBuf>,
    /// Search the options in which two configs differ
    #[arg(long, hide_short_help = true, num_args = 2, value_names = ["GOOD", "BAD"], action = clap::ArgAction::Set, conflicts_with = "config")]
    configs: Vec<PathBuf>,
    /// Search these named kernels, the good one first. OLD..NEW takes all of Debian's between two. Where a name has a comma, repeat the flag for each
    #[arg(long, value_name = "NAME,NAME…", conflicts_with = "config")]
    kernels: Vec<String>,
    #[command(flatten)]
    search: SearchFlags,
    /// The folder for its journal and reports [default: a new one under kmatrix-runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Go on with the bisection in this folder
    #[arg(long, value_name = "DIR", conflicts_with_all = [
        "matrix", "repo", "good", "path", "first_parent", "set", "side", "metric", "test", "failure", "case", "find", "out",
        "config", "prebuilt",
    ])]
    resume: Option<PathBuf>,
    /// Begin no build or boot after this long, such as 8h
    #[arg(long, value_name = "TIME")]
    budget: Option<Span>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Arguments {
    fn range(&self) -> TypedRange<'_> {
        TypedRange {
            repository: self.repo.as_deref().unwrap_or(Path::new(".")),
            good: self.good.as_deref(),
            bad: self.bad.as_deref(),
            paths: &self.path,
            first_parent: self.first_parent,
            series: self.series.as_deref(),
            configs: self.configs.first_chunk(),
            kernels: &self.kernels,
        }
    }
}

pub(super) fn run(arguments: &Arguments, context: &Context) -> Result<Exit> {
    context.cancel_on_signals()?;
    let request = &BisectRequest { prebuilt: arguments.prebuilt, ..arguments.search.request() };
    let start = match (&arguments.resume, &arguments.matrix) {
        (Some(folder), _) => Start::Resume(folder),
        (None, Some(matrix)) => {
            Start::New { matrix, request, range: arguments.range(), out: arguments.out.as_deref() }
        }
        (None, None) => return Err(Error::Input("give a matrix, or --resume".into())),
    };
    let options =
        SearchOptions { start, hosting: &arguments.search.hosting.hosting(), budget: arguments.budget };
    match bisect::search(context, &options)? {
        SearchEnd::Concluded { ending, results, page } => {
            output::print(if arguments.json { &results.json } else { &results.text })?;
            output::tell(&format!("The report: {}", page.display()));
            Ok(if ending == Ending::Undecided { Exit::Undecided } else { Exit::Success })
        }
        SearchEnd::Broken { why, folder } => {
            output::tell(&format!("error: {why}"));
            output::tell(&bisect::how_to_resume(&folder));
            Ok(Exit::CellFailed)
        }
    }
}
