//! An outcome in words and figures: one model, from which each format takes what it needs. Nothing is decided here.

use super::answer::AnswerReport;
use super::cases::{self, CaseGroup, CaseReport, SuiteCounts};
use super::exploring::Coverage;
use super::finding::{FindingReport, NewFailure};
use super::grid::paragraph;
use super::names::{self, PairNames};
use super::ranking::RankingReport;
use super::row::RowReport;
use super::upgrade::UpgradeReport;
use super::wording::{tag, tally};
use super::{leads, why};
use crate::provision::kernel::{BASE_LACKS, has_base_config};
use crate::store::Run;
use crate::store::recordings::Recordings;
use kmatrix_core::analysis::{self, Basis, CountChange, Pair, Summary};
use kmatrix_core::error::Result;
use kmatrix_core::matrix::{Plan, Settings, Until};
use kmatrix_core::metric::collector::instructions::COST;
use kmatrix_core::metric::collector::kernel_work;
use kmatrix_core::outcome::{Judged, Outcome, RunStatus};
use kmatrix_core::role::Role;
use kmatrix_core::stats::Paired;
use kmatrix_core::stats::unpaired::FEWEST_RUNS;
use kmatrix_core::stats::verdict::Verdict;
use kmatrix_core::text::counted;
use serde::Serialize;
use std::collections::{BTreeSet, HashMap, HashSet};

/// As `compare --json` prints it.
#[derive(Serialize)]
pub struct Report<'a> {
    pub status: RunStatus,
    clock: &'static str,
    /// Such as `1 regression, 3 same`. Every format opens with it.
    pub tally: String,
    pub findings: Vec<FindingReport>,
    pub changes: Vec<FindingReport>,
    /// How the guests ran.
    pub machines: String,
    /// Whether the compared cells ran in the same rounds, with no break between them.
    pub paired: bool,
    /// What a reader must know, such as why there is nothing to compare.
    pub notes: Vec<String>,
    /// The worst first.
    pub answers: Vec<AnswerReport<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    upgrade: Vec<UpgradeReport<'a>>,
    /// The side that should get the new kernel first, where one should.
    #[serde(skip_serializing_if = "Option::is_none")]
    upgrade_first: Option<Role>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranking: Option<RankingReport<'a>>,
    pub counts: Vec<CountChange<'a>>,
    /// The worst first.
    pub comparisons: Vec<RowReport<'a>>,
    /// The worst first.
    pub cases: Vec<CaseReport<'a>>,
    pub suites: Vec<SuiteCounts<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Coverage<'a>>,
    #[serde(skip)]
    case_groups: Vec<CaseGroup>,
    pub kernel_differences: Vec<Differences<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    new_failures: Vec<NewFailure>,
    #[serde(skip)]
    pub outcome: Outcome<'a>,
    /// The two are one, unless two runs are compared.
    #[serde(skip)]
    pub runs: Paired<&'a Run>,
    /// Of the run that is judged.
    #[serde(skip)]
    pub summary: &'a Summary,
    #[serde(skip)]
    pub(super) recordings: Recordings<'a>,
    #[serde(skip)]
    names: HashMap<Paired<&'a str>, PairNames>,
}

/// A finding or an answer, as the formats for people list them.
#[derive(Serialize)]
pub struct Statement<'a> {
    /// Such as `REGRESSION`.
    pub tag: &'static str,
    /// The verdict whose colour it has.
    pub verdict: Verdict,
    pub sentence: &'a str,
    /// Of a finding. Each has a line of its own.
    pub symptoms: &'a [String],
    pub remarks: &'a [String],
    pub why: Option<&'a str>,
    pub bisect: Option<&'a str>,
    /// Of a finding that fails the run.
    pub id: Option<&'a str>,
}

impl Statement<'_> {
    /// The sentence with its remarks.
    pub fn in_full(&self) -> String {
        format!("{} {}", self.sentence, self.remarks.join(" ")).trim_end().to_owned()
    }
}

#[derive(Serialize)]
pub struct Differences<'a> {
    pub cell: &'a str,
    pub baseline: &'a str,
    pub lines: Vec<analysis::KernelDifference>,
}

