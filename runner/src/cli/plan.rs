//! `kmatrix plan`

use super::{Exit, MatrixArguments, output};
use kmatrix_core::error::Result;
use kmatrix_core::matrix::{Count, Plan};
use crate::report::grid::{Grid, paragraph};
use kmatrix_core::text::counted;
use crate::trial;
use kmatrix_core::units::Span;
use serde_json::{Map, Value, json};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    matrix: MatrixArguments,
    /// Print the cells and comparisons as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(arguments: &Arguments) -> Result<Exit> {
    let plan = arguments.matrix.load()?;
    if arguments.json {
        output::print_json(&as_json(&plan))
    } else {
        output::print(&as_text(&plan, output::width()))
    }?;
    Ok(Exit::Success)
}

fn as_json(plan: &Plan) -> Value {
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

/// How many rounds a verdict takes at the least, and whether the limits allow that many.
fn outlook(plan: &Plan, width: usize) -> String {
    /// Less than any pair has taken to boot.
    const QUICKEST_TRIAL: Duration = Duration::from_secs(1);
    let rows = plan.rows();
    if rows == 0 {
        return String::new();
    }
    let rounds = plan.thresholds.fewest_rounds(rows);
    let compared: std::collections::BTreeSet<usize> =
        plan.pairs().flat_map(|(pair, baseline)| [pair.cell, baseline]).collect();
    let least_time = |cell: &usize| {
        let steps =
            trial::steps(plan, &plan.cells[*cell].settings, &|workload, test| plan.judges(workload, test));
        QUICKEST_TRIAL + steps.iter().map(|step| step.least_time()).sum::<Duration>()
    };
    let least = compared.iter().map(least_time).sum::<Duration>() * rounds;
    let obstacle = match plan.rounds {
        Count::Fixed(allowed) if allowed < rounds => {
            format!(" So {} cannot reach one.", counted(allowed as usize, "round"))
        }
        _ if least > plan.budget.0 => {
            format!(" That is over {}, so the budget cannot reach one.", Span::about(least))
        }
        _ => String::new(),
    };
    paragraph(
        &format!(
            "With {} to judge, a regression takes at least {rounds} rounds to show.{obstacle}",
            counted(rows, "row")
        ),
        width,
    )
}

fn as_text(plan: &Plan, width: usize) -> String {
    let mut against = vec![Vec::new(); plan.cells.len()];
    for pair in &plan.comparisons {
        let excluded = || format!("not compared on {}: its baseline is excluded", pair.axis);
        against[pair.cell]
            .push(pair.baseline.map_or_else(excluded, |baseline| plan.cells[baseline].id.clone()));
    }
    let mut rows = vec![["cell", "samples", "baselines"].map(str::to_owned).to_vec()];
    for (cell, against) in plan.cells.iter().zip(against) {
        let samples = trial::steps(plan, &cell.settings, &|_, _| true)
            .iter()
            .filter(|step| step.turn.is_some())
            .count();
        rows.push(vec![cell.id.clone(), samples.to_string(), against.join(", ")]);
    }
    let rounds = match plan.rounds {
        Count::Auto => "rounds as needed".to_owned(),
        Count::Fixed(rounds) => counted(rounds as usize, "round"),
    };
    let (cells, comparisons) =
        (counted(plan.cells.len(), "cell"), counted(plan.pairs().count(), "comparison"));
    let mut text =
        paragraph(&format!("{}: {cells}, {comparisons}, {rounds} within {}", plan.name, plan.budget), width);
    if !plan.axes.is_empty() {
        text += &paragraph(&format!("A cell is {}.", plan.axes.join(" / ")), width);
    }
    text + &outlook(plan, width) + &Grid { rows, keys: 3, numeric: false }.render(width)
}
