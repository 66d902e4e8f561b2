//! `kmatrix bisect`

use super::progress::Progress;
use super::{Exit, Overrides, output};
use crate::bisect::{
    self, Between, Commits, Conclusion, Halt, Lineup, Outcome, Question, Request, Side, Workshop,
};
use crate::provision::cache::Cache;
use kmatrix_core::error::{Blame, Error, Result};
use crate::event::Event;
use crate::vm::Hosting;
use kmatrix_core::matrix::KernelSpec;
use crate::report::bisection;
use crate::store::bisection::{Journal, Record};
use kmatrix_core::text::{printable, quoted};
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
pub struct Quarry {
    #[command(flatten)]
    overrides: Overrides,
    /// Whose kernel is searched
    #[arg(long, value_enum, default_value = "auto")]
    side: SideChoice,
    /// What to follow: throughput, cost, failure, or any metric of the export [default: each test's own]
    #[arg(long, value_name = "M")]
    metric: Option<String>,
    /// A test, a workload or WORKLOAD.TEST [default: the first that shows the change]
    #[arg(long, value_name = "T")]
    test: Option<String>,
    /// Follow the failure whose title has this text
    #[arg(long, value_name = "TEXT")]
    failure: Option<String>,
    /// Which way the change goes from the good end to the bad one
    #[arg(long, value_enum, default_value = "regression")]
    find: Find,
    #[command(flatten)]
    pub hosting: Hosting,
}