/// Whether two compared cells differ in kernels that were both built from the base config.
fn compares_base_kernels(plan: &Plan<Option<Settings>>) -> bool {
    let kernels = |cell: usize| {
        plan.cells[cell].settings.iter().flat_map(Settings::guests).map(|(_, guest)| &guest.kernel.source)
    };
    let mut pairs = plan.pairs().flat_map(|(pair, baseline)| kernels(pair.cell).zip(kernels(baseline)));
    pairs.any(|(one, other)| one != other && has_base_config(one) && has_base_config(other))
}

impl<'a> Report<'a> {
    /// Of a run's cells against their own baselines.
    pub fn within(run: &'a Run, summary: &'a Summary) -> Result<Self> {
        Self::of((run, summary), None, &BTreeSet::new())
    }

    /// With an `earlier` run, its cells are the baselines. `accepted` comes on top of what the run itself has accepted.
    pub fn of(
        (run, summary): (&'a Run, &'a Summary),
        earlier: Option<(&'a Run, &'a Summary)>,
        accepted: &BTreeSet<String>,
    ) -> Result<Self> {
        let (plan, accepted) = (&run.header.plan, &(&run.accepted()? | accepted));
        let pairs = match earlier {
            Some((earlier, its)) => analysis::pairs_across((&earlier.header.plan, its), (plan, summary)),
            None => analysis::pairs_within(plan, summary),
        };
        let runs = Paired { baseline: earlier.map_or(run, |(earlier, _)| earlier), cell: run };
        let (recordings, is_check) = (Recordings::new(runs), run.header.check.is_some() && earlier.is_none());
        let explain = &|basis: &Basis<'a, '_>| recordings.case(basis).explain();
        let outcome = Outcome::of(Judged { plan, summary, pairs, is_check, accepted, explain });
        let mut report = Self {
            status: outcome.status,
            clock: plan.clock_name(),
            tally: String::new(),
            findings: Vec::new(),
            changes: Vec::new(),
            machines: run.header.machines(),
            paired: false,
            notes: Vec::new(),
            answers: Vec::new(),
            upgrade: Vec::new(),
            upgrade_first: outcome.upgrade.as_ref().and_then(|it| it.first),
            ranking: None,
            counts: outcome.pairs.iter().flat_map(analysis::count_changes).collect(),
            comparisons: Vec::new(),
            cases: Vec::new(),
            suites: Vec::new(),
            coverage: Coverage::of(run, summary).filter(|_| is_check),
            case_groups: Vec::new(),
            kernel_differences: Vec::new(),
            new_failures: Vec::new(),
            names: outcome.pairs.iter().map(|pair| (pair.ids, PairNames::of(runs, pair))).collect(),
            outcome,
            runs,
            summary,
            recordings,
        };
        report.paired = report.is_measured() && earlier.is_none() && report.broken_rounds().next().is_none();
        report.comparisons = RowReport::all(&report);
        report.answers = AnswerReport::all(&report);
        report.findings = report.outcome.findings.iter().map(|it| FindingReport::of(&report, it)).collect();
        report.changes = report.outcome.changes.iter().map(|it| FindingReport::of(&report, it)).collect();
        (report.cases, report.suites) = (CaseReport::all(&report), SuiteCounts::all(&report));
        (report.upgrade, report.ranking) = (UpgradeReport::all(&report), RankingReport::of(&report));
        report.case_groups = cases::groups(&report);
        report.new_failures = NewFailure::all(&report);
        report.kernel_differences = report.kernel_differences();
        report.tally = report.tally();
        report.notes = report.notes();
        Ok(report)
    }

