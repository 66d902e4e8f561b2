//! A matrix with everything spelled out: its cells, its comparisons and its limits.

use super::axes::{self, Axis, Choice};
use super::cell::{self, SECTIONS, Settings};
use super::fields::Fields;
use super::tree::{Node, Result};
use super::{KernelSpec, kernels, path};
use crate::stats::verdict::Thresholds;
use crate::text::suggestion;
use crate::units::{Bytes, Percent, Span};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::str::FromStr;

const RUN_KEYS: [&str; 12] = [
    "name",
    "extends",
    "matrix",
    "exclude",
    "compare",
    "judge",
    "measure",
    "rounds",
    "repeats",
    "budget",
    "show",
    "thresholds",
];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan<S = Settings> {
    pub name: String,
    /// The axes' paths, in file order.
    pub axes: Vec<String>,
    pub cells: Vec<Cell<S>>,
    pub comparisons: Vec<Comparison>,
    /// Empty for all tests.
    pub judge: Vec<String>,
    pub measure: Measure,
    pub thresholds: Thresholds,
    pub rounds: Count,
    /// Samples of each judged test and size in a trial.
    pub repeats: Count,
    /// The largest file that makes a short sample. It is one for all cells, so that their turns line up.
    pub short_file: Bytes,
    pub budget: Span,
    /// Metrics, or groups of them, that get tables of their own.
    pub show: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cell<S = Settings> {
    pub id: String,
    /// One for each axis, as typed.
    pub values: Vec<String>,
    /// In a run folder this is an option: an imported cell has none.
    pub settings: S,
}

/// A cell against the one that differs from it only in having an axis's first value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub axis: String,
    /// Places in [`Plan::cells`].
    pub cell: usize,
    /// `None` where that cell is excluded.
    pub baseline: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Count {
    Auto,
    Fixed(u32),
}

impl FromStr for Count {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        match text.trim().parse() {
            Ok(count @ 1..=10_000) => Ok(Self::Fixed(count)),
            _ if text.trim().eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            _ => Err("write `auto` or a number from 1 to 10000".into()),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    Time,
    /// Guest instructions.
    Cost,
}

impl<S> Plan<S> {
    /// The same plan with each cell's settings converted, if all of them can be.
    pub fn convert<T>(&self, convert: impl Fn(&S) -> Option<T>) -> Option<Plan<T>> {
        let cell = |cell: &Cell<S>| {
            Some(Cell {
                id: cell.id.clone(),
                values: cell.values.clone(),
                settings: convert(&cell.settings)?,
            })
        };
        let Self { measure, thresholds, rounds, repeats, short_file, budget, .. } = *self;
        let (name, axes, comparisons) = (self.name.clone(), self.axes.clone(), self.comparisons.clone());
        let (cells, judge, show) =
            (self.cells.iter().map(cell).collect::<Option<_>>()?, self.judge.clone(), self.show.clone());
        Some(Plan {
            name,
            axes,
            cells,
            comparisons,
            judge,
            measure,
            thresholds,
            rounds,
            repeats,
            short_file,
            budget,
            show,
        })
    }

    /// An entry of `judge` is a test's name, a workload's, or `WORKLOAD.TEST`.
    pub fn judges(&self, workload: &str, test: &str) -> bool {
        self.judge.is_empty() || self.judge.iter().any(|entry| names(entry, workload, test))
    }

    /// The comparisons that have a baseline, as (comparison, baseline).
    pub fn pairs(&self) -> impl Iterator<Item = (&Comparison, usize)> {
        self.comparisons.iter().filter_map(|comparison| Some((comparison, comparison.baseline?)))
    }
}

/// Each is a workload's name and one of its tests.
pub type Tests = BTreeSet<(String, String)>;

impl Plan {
    pub fn tests(&self, cell: usize) -> Tests {
        let workloads = self.cells[cell].settings.workloads.iter();
        workloads
            .flat_map(|workload| {
                workload.tests().into_iter().map(|test| (workload.name.clone(), test.to_owned()))
            })
            .collect()
    }

    pub fn judged_tests(&self, cell: usize) -> Tests {
        self.tests(cell).into_iter().filter(|(workload, test)| self.judges(workload, test)).collect()
    }

    /// How many verdicts a run gives, if no cell fails.
    pub fn rows(&self) -> usize {
        let tests: usize = self.pairs().map(|(pair, _)| self.judged_tests(pair.cell).len()).sum();
        tests * if self.measure == Measure::Cost { 2 } else { 1 }
    }

    /// Each kernel that a cell uses, once.
    pub fn kernels(&self) -> Vec<&KernelSpec> {
        let guests = self.cells.iter().flat_map(|cell| cell.settings.guests());
        let mut seen = HashSet::new();
        guests.map(|guest| &guest.kernel).filter(|spec| seen.insert(*spec)).collect()
    }
}

fn names(entry: &str, workload: &str, test: &str) -> bool {
    entry == test || entry == workload || entry.split_once('.') == Some((workload, test))
}

pub fn plan(tree: &Node, default_name: &str) -> Result<Plan> {
    let tree = path::with(tree, "kernels", &tree.place, &kernels::with_stock(tree.get("kernels"))?)?;
    let root = Fields::of(&tree, "a matrix", &[&SECTIONS[..], &RUN_KEYS].concat())?;
    let axes = axes::axes(&root)?;
    let choices = axes::choices(&root, &axes)?;
    let cells = choices.iter().map(|choice| cell(&tree, &axes, choice)).collect::<Result<Vec<_>>>()?;
    let mut ids = HashSet::new();
    if let Some(twin) = cells.iter().find(|cell| !ids.insert(&cell.id)) {
        return Err(root
            .at("matrix")
            .fault(format!("two cells have the id `{}`", twin.id), "take `/` out of a value"));
    }
    let measure =
        root.choice("measure", &[("time", Measure::Time), ("cost", Measure::Cost)])?.unwrap_or(Measure::Time);
    if let Some(obstacle) = cells
        .iter()
        .filter(|_| measure == Measure::Cost)
        .find_map(|cell| cell.settings.obstacle_to_counting())
    {
        return Err(root.at("measure").fault(
            format!("instructions cannot be counted {obstacle}"),
            "change that, or use `measure: time`",
        ));
    }
    Ok(Plan {
        name: root.text("name")?.unwrap_or_else(|| default_name.to_owned()),
        axes: axes.iter().map(|axis| axis.path().to_owned()).collect(),
        comparisons: comparisons(&axes, &axes::compared(&root, &axes)?, &choices),
        judge: judge(&root, &cells)?,
        measure,
        thresholds: thresholds(&root, measure)?,
        rounds: root.parse("rounds")?.unwrap_or(Count::Auto),
        repeats: root.parse("repeats")?.unwrap_or(Count::Auto),
        budget: root.parse("budget")?.unwrap_or(Span::seconds(30 * 60)),
        short_file: cells.iter().map(|cell| cell.settings.short_file()).min().unwrap_or(Bytes(0)),
        show: root.list("show", shown)?,
        cells,
    })
}

fn thresholds(root: &Fields, measure: Measure) -> Result<Thresholds> {
    let fields = root.section("thresholds", &["floor", "margin", "alpha"])?;
    let usual = if measure == Measure::Cost { Thresholds::COST } else { Thresholds::TIME };
    let share = |key: &str| {
        fields.read(key, |node| {
            Some(node.parse::<Percent>()?.0)
                .filter(|share| (0.0001..=0.5).contains(share))
                .ok_or_else(|| node.unusable("give from 0.01% to 50%"))
        })
    };
    let floor = share("floor")?;
    let margin = share("margin")?.or(floor.map(|floor| (2.0 * floor).min(0.9))).unwrap_or(usual.margin);
    let thresholds = Thresholds {
        floor: floor.unwrap_or(usual.floor),
        margin,
        alpha: share("alpha")?.unwrap_or(usual.alpha),
        ..usual
    };
    if thresholds.margin <= thresholds.floor {
        return Err(fields
            .at("margin")
            .fault("the margin must be above the floor", "raise it, or lower `floor`"));
    }
    Ok(thresholds)
}

fn shown(node: &Node) -> Result<String> {
    const GROUPS: [&str; 18] = [
        "cost",
        "result",
        "rpc",
        "payload",
        "rtt",
        "queue",
        "wire",
        "tcp",
        "cpu",
        "thread",
        "disk",
        "latency",
        "mount",
        "rate",
        "throughput",
        "elapsed",
        "tcp_share",
        "series",
    ];
    let group = node.text()?.split('.').next().unwrap_or_default();
    if GROUPS.contains(&group) { Ok(node.to_string()) } else { Err(node.unusable(suggestion(group, GROUPS))) }
}

fn cell(tree: &Node, axes: &[Axis], choice: &Choice) -> Result<Cell> {
    let mut tree = tree.clone();
    // Whole sections first, so that an axis inside one is not overwritten by it.
    let mut order: Vec<(&Axis, usize)> = axes.iter().zip(choice.iter().copied()).collect();
    order.sort_by_key(|(axis, _)| axis.path().len());
    for (axis, index) in order {
        tree = path::with(&tree, axis.path(), &axis.entry.place, axis.value(index))?;
    }
    let values: Vec<String> =
        axes.iter().zip(choice).map(|(axis, index)| axis.labels[*index].clone()).collect();
    let id = if values.is_empty() { "default".to_owned() } else { values.join("/") };
    Ok(Cell { id, values, settings: cell::settings(&Fields { node: tree })? })
}

fn comparisons(axes: &[Axis], compared: &[usize], choices: &[Choice]) -> Vec<Comparison> {
    let index_of: HashMap<&Choice, usize> = choices.iter().zip(0..).collect();
    let mut comparisons = Vec::new();
    for &axis in compared {
        for (cell, choice) in choices.iter().enumerate().filter(|(_, choice)| choice[axis] != 0) {
            let mut first = choice.clone();
            first[axis] = 0;
            comparisons.push(Comparison {
                axis: axes[axis].path().to_owned(),
                cell,
                baseline: index_of.get(&first).copied(),
            });
        }
    }
    comparisons
}

/// The entries of `judge` that name something. If none does, all tests are judged.
fn judge(root: &Fields, cells: &[Cell]) -> Result<Vec<String>> {
    let workloads = cells.iter().flat_map(|cell| &cell.settings.workloads);
    let run: BTreeSet<(&str, &str)> = workloads
        .flat_map(|workload| workload.tests().into_iter().map(|test| (workload.name.as_str(), test)))
        .collect();
    let entries = root.list("judge", |node| {
        let entry = node.text()?;
        if run.iter().any(|(workload, test)| names(entry, workload, test)) {
            Ok(Some(entry.to_owned()))
        } else if super::workloads::is_test(entry) {
            // A real test that an overlay or `--set` has left out.
            Ok(None)
        } else {
            Err(node.fault(
                format!("no test is named `{entry}`"),
                suggestion(entry, run.iter().map(|(_, test)| *test)),
            ))
        }
    })?;
    Ok(entries.into_iter().flatten().collect())
}
