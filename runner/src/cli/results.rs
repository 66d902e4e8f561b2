//! What a run prints while it goes on, and at its end.

use super::accepting::AcceptFlags;
use super::{Exit, output};
use crate::context::Context;
use crate::report::troubles::{self, Trouble};
use crate::report::{self, Format, Report, brief};
use crate::run::ActiveRun;
use crate::store::Run;
use kmatrix_core::analysis::Summary;
use kmatrix_core::error::Result;
use kmatrix_core::matrix::Until;
use kmatrix_core::record::Trial;
use kmatrix_core::rounds::Next;
use kmatrix_core::text::quoted;
use kmatrix_core::units::Span;
use std::path::Path;

#[derive(clap::Args)]
pub struct ResultFlags {
    /// Print the answers alone. This is the default at a terminal
    #[arg(long, overrides_with = "tables")]
    brief: bool,
    /// Print the tables and each pair's verdict, and then the answers. This is the default elsewhere
    #[arg(long, hide_short_help = true, overrides_with = "brief")]
    tables: bool,
    #[command(flatten)]
    pub accepted: AcceptFlags,
    /// Exit with 5 if anything that the matrix waits for ends undecided, or nothing was compared
    #[arg(long)]
    strict: bool,
}

impl ResultFlags {
    /// For commands whose results have no answers to be brief with.
    pub const TABLES: Self = Self { brief: false, tables: true, accepted: AcceptFlags::NONE, strict: false };

    fn format(&self, run: &Run) -> Format {
        // With nothing to compare, the figures are all that there is to say.
        let has_questions = run.header.plan.pairs().next().is_some() || run.header.plan.until == Until::Best;
        let is_wanted = output::is_terminal() || matches!(run.header.plan.until, Until::Leads | Until::Best);
        let is_brief = self.brief || (!self.tables && has_questions && is_wanted);
        if is_brief { Format::Brief } else { Format::Tables }
    }
}

/// What has been printed of a run before its sweep.
struct Told {
    findings: usize,
    troubles: Vec<Trouble>,
}

/// Runs the rounds, with the questions' standing after each, and the answers as soon as there are no more to come.
pub fn follow(active: ActiveRun, flags: &ResultFlags, context: &Context) -> Result<Exit> {
    let folder = active.folder().to_owned();
    Run::open(&folder)?.accept(&flags.accepted.ids()?)?;
    let mut before_the_sweep = None;
    let between_rounds = |run: &Run, summary: &Summary, next_round: u32| {
        let shown = show_so_far(run, summary, next_round, flags.format(run), context);
        before_the_sweep = shown.inspect_err(|error| context.warn(error.to_string())).ok().flatten();
    };
    let ending = active.run_rounds(between_rounds);
    context.show_standing(Vec::new());
    let ending = ending.inspect_err(|_| tell_how_to_resume(&folder))?;
    let exit = present_after(&Run::open(&folder)?, flags, before_the_sweep)?;
    output::print(&how_to_go_further(&folder, &ending))?;
    Ok(exit)
}

fn resume_command(folder: &Path) -> String {
    format!("kmatrix run --resume {}", quoted(&folder.to_string_lossy()))
}

pub fn tell_how_to_resume(folder: &Path) {
    output::tell(&format!("Finished trials are kept. To go on: {}", resume_command(folder)));
}

/// It is empty unless the budget ended the run.
pub fn how_to_go_further(folder: &Path, ending: &Next) -> String {
    let Next::OutOfTime(round) = *ending else { return String::new() };
    let more = Span::seconds((round.as_secs() * 10).div_ceil(60).max(1) * 60);
    let (round, command) = (Span::about(round), resume_command(folder));
    format!(
        "The budget is used, and a round takes about {round}. To go further:\n  {command} --budget {more}\n"
    )
}

/// If it prints the brief results because only the sweep is left, it says what was in them.
fn show_so_far(
    run: &Run,
    summary: &Summary,
    next_round: u32,
    format: Format,
    context: &Context,
) -> Result<Option<Told>> {
    let report = Report::within(run, summary)?;
    let (page, results) = (report::save(&report)?, || report::render(&report, format, output::width()));
    if format == Format::Brief && next_round == Trial::SWEEP {
        context.show_standing(Vec::new());
        output::print(&results()?)?;
        return Ok(Some(Told { findings: report.findings.len(), troubles: troubles::of(&report) }));
    }
    if format == Format::Tables && summary.rounds() == 1 {
        output::print(&format!("{}{}\nMore rounds follow.\n\n", results()?, where_to_look(run, &page)))?;
    }
    context.show_standing(brief::standing(&report));
    Ok(None)
}

/// Prints a run's results, and writes its report.
pub fn present(folder: &Path, flags: &ResultFlags) -> Result<Exit> {
    let run = Run::open(folder)?;
    run.accept(&flags.accepted.ids()?)?;
    present_after(&run, flags, None)
}

/// What was `told` is not printed again, unless the sweep has brought another finding.
fn present_after(run: &Run, flags: &ResultFlags, told: Option<Told>) -> Result<Exit> {
    let summary = run.summary()?;
    let mut report = Report::within(run, &summary)?;
    output::print(&match told.filter(|told| told.findings == report.findings.len()) {
        Some(told) => troubles::of(&report)
            .iter()
            .filter(|it| !told.troubles.contains(it))
            .map(Trouble::line_by_name)
            .collect(),
        None => report::render(&report, flags.format(run), output::width())?,
    })?;
    output::print(&where_to_look(run, &report::save_with_reproducers(&mut report)?))?;
    Ok(Exit::of(&report.outcome, flags.strict))
}

fn where_to_look(run: &Run, report: &Path) -> String {
    let folder = quoted(&run.folder.to_string_lossy());
    format!("\nThe report: {}\nEvery value: kmatrix export {folder}\n", report.display())
}
