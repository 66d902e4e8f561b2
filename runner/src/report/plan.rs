//! What a matrix would run, as text and as JSON.

use super::grid::{Grid, paragraph};
use kmatrix_core::matrix::{Count, Plan, Until};
use kmatrix_core::schedule::{self, Step};
use kmatrix_core::stats::judgement::Levels;
use kmatrix_core::stats::verdict::fewest_values;
use kmatrix_core::text::counted;
use kmatrix_core::units::Span;
use serde_json::{Map, Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Less than any pair has taken to boot.
const QUICKEST_BOOT: Duration = Duration::from_secs(1);

pub fn json(plan: &Plan) -> Value {
    let id = |cell: usize| &plan.cells[cell].id;
    let cells = plan.cells.iter().map(|cell| {
        let axes: Map<String, Value> =
            plan.axes.iter().cloned().zip(cell.values.iter().cloned().map(Value::from)).collect();
        json!({ "id": cell.id, "axes": axes })
    });
    let comparisons = plan
        .comparisons
        .iter()
        .map(|pair| json!({ "cell": id(pair.cell), "baseline": pair.baseline.map(id), "axis": pair.axis }));
    json!({ "name": plan.name, "cells": cells.collect::<Value>(), "comparisons": comparisons.collect::<Value>() })
}

pub fn text(plan: &Plan, width: usize) -> String {
    let axes = (!plan.axes.is_empty()).then(|| format!("A cell is {}.", plan.axes.join(" / ")));
    let sentences = [Some(headline(plan)), axes, outlook(plan)].into_iter().flatten();
    sentences.map(|sentence| paragraph(&sentence, width)).collect::<String>() + &cells(plan).render(width)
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
    let of_answers = (plan.until == Until::Answers).then(|| fewest_rounds_of_answers(plan));
    let rounds = of_answers.map_or(plan.thresholds.fewest_rounds(rows), |(_, rounds)| rounds);
    let least_time = quickest_round(plan) * rounds;
    let obstacle = match plan.rounds {
        Count::Fixed(allowed) if allowed < rounds => {
            format!(" So {} cannot reach one.", counted(allowed as usize, "round"))
        }
        _ if least_time > plan.budget.0 => {
            format!(" That is over {}, so the budget cannot reach one.", Span::about(least_time))
        }
        _ => String::new(),
    };
    let rows = of_answers.map_or(counted(rows, "row"), |(answers, _)| counted(answers, "question"));
    Some(format!("With {rows} to judge, a regression takes at least {rounds} rounds to show.{obstacle}"))
}

/// How many answers there are, and the fewest rounds in which the slowest of them can be a regression.
fn fewest_rounds_of_answers(plan: &Plan) -> (usize, u32) {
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
    (steps.values().map(|(_, answers)| answers).sum(), steps.values().map(rounds).max().unwrap_or(0))
}

/// The least time that the judged tests of all compared cells can take.
fn quickest_round(plan: &Plan) -> Duration {
    let compared: BTreeSet<usize> = plan.pairs().flat_map(|(pair, baseline)| [pair.cell, baseline]).collect();
    let quickest_trial = |cell: usize| {
        let steps =
            schedule::steps(plan, &plan.cells[cell].settings, &|workload, test| plan.judges(workload, test));
        QUICKEST_BOOT + steps.iter().map(Step::least_time).sum::<Duration>()
    };
    compared.into_iter().map(quickest_trial).sum()
}

fn cells(plan: &Plan) -> Grid {
    let mut baselines = vec![Vec::new(); plan.cells.len()];
    for pair in &plan.comparisons {
        baselines[pair.cell].push(match pair.baseline {
            Some(baseline) => plan.cells[baseline].id.clone(),
            None => format!("not compared on {}: its baseline is excluded", pair.axis),
        });
    }
    let mut rows = vec![["cell", "samples", "baselines"].map(str::to_owned).to_vec()];
    for (cell, baselines) in plan.cells.iter().zip(baselines) {
        let steps = schedule::steps(plan, &cell.settings, &|_, _| true);
        let samples = steps.iter().filter(|step| !step.is_warm_up()).count();
        rows.push(vec![cell.id.clone(), samples.to_string(), baselines.join(", ")]);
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
        let compared = |limit| outlook_with(&format!("{axis}\n{limit}")).unwrap();
        assert!(compared("budget: 10h").ends_with("rounds to show."));
        assert!(compared("rounds: 1").ends_with("So 1 round cannot reach one."));
        assert!(compared("budget: 1s").ends_with("so the budget cannot reach one."));
    }

    #[test]
    fn matrix_that_compares_nothing_has_no_outlook() {
        assert_eq!(outlook_with(""), None);
    }
}
