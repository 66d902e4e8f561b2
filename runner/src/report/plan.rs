//! What a matrix would run, as text and as JSON.

use super::grid::{Grid, paragraph};
use kmatrix_core::matrix::{Count, Plan, Settings, Until};
use kmatrix_core::schedule;
use kmatrix_core::stats::judgement::Levels;
use kmatrix_core::stats::precision::Precision;
use kmatrix_core::stats::verdict::fewest_values;
use kmatrix_core::text::counted;
use kmatrix_core::units::Span;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Less than any pair has taken to boot.
const QUICKEST_BOOT: Duration = Duration::from_secs(1);

/// As `plan --json` prints it. It borrows from the plan, which may be large.
#[derive(Serialize)]
pub struct Json<'a> {
    name: &'a str,
    cells: Vec<CellJson<'a>>,
    comparisons: Vec<ComparisonJson<'a>>,
    warnings: &'a [String],
    /// Of the run as a whole, and then of each cell in turn, as a run folder stores them.
    run: Value,
    settings: Vec<&'a Settings>,
}

#[derive(Serialize)]
struct CellJson<'a> {
    id: &'a str,
    #[serde(serialize_with = "as_map")]
    axes: (&'a [String], &'a [String]),
}

fn as_map<S: Serializer>((keys, values): &(&[String], &[String]), to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(keys.iter().zip(*values))
}

#[derive(Serialize)]
struct ComparisonJson<'a> {
    cell: &'a str,
    baseline: Option<&'a str>,
    axis: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    obstacle: Option<&'a str>,
}

pub fn json<'a>(plan: &'a Plan, warnings: &'a [String]) -> Json<'a> {
    let id = |cell: usize| plan.cells[cell].id.as_str();
    let comparisons = plan.comparisons.iter().map(|pair| ComparisonJson {
        cell: id(pair.cell),
        baseline: pair.baseline.map(id),
        axis: &pair.axis,
        obstacle: pair.obstacle.as_deref(),
    });
    let Plan {
        judge,
        metrics,
        until,
        measure,
        clock,
        thresholds,
        rounds,
        repeats,
        budget,
        show,
        profile,
        capture,
        ..
    } = plan;
    Json {
        name: &plan.name,
        cells: plan
            .cells
            .iter()
            .map(|cell| CellJson { id: &cell.id, axes: (&plan.axes, &cell.values) })
            .collect(),
        comparisons: comparisons.collect(),
        warnings,
        run: json!({
            "judge": judge, "metrics": metrics, "until": until, "measure": measure, "clock": clock, "thresholds": thresholds,
            "rounds": rounds, "repeats": repeats, "budget": budget, "show": show, "profile": profile, "capture": capture,
        }),
        settings: plan.cells.iter().map(|cell| &cell.settings).collect(),
    }
}

pub fn text(plan: &Plan, width: usize) -> String {
    let axes = (!plan.axes.is_empty()).then(|| format!("A cell is {}.", plan.axes.join(" / ")));
    let sentences = [Some(headline(plan)), axes, how_to_compare(plan), outlook(plan)].into_iter().flatten();
    sentences.map(|sentence| paragraph(&sentence, width)).collect::<String>() + &cells(plan).render(width)
}

/// For a plan that has an axis with several values, and compares along none. The parts of a suite share no case.
pub fn how_to_compare(plan: &Plan) -> Option<String> {
    let is_side = |axis: &str| plan.axes.iter().any(|it| it == axis);
    if plan.pairs().next().is_none()
        && !plan.comparisons.is_empty()
        && is_side("client.kernel")
        && is_side("server.kernel")
    {
        let fix = "To change both sides' kernel together, write one axis: `matrix: { kernel: [OLD, NEW] }`.";
        return Some(format!("Nothing is compared, since each baseline is excluded. {fix}"));
    }
    let varies =
        |axis: &usize| plan.cells.iter().any(|cell| cell.values[*axis] != plan.cells[0].values[*axis]);
    let could_be_compared = |axis: &usize| {
        plan.comparisons.is_empty() && plan.until != Until::Best && !plan.axes[*axis].ends_with(".part")
    };
    let axis = &plan.axes[(0..plan.axes.len()).filter(could_be_compared).find(varies)?];
    Some(format!(
        "Nothing is compared, since by default only kernel axes are. For verdicts, add `compare: {axis}`."
    ))
}

fn headline(plan: &Plan) -> String {
    let cells = counted(plan.cells.len(), "cell");
    let comparisons = counted(plan.pairs().count(), "comparison");
    let rounds = match plan.rounds {
        Count::Auto => "rounds as needed".to_owned(),
        Count::Fixed(rounds) => counted(rounds as usize, "round"),
    };
    format!("{}: {cells}, {comparisons}, {rounds} within {}", plan.name, plan.budget)
}