    pub fn plan(&self) -> &'a Plan<Option<Settings>> {
        &self.runs.cell.header.plan
    }

    pub fn follows_leads(&self) -> bool {
        self.plan().until == Until::Leads
    }

    /// The answers that a reader is told of, as findings or by themselves.
    pub fn shown(&self) -> impl Iterator<Item = &AnswerReport<'a>> + Clone {
        self.answers.iter().filter(|answer| answer.is_shown)
    }

    /// Those of them that are no part of a finding or a change.
    pub fn other_answers(&self) -> impl Iterator<Item = &AnswerReport<'a>> {
        self.shown().filter(|answer| !answer.effect.verdict.is_worse())
    }

    /// The verdicts on pairs that a reader is told of.
    pub fn shown_pairs(&self) -> impl Iterator<Item = &RowReport<'a>> {
        self.comparisons.iter().filter(|it| !self.follows_leads() || it.effect.verdict.is_a_difference())
    }

    /// The findings, and then the changes.
    pub fn losses(&self) -> impl Iterator<Item = Statement<'_>> {
        self.findings.iter().chain(&self.changes).map(FindingReport::statement)
    }

    /// The cases that are neither the same nor a finding, by their verdicts.
    pub fn other_cases(&self) -> impl Iterator<Item = Statement<'_>> {
        self.case_groups.iter().map(|CaseGroup { tag, verdict, sentence }| Statement {
            tag,
            verdict: *verdict,
            sentence,
            symptoms: &[],
            remarks: &[],
            why: None,
            bisect: None,
            id: None,
        })
    }

    /// All that is told, the worst first.
    pub fn statements(&self) -> impl Iterator<Item = Statement<'_>> {
        self.losses().chain(self.other_cases()).chain(self.other_answers().map(AnswerReport::statement))
    }

    pub(super) fn is_measured(&self) -> bool {
        self.runs.before_and_after().iter().all(|run| run.header.host.is_some())
    }

    pub fn is_of_two_runs(&self) -> bool {
        !std::ptr::eq(self.runs.cell, self.runs.baseline)
    }

    pub fn names_of(&self, ids: Paired<&'a str>) -> &PairNames {
        &self.names[&ids]
    }

    /// Of a difference: where it comes from.
    pub(super) fn why(&self, basis: &Basis<'a, '_>) -> Option<String> {
        let is_different = basis.estimate.verdict.is_a_difference();
        is_different.then(|| why::sentence(&self.recordings.case(basis).explain()))?
    }

    /// For the pairs that differ, by their own verdict or by that of an answer which pools them.
    fn kernel_differences(&self) -> Vec<Differences<'a>> {
        let verdicts = &self.outcome.verdicts;
        let answered =
            verdicts.answers.iter().filter(|answer| answer.judgement.pool.verdict.is_a_difference());
        let alone = verdicts.rows.iter().filter(|row| row.judgement.verdict.is_a_difference());
        let differing = answered.flat_map(|answer| verdicts.rows_of(answer)).chain(alone);
        let differing: HashSet<Paired<&str>> = differing.map(|row| row.subject.pair.ids).collect();
        let of_pair = |pair: &Pair<'a>| {
            let of_role = |role: Role| {
                let cells =
                    self.runs.zip(pair.indexes).zip(Paired { baseline: pair.baseline, cell: pair.cell });
                let files =
                    cells.map(|((run, index), cell)| run.kernel_files(index, role, cell.logs.as_deref()));
                analysis::kernel_differences(role, &files.cell, &files.baseline)
            };
            let lines: Vec<_> = Role::ALL.into_iter().flat_map(of_role).collect();
            (!lines.is_empty()).then_some(Differences {
                cell: pair.ids.cell,
                baseline: pair.ids.baseline,
                lines,
            })
        };
        self.outcome.pairs.iter().filter(|pair| differing.contains(&pair.ids)).filter_map(of_pair).collect()
    }

    fn broken_rounds(&self) -> impl Iterator<Item = String> {
        self.outcome.pairs.iter().filter(|pair| pair.step.is_some()).filter_map(|pair| {
            let (round, names) =
                (pair.cell.first_broken_round(pair.baseline)?, &self.names_of(pair.ids).whole);
            Some(format!(
                "Round {round} is not paired for {}: one was taken after the run was resumed.",
                names::against(names)
            ))
        })
    }

    fn notes(&self) -> Vec<String> {
        let (plan, Outcome { pairs, verdicts, missing_metrics, .. }) = (self.plan(), &self.outcome);
        let mut notes = if self.follows_leads() { leads::notes(self) } else { Vec::new() };
        notes.extend((!self.is_measured()).then(|| match plan.unpaired {
            true => format!(
                "The imported runs are unpaired: whatever else changed between the sides counts as a difference. A \
                 verdict takes at least {FEWEST_RUNS} runs of each."
            ),
            false => "Imported results are single samples, so they get ratios and no verdict.".to_owned(),
        }));
        notes.extend(pairs.iter().filter(|_| !self.is_measured()).filter_map(names::differing_options));
        let mut compared: HashSet<Paired<&str>> =
            verdicts.rows.iter().map(|row| row.subject.pair.ids).collect();
        compared.extend(self.outcome.cases.iter().map(|case| pairs[case.pair].ids));
        for pair @ Pair { ids: Paired { baseline, cell }, .. } in pairs {
            let why = match (pair.obstacle(), pair.crowding()) {
                (None, Some(crowding)) => {
                    let cells = names::against(&self.names_of(pair.ids).whole);
                    notes.push(format!("Time and work get no verdict for {cells}: {crowding}."));
                    continue;
                }
                _ if compared.contains(&pair.ids) => continue,
                _ if pair.has_failed() => "one of them failed or is unsupported".to_owned(),
                (Some(obstacle), _) => obstacle,
                (None, None) => names::nothing_in_common(pair),
            };
            notes.push(format!("{cell} is not compared with {baseline}: {why}."));
        }
        let is_crowded = pairs.iter().all(|pair| pair.crowding().is_some());
        notes.extend(missing_metrics.iter().filter(|_| !is_crowded).map(|metric| {
            let hint = match metric {
                _ if metric.is(&COST) => " Instructions are counted on the simulated clock.",
                _ if kernel_work::has(metric) => {
                    " Profiles give `instructions` under emulation, and `cpu_time` elsewhere."
                }
                _ => "",
            };
            format!("No judged test gave {metric}, so it has no verdict.{hint}")
        }));
        notes.extend(self.recordings.problems());
        if self.is_of_two_runs() {
            notes.push("The two runs were not paired: whatever else changed on the host between them counts as a difference.".into());
            notes.extend(
                pairs.is_empty().then(|| "Nothing is compared: the runs have no cell id in common.".into()),
            );
            return notes;
        }
        let excluded = plan.comparisons.iter().filter(|comparison| comparison.baseline.is_none());
        notes.extend(excluded.map(|it| {
            format!("{} is not compared on {}: its baseline is excluded.", plan.cells[it.cell].id, it.axis)
        }));
        notes.extend((plan.comparisons.is_empty() && plan.until != Until::Best).then(|| match plan.cells.len() {
            1 => "Nothing is compared: there is one cell. Add an axis, or compare two runs.".into(),
            _ => "Nothing is compared: `compare` names no axis that has a second value, and it defaults to the kernel axes.".into(),
        }));
        let is_all_same =
            self.status == RunStatus::Clear && self.statements().all(|it| it.verdict == Verdict::Same);
        notes.extend((is_all_same && compares_base_kernels(plan)).then(|| {
            format!("{BASE_LACKS} If a change shows on a distribution's kernel, try `config: distro`.")
        }));
        notes.into_iter().chain(self.broken_rounds()).collect()
    }

    /// How the numbers were made, for outputs that name cells by their settings.
    pub fn provenance(&self) -> Vec<String> {
        let of = |run: &Run| {
            let mut lines = run.header.provenance();
            lines.truncate(
                lines.len() - usize::from(run.header.host.is_some() && !run.header.plan.axes.is_empty()),
            );
            lines
        };
        if !self.is_of_two_runs() {
            return of(self.runs.cell);
        }
        let each = self.runs.map(|run| format!("{}: {}", run.folder.display(), of(run).join(" ")));
        vec![format!("The run {}", each.cell), format!("Its baseline, {}", each.baseline)]
    }

    /// Losses are counted by their findings, and all else by its answers.
    fn tally(&self) -> String {
        let Outcome { failed_cells, verdicts, .. } = &self.outcome;
        let found =
            |is_meant: fn(&FindingReport) -> bool| self.findings.iter().filter(|it| is_meant(it)).count();
        let counts = [
            (found(|it| !it.accepted && !it.outside_nfs), "regression", ""),
            (found(|it| !it.accepted && it.outside_nfs), "slowdown", " outside NFS"),
            (failed_cells.len(), "failed cell", ""),
            (found(|it| it.accepted), "accepted finding", ""),
            (self.changes.len(), "change", ""),
        ];
        let is_screened = self.follows_leads() && verdicts.rows.iter().any(|row| row.is_screened());
        let is_clear = is_screened && matches!(self.status, RunStatus::Clear | RunStatus::Undecided);
        let mut parts = Vec::from_iter(is_clear.then(|| "no regression found".to_owned()));
        parts.extend(
            counts.into_iter().filter(|it| it.0 > 0).map(|(count, noun, rest)| counted(count, noun) + rest),
        );
        let mut rest =
            self.answers.iter().map(|it| it.effect.verdict).filter(|verdict| !verdict.is_worse()).peekable();
        let of_cases = cases::tally(self);
        parts.extend(
            self.outcome.ranking.as_ref().map(|it| format!("{} ranked", counted(it.cells.len(), "cell"))),
        );
        if (parts.is_empty() && of_cases.is_empty()) || rest.peek().is_some() {
            parts.push(tally(rest));
        }
        [parts, of_cases, self.coverage.iter().filter_map(Coverage::caveat).collect()].concat().join(", ")
    }

    /// The first line of the formats for people. A tally alone would make a failure sound like a slowdown.
    pub fn headline(&self) -> String {
        let rounds = counted(self.summary.rounds() as usize, "round");
        let failure = self.findings.first().filter(|it| it.kind.is_failure() && !it.accepted);
        let failure = failure.map(|it| format!(" {}", it.sentence)).unwrap_or_default();
        format!("{}: {}, after {rounds}.{failure}", self.plan().name, self.tally)
    }

    /// The verdict on each pair. Within one run its cells go by their ids, as in the tables.
    pub fn pairs_as_text(&self, width: usize) -> String {
        let say = |text: &str| paragraph(text, width);
        let named = |ids: Paired<&'a str>| match self.is_of_two_runs() {
            true => self.names_of(ids).whole.as_ref().map(String::as_str),
            false => ids,
        };
        let verdicts = format!("Verdicts: {}", tally(self.comparisons.iter().map(|it| it.effect.verdict)));
        let mut text = if self.comparisons.is_empty() && !self.cases.is_empty() {
            String::new()
        } else {
            say(&verdicts)
        };
        for line in &self.comparisons {
            let remark = if line.remark.is_empty() { String::new() } else { format!("; {}", line.remark) };
            let (verdict, cells) = (tag(line.effect.verdict), names::against(&named(line.ids())));
            text += &say(&format!("{verdict}: {cells}, {}: {}{remark}", line.subject(), line.amount()));
            if !line.moved.is_empty() {
                text += &say(&format!("  with {}", line.reasons().join("; ")));
            }
            text.extend(line.why.iter().map(|why| say(&format!("  {why}"))));
        }
        for alike in self.kernel_differences.chunk_by(|one, next| one.lines == next.lines) {
            for &Differences { cell, baseline, .. } in alike {
                let Paired { baseline, cell } = named(Paired { baseline, cell });
                text += &say(&format!("The kernels of {cell} against those of {baseline}:"));
            }
            text.extend(alike[0].lines.iter().map(|line| say(&format!("  {line}"))));
        }
        text.extend(self.notes.iter().map(|note| say(note)));
        text
    }

    /// Each set of differences between kernels once, under the names of what was compared.
    pub fn distinct_kernel_differences(&self) -> Vec<(String, Vec<String>)> {
        let mut distinct: Vec<(String, Vec<String>)> = Vec::new();
        for &Differences { cell, baseline, ref lines } in &self.kernel_differences {
            let sides = &self.names_of(Paired { baseline, cell }).sides;
            let lines = Vec::from_iter(lines.iter().map(|line| line.with_names(sides)));
            let title = names::against(sides);
            match distinct.iter_mut().find(|(known, _)| *known == title) {
                // A line that only some of the pairs have does not come with the value.
                Some((_, common)) => common.retain(|line| lines.contains(line)),
                None => distinct.push((title, lines)),
            }
        }
        distinct.retain(|(_, lines)| !lines.is_empty());
        distinct
    }
}
