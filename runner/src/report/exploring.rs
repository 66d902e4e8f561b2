//! What is told of exploring besides its findings: how far it came, what got better, and what it never ran.

use super::Report;
use super::grid::figure;
use super::wording::at_most;
use crate::store::{self, Run};
use kmatrix_core::analysis::Summary;
use kmatrix_core::record::exploring::ExploringResult;
use kmatrix_core::text::counted;
use kmatrix_core::units::Span;
use kmatrix_core::workload::program::CostKind;
use kmatrix_core::workload::suspect::{Divergence, Suspect};
use serde::Serialize;
use std::collections::BTreeSet;
use std::time::Duration;

const MOST_FUNCTIONS: usize = 12;
/// A guest has a few helpers of the side that it is not.
const FEWEST_IN_A_PART: usize = 100;

/// Of the functions that a series or a range changes.
#[derive(Default, Serialize)]
pub struct Coverage<'a> {
    changed: Vec<&'a String>,
    not_run: Vec<&'a String>,
    /// Those that have no code under their own name, so that nobody can tell.
    not_known: Vec<&'a String>,
}

impl<'a> Coverage<'a> {
    /// `None` unless the run has explored.
    pub(super) fn of(run: &'a Run, summary: &Summary) -> Option<Self> {
        let (asked, new) = (run.header.exploring.as_ref()?, &run.header.check.as_ref()?.kernels[1].name);
        let explored = asked.result.as_ref()?;
        let mut not_run = BTreeSet::from_iter(&explored.not_reached);
        // The matrix's own tests may have run them.
        for (cell, results) in run.header.plan.cells.iter().zip(&summary.cells) {
            let guests = cell.settings.iter().flat_map(|settings| settings.guests());
            let logs = results.logs.as_ref().filter(|_| !not_run.is_empty());
            let Some(Ok(Some(profile))) = logs.map(|logs| store::profiles::read(&run.folder.join(logs)))
            else {
                continue;
            };
            for (role, _) in guests.filter(|(_, guest)| guest.kernel.name == *new) {
                let ran = BTreeSet::from_iter(profile.functions_of(role).map(|(name, _)| name));
                not_run.retain(|name| !ran.contains(*name));
            }
        }
        let (changed, not_known) = (asked.changed.iter().collect(), explored.unnamed.iter().collect());
        Some(Self { changed, not_run: not_run.into_iter().collect(), not_known })
    }

    fn sentence(&self) -> Option<String> {
        let list =
            |names: &[&String]| at_most(names.iter().map(|name| (*name).clone()), MOST_FUNCTIONS).join(", ");
        let ran = self.changed.len() - self.not_run.len() - self.not_known.len();
        let mut text = format!("Of {}, {ran} ran.", counted(self.changed.len(), "changed function"));
        if !self.not_run.is_empty() {
            text +=
                &format!(" These never ran in a test, so nothing is known of them: {}.", list(&self.not_run));
        }
        if !self.not_known.is_empty() {
            text += &format!(
                " These are inlined, not built or not loaded, and may not have run: {}.",
                list(&self.not_known)
            );
        }
        (!self.changed.is_empty()).then_some(text)
    }

    /// For the tally, beside which "no regression" would say too much.
    pub(super) fn caveat(&self) -> Option<String> {
        (!self.not_run.is_empty()).then(|| counted(self.not_run.len(), "changed function") + " never ran")
    }
}

fn gain(Suspect { divergence, side, program, figures, .. }: &Suspect) -> String {
    let what = match (divergence, figures) {
        (Divergence::Costs(kind, _), Some([after, before])) => {
            let (noun, unit) = match kind {
                CostKind::Calls => ("calls", 1.0),
                CostKind::Bytes => ("KiB", 1024.0),
                CostKind::ClientWork | CostKind::ServerWork => ("million instructions", 1e6),
                CostKind::Time => ("ms", 1e-3),
            };
            let shown =
                |value: f64| if *kind == CostKind::Calls { value.to_string() } else { figure(value / unit) };
            format!("{} → {} {noun}", shown(*before), shown(*after))
        }
        (Divergence::Fails(errno), _) => format!("no more {errno}"),
        (Divergence::Ends(signature), _) => format!("no more {signature}"),
        _ => "the right result".to_owned(),
    };
    let version = program.only_on.as_deref().unwrap_or_default();
    format!("As the {side} on v{version}, {what}: `{}`.", program.steps.join("; "))
}

impl<'a> Report<'a> {
    fn explored(&self) -> Option<(u64, &'a ExploringResult)> {
        let asked = self.runs.cell.header.exploring.as_ref().filter(|_| !self.is_of_two_runs())?;
        Some((asked.seed, asked.result.as_ref().filter(|it| it.programs > 0)?))
    }

    /// Each list has its title.
    pub(super) fn exploring_lists(&self) -> Vec<(&'static str, Vec<String>)> {
        let Some((seed, explored)) = self.explored() else { return Vec::new() };
        let share =
            |(part, [some, all]): (&String, &[usize; 2])| format!("{} % in {part}", 100 * some / all.max(&1));
        let mut lines = vec![format!(
            "{} ran in {}, with --seed {seed}, and {} went on to fresh boots. Of the new kernel's functions they reached {}.",
            counted(explored.programs.try_into().unwrap_or(0), "random program"),
            Span::about(Duration::try_from_secs_f64(explored.seconds).unwrap_or_default()),
            self.plan().suspects.len(),
            Vec::from_iter(
                explored
                    .reached
                    .iter()
                    .filter(|(_, [some, all])| *some > 0 && *all >= FEWEST_IN_A_PART)
                    .map(share)
            )
            .join(", ")
        )];
        lines.extend((explored.left_out > 0).then(|| {
            format!(
                "There was no room for {}, which exploring.jsonl has.",
                counted(explored.left_out, "lesser suspect")
            )
        }));
        lines.extend(self.coverage.as_ref().and_then(Coverage::sentence));
        let gains = Vec::from_iter(explored.gains.iter().map(gain));
        let lists = [("Exploring:", lines), ("What got better, in the boots of exploring alone:", gains)];
        lists.into_iter().filter(|(_, lines)| !lines.is_empty()).collect()
    }
}