/// How many rounds a verdict takes at the least, and whether the limits allow that many.
fn outlook(plan: &Plan) -> Option<String> {
    let rows = Some(plan.rows()).filter(|rows| *rows > 0)?;
    let of_answers = (plan.until != Until::Cells).then(|| fewest_rounds_of_answers(plan));
    let real = of_answers.map_or(plan.thresholds.fewest_rounds(rows), |it| it.rounds);
    let values = Precision::alone(plan.thresholds.alpha).values.try_into().unwrap_or(u32::MAX);
    let simulated = values.div_ceil(of_answers.map_or(1, |it| it.fewest_pairs)).max(2);
    let rounds = if plan.is_simulated() { simulated } else { real };
    let least_time = quickest_round(plan).saturating_mul(rounds);
    let obstacle = match plan.rounds {
        Count::Fixed(allowed) if allowed < rounds => {
            format!(" So {} cannot reach one.", counted(allowed as usize, "round"))
        }
        _ if least_time > plan.budget.0 => {
            format!(" That is over {}, so the budget cannot reach one.", Span::about(least_time))
        }
        _ => String::new(),
    };
    let rows = of_answers.map_or(counted(rows, "row"), |it| counted(it.count, "question"));
    let other_clock = match plan.clock.is_auto() && plan.obstacle_to_simulation().is_none() {
        true => format!(
            " That is on the real clock. On the simulated one, which emulation gets, it takes {simulated}."
        ),
        false => String::new(),
    };
    Some(format!(
        "With {rows} to judge, a regression takes at least {rounds} rounds to show.{obstacle}{other_clock}"
    ))
}

#[derive(Clone, Copy)]
struct Answers {
    count: usize,
    fewest_pairs: u32,
    /// The fewest in which the slowest of them can be a regression, on the real clock.
    rounds: u32,
}

fn fewest_rounds_of_answers(plan: &Plan) -> Answers {
    let mut steps: BTreeMap<(&str, &str), (u32, usize)> = BTreeMap::new();
    for (pair, _) in plan.pairs() {
        let (pairs, answers) = steps.entry((&pair.axis, plan.value_of(pair.cell, &pair.axis))).or_default();
        (*pairs, *answers) = (*pairs + 1, plan.rows_of(pair).max(*answers));
    }
    let pooled = steps.values().filter(|(pairs, _)| *pairs > 1).map(|(_, answers)| answers).sum();
    let levels = Levels::of(&plan.thresholds, plan.rows(), pooled, 0);
    let rounds = |&(pairs, _): &(u32, usize)| match pairs {
        1 => fewest_values(levels.row),
        _ => fewest_values(levels.answer).div_ceil(pairs).max(2),
    };
    Answers {
        count: steps.values().map(|(_, answers)| answers).sum(),
        fewest_pairs: steps.values().map(|(pairs, _)| *pairs).min().unwrap_or(1),
        rounds: steps.values().map(rounds).max().unwrap_or(0),
    }
}

/// The least time that the judged tests of all compared cells can take.
fn quickest_round(plan: &Plan) -> Duration {
    let compared: BTreeSet<usize> = plan.pairs().flat_map(|(pair, baseline)| [pair.cell, baseline]).collect();
    let is_judged = |workload: &str, test: &str| plan.judges(workload, test);
    let trials = schedule::tallies(plan, &is_judged).zip(0..).filter(|(_, cell)| compared.contains(cell));
    trials.fold(Duration::ZERO, |sum, (tally, _)| {
        sum.saturating_add(tally.least_time).saturating_add(QUICKEST_BOOT)
    })
}

fn cells(plan: &Plan) -> Grid {
    let mut baselines = vec![Vec::new(); plan.cells.len()];
    for pair in &plan.comparisons {
        baselines[pair.cell].push(match (pair.baseline, &pair.obstacle) {
            (Some(baseline), None) => plan.cells[baseline].id.clone(),
            (Some(baseline), Some(why)) => format!("no verdict against {}: {why}", plan.cells[baseline].id),
            (None, _) => format!("not compared on {}: its baseline is excluded", pair.axis),
        });
    }
    let mut rows = vec![["cell", "samples", "baselines"].map(str::to_owned).to_vec()];
    for ((cell, baselines), tally) in
        plan.cells.iter().zip(baselines).zip(schedule::tallies(plan, &|_, _| true))
    {
        rows.push(vec![cell.id.clone(), tally.samples.to_string(), baselines.join(", ")]);
    }
    Grid { rows, keys: 3, numeric: false }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outlook_with(settings: &str) -> Option<String> {
        outlook(&crate::store::tests::plan(settings))
    }

    #[test]
    fn outlook_names_the_limit_that_would_keep_a_verdict_out_of_reach() {
        let axis = "matrix: {mount.vers: [3, 4.2]}\ncompare: [mount.vers]";
        let compared = |limit| outlook_with(&format!("{axis}\nclock: real\n{limit}")).unwrap();
        let on = |clock| outlook_with(&format!("{axis}\nrounds: 3\nclock: {clock}")).unwrap();
        assert!(on("simulated").ends_with("at least 3 rounds to show."));
        assert!(on("auto").ends_with("which emulation gets, it takes 3."));
        assert!(compared("budget: 10h").ends_with("rounds to show."));
        assert!(compared("rounds: 1").ends_with("So 1 round cannot reach one."));
        assert!(compared("budget: 1s").ends_with("so the budget cannot reach one."));
    }

    #[test]
    fn matrix_that_compares_nothing_has_no_outlook_but_is_told_how_to_compare() {
        let hint = |matrix| how_to_compare(&crate::store::tests::plan(matrix));
        assert!(
            hint("matrix: {link.ip: [4], mount.vers: [3, 4.2]}").unwrap().ends_with("`compare: mount.vers`.")
        );
        assert_eq!(
            [outlook_with(""), hint(""), hint("matrix: {link.ip: [4, 6]}\ncompare: link.ip")],
            [None, None, None]
        );
        let in_parts =
            "client.kernel: debian-6.1\nserver.kernel: debian-6.1\nworkloads: [suite: {run: a, parts: 2}]";
        assert_eq!(how_to_compare(&kmatrix_core::matrix::from_text(in_parts).unwrap()), None);
    }
}