impl Quarry {
    pub fn question(&self, matrix: &Path, between: Between) -> Result<Question> {
        let side = match self.side {
            SideChoice::Client => Some(Side::Client),
            SideChoice::Server => Some(Side::Server),
            SideChoice::Both => Some(Side::Both),
            SideChoice::Auto => None,
        };
        let (metric, test, title) = (self.metric.clone(), self.test.clone(), self.failure.clone());
        let (sets, seeks_gain) = (self.overrides.set.clone(), self.find == Find::Improvement);
        Question::new(Request { matrix, sets, side, metric, test, title, seeks_gain }, between)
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
    #[arg(long, value_name = "PATH", conflicts_with_all = ["series", "configs", "kernels"])]
    path: Vec<String>,
    /// Take each merge as one step
    #[arg(long, conflicts_with_all = ["series", "configs", "kernels"])]
    first_parent: bool,
    /// Search these patches: a folder, an mbox or a quilt series
    #[arg(long, value_name = "PATH")]
    series: Option<PathBuf>,
    /// Search the options in which two configs differ
    #[arg(long, num_args = 2, value_names = ["GOOD", "BAD"], action = clap::ArgAction::Set)]
    configs: Vec<PathBuf>,
    /// Search these named kernels, the good one first
    #[arg(long, value_name = "NAME,NAME…", value_delimiter = ',')]
    kernels: Vec<String>,
    #[command(flatten)]
    quarry: Quarry,
    /// The folder for its journal and reports [default: a new one under kmatrix-runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Go on with the bisection in this folder
    #[arg(long, value_name = "DIR", conflicts_with_all = [
        "matrix", "repo", "good", "path", "first_parent", "set", "side", "metric", "test", "failure", "find", "out",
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
    fn between(&self, matrix: &Path) -> Result<Between> {
        let whole =
            |path: &PathBuf| path.canonicalize().or_input(format_args!("cannot read {}", path.display()));
        let folder = self.repo.as_deref().unwrap_or(Path::new("."));
        let commits = self
            .good
            .as_ref()
            .map(|good| Commits::new(folder, good, self.bad.as_ref().unwrap_or(good)))
            .transpose()?;
        let source = commits.as_ref().map(|commits| commits.code(&commits.good));
        Ok(match (&self.series, &self.configs[..], commits) {
            (Some(patches), ..) => Between::Series { source, patches: whole(patches)? },
            (_, [good, bad], _) => Between::Configs { source, good: whole(good)?, bad: whole(bad)? },
            (.., Some(commits)) => Between::Commits(Commits {
                paths: self.path.clone(),
                first_parent: self.first_parent,
                ..commits
            }),
            _ => Between::Kernels(self.named_kernels(matrix)?),
        })
    }

    fn named_kernels(&self, matrix: &Path) -> Result<Vec<KernelSpec>> {
        let known = kmatrix_core::matrix::named_kernels(Some(matrix), &self.quarry.overrides.set)?;
        let names: Vec<&str> = self.kernels.iter().map(|name| name.trim()).collect();
        if names.len() < 2 || (1..names.len()).any(|index| names[..index].contains(&names[index])) {
            return Err(Error::Input("--kernels: name two or more, each once, with commas between".into()));
        }
        names.iter().map(|name| kmatrix_core::matrix::kernel_named(&known, name)).collect()
    }

    /// The same command with the same `--out` goes on too, as a CI job that is run again expects.
    fn question(&self) -> Result<Question> {
        let earlier = self
            .resume
            .as_ref()
            .or(self.out.as_ref())
            .map(|folder| Journal::header_in(folder))
            .transpose()?
            .flatten();
        let asked = self
            .matrix
            .as_ref()
            .map(|typed| {
                super::matrix_file(typed)
                    .and_then(|matrix| self.quarry.question(&matrix, self.between(&matrix)?))
            })
            .transpose()?;
        let folder = self
            .resume
            .as_ref()
            .or(self.out.as_ref())
            .map(|folder| folder.display().to_string())
            .unwrap_or_default();
        match (asked, earlier) {
            (None, None) => Err(Error::Input(format!("{folder} holds no bisection"))),
            (Some(asked), None) => {
                self.out.iter().try_for_each(|folder| Journal::check_free(folder)).map(|()| asked)
            }
            (Some(asked), Some(earlier)) if asked != earlier.question => {
                match self.out.as_deref().map(Journal::abandon).transpose()? {
                    Some(true) => Ok(asked),
                    _ => Err(Error::Input(format!(
                        "{folder} holds another bisection; carry it on with --resume, or give another --out"
                    ))),
                }
            }
            (_, Some(earlier)) => Ok(earlier.question),
        }
    }
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    crate::interrupt::install()?;
    let question = arguments.question()?;
    let progress = Progress::default();
    let events = |event: Event| progress.show(event);
    let cache = Cache::open(&events)?;
    let lineup = Lineup::of(&cache, &question)?;
    let folder = arguments
        .resume
        .clone()
        .or(arguments.out.clone())
        .unwrap_or_else(|| super::run::new_folder(&format!("bisect-{}", question.plan.name)));
    let mut workshop =
        Workshop::open(&cache, &question, &lineup, &folder, &arguments.quarry.hosting, arguments.budget)?;
    output::tell(&format!("bisecting into {}, under {}", folder.display(), workshop.header.host.machines()));

    let go_on = || {
        output::tell(&format!(
            "Finished boots are kept. To go on: kmatrix bisect --resume {}",
            quoted(&folder.to_string_lossy())
        ))
    };
    let findings = match bisect::bisect(&mut workshop, &lineup.graph, &question.aim, question.side) {
        Ok(findings) => findings,
        Err(Halt::Error(error)) => {
            return Err(error).inspect_err(|_| {
                if !workshop.round_seconds.is_empty() {
                    go_on()
                }
            });
        }
        Err(Halt::Broken(why) | Halt::Undecided(why)) => {
            workshop.journal.add(&Record::Broke)?;
            output::tell(&format!("error: {why}"));
            go_on();
            return Ok(Exit::CellFailed);
        }
    };
    let conclusion = Conclusion::of(&findings, &lineup, &workshop)?;
    let text = bisection::text(&conclusion);
    let json = serde_json::to_string_pretty(&conclusion).or_host("cannot write the result")? + "\n";
    for (name, content) in
        [("result.txt", &text), ("result.json", &json), ("report.html", &bisection::html(&conclusion)?)]
    {
        std::fs::write(folder.join(name), printable(content))
            .or_host(format_args!("cannot write to {}", folder.display()))?;
    }
    output::print(if arguments.json { &json } else { &text })?;
    output::tell(&format!("The report: {}", folder.join("report.html").display()));
    Ok(if conclusion.outcome == Outcome::Undecided { Exit::Undecided } else { Exit::Success })
}
