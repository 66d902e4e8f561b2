//! The ranking of a run's cells, and the settings of the best.

use super::grid::{Grid, paragraph};
use super::phrases::test_name;
use super::scale::{label, readable};
use super::settings::RealSettings;
use super::{Report, names};
use kmatrix_core::analysis::{Ranked, TIE};
use kmatrix_core::text::counted;
use serde::Serialize;

/// With more tests than this, the table has only the score.
const MOST_FIGURES: usize = 3;
const MOST_ROWS: usize = 40;

#[derive(Serialize)]
pub struct RankingReport<'a> {
    /// The best comes first.
    cells: Vec<RankedCell<'a>>,
    confirmed: bool,
    /// Of the best.
    pub settings: RealSettings,
    pub sentence: String,
    #[serde(skip)]
    pub table: Vec<Vec<String>>,
}

#[derive(Serialize)]
struct RankedCell<'a> {
    cell: &'a str,
    /// Its speed as a share of the best cell's, over all judged tests and sizes.
    score: f64,
    tied: bool,
    boots: usize,
}

/// Each judged test's name and unit, with its median at the largest size.
fn figures(report: &Report, cell: usize) -> Vec<(String, String)> {
    let (mut all, workloads) = (Vec::new(), &report.summary.cells[cell].workloads);
    for workload in workloads {
        for (test, sizes) in
            workload.tests.iter().filter(|(test, _)| report.plan().judges(&workload.name, test))
        {
            let (unit, median) =
                (&workload.headline.unit, sizes.values().next_back().and_then(|it| it.median()));
            let size = sizes.keys().next_back().and_then(|it| it.0).filter(|_| sizes.len() > 1);
            let size = size.map(|size| format!(" of {size}")).unwrap_or_default();
            let name = if workloads.len() > 1 { test_name(&workload.name, test) } else { test.to_string() };
            let heading = format!("{name}{size}, {}", label(unit));
            all.push((heading, median.map(|it| readable(it, unit)).unwrap_or_default()));
        }
    }
    if all.len() > MOST_FIGURES { Vec::new() } else { all }
}

fn table(report: &Report, ranked: &[Ranked]) -> Vec<Vec<String>> {
    let row = |(place, it): (usize, &Ranked)| {
        let rank = if it.is_tied && place > 0 { "tied".into() } else { (place + 1).to_string() };
        let own =
            [rank, names::of_cell(report.plan(), it.cell), format!("{:.1} %", 100.0 * (-it.behind).exp())];
        let figures = figures(report, it.cell).into_iter().map(|(_, figure)| figure);
        Vec::from_iter(own.into_iter().chain(figures).chain([it.boots.to_string()]))
    };
    let of_tests = figures(report, ranked[0].cell).into_iter().map(|(heading, _)| heading);
    let headings =
        ["", "cell", "of the best"].map(str::to_owned).into_iter().chain(of_tests).chain(["boots".into()]);
    std::iter::once(headings.collect()).chain(ranked.iter().enumerate().take(MOST_ROWS).map(row)).collect()
}

fn sentence(report: &Report, ranked: &[Ranked], is_confirmed: bool) -> String {
    let (plan, best) = (report.plan(), &ranked[0]);
    let mut sentences = vec![match is_confirmed {
        true => {
            format!("The best is {}, and it held on {} boots.", names::of_cell(plan, best.cell), best.boots)
        }
        false => format!("The best so far is {}, which is not confirmed.", names::of_cell(plan, best.cell)),
    }];
    let first = ranked.iter().find(|it| it.cell == 0 && !it.is_tied);
    sentences
        .extend(first.map(|it| format!("It is {:.2} times as fast as the first cell.", it.behind.exp())));
    let tied = ranked[1..].iter().filter(|it| it.is_tied).count();
    sentences.extend((tied > 0).then(|| {
        format!(
            "It is tied with {}, within {:.0} % or within the noise.",
            counted(tied, "other"),
            TIE * 100.0
        )
    }));
    let unranked = plan.cells.len() - ranked.len();
    sentences.extend(
        (unranked > 0)
            .then(|| format!("The ranking lacks {} that gave no figures.", counted(unranked, "cell"))),
    );
    sentences.join(" ")
}

impl<'a> RankingReport<'a> {
    pub(super) fn of(report: &Report<'a>) -> Option<Self> {
        let (ranking, plan) = (report.outcome.ranking.as_ref()?, report.plan());
        let settings = RealSettings::of(plan.cells[ranking.cells.first()?.cell].settings.as_ref()?);
        let cell = |it: &Ranked| RankedCell {
            cell: &plan.cells[it.cell].id,
            score: (-it.behind).exp(),
            tied: it.is_tied,
            boots: it.boots,
        };
        Some(Self {
            cells: ranking.cells.iter().map(cell).collect(),
            confirmed: ranking.is_confirmed(),
            settings,
            sentence: sentence(report, &ranking.cells, ranking.is_confirmed()),
            table: table(report, &ranking.cells),
        })
    }

    /// Each line that is to be pasted stands alone, under a comment that names its file.
    pub fn settings_as_text(&self) -> String {
        let RealSettings { fstab, client, server, .. } = &self.settings;
        let client = [&[("/etc/fstab", fstab.clone())], &client[..]].concat();
        let mut text = String::new();
        for (side, lines) in [("client", &client), ("server", server)] {
            for of_file in lines.chunk_by(|one, next| one.0 == next.0) {
                text += &format!("# On the {side}, in {}:\n", of_file[0].0);
                text.extend(of_file.iter().map(|(_, line)| format!("{line}\n")));
            }
        }
        text
    }

    pub fn as_text(&self, width: usize) -> String {
        let table = Grid { rows: self.table.clone(), keys: 2, numeric: false }.render(width);
        let more = self.cells.len().saturating_sub(MOST_ROWS);
        let more = if more > 0 { format!("and {more} more, which --json lists\n") } else { String::new() };
        let risks = String::from_iter(self.settings.risks.iter().map(|risk| paragraph(risk, width)));
        format!("\n{table}{more}\n{}{risks}\n{}", paragraph(&self.sentence, width), self.settings_as_text())
    }
}
