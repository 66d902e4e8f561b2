//! A matrix with everything spelled out: its cells, its comparisons and its limits.

use super::axes;
use super::cell::{self, CellKeys, Settings};
use super::expansion::Expansion;
use super::overlay::Layers;
use super::questions::{self, Against, JudgedMetric, Until};
use super::thresholds::ThresholdKeys;
use super::{Clock, KernelSpec, Profiling, both_sides, kernels, path, samples, shadowed};
use crate::metric::Metric;
use crate::stats::Paired;
use crate::stats::verdict::{SMALL_EFFECT_PENALTY, Thresholds};
use crate::text::{one_line, secrets, suggestion};
use crate::units::{Bytes, Span};
use crate::workload::CaptureKind;
use crate::workload::suspect::Suspect;
use crate::yaml::{self, OneOf, Parsed, Placed, Reading, Result, Scalar, YamlNode, names_of};
use crate::{metric, workload};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;
use std::str::FromStr;

/// In one trial. Its steps and its samples are all held in memory.
const MAX_SAMPLES: u64 = 1_000_000;

/// The keys that hold for a whole run, and so cannot be axes.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct RunKeys {
    /// Names the run folder and the tables. By default the file's name.
    name: Option<String>,
    /// A matrix file to lay this one over. Maps merge and lists replace.
    extends: Option<String>,
    /// The axes. Each is a setting's path with its values, such as mount.vers: [3, 4.2].
    #[schemars(schema_with = "axes::schema")]
    matrix: Placed<Option<YamlNode>>,
    /// Cells to leave out. An entry names axes, each with one value or several.
    #[schemars(with = "Vec<BTreeMap<String, serde_json::Value>>")]
    exclude: Placed<Vec<YamlNode>>,
    /// The axes along which cells are compared, each against its baseline. By default the kernel axes.
    compare: Option<Vec<Placed<String>>>,
    /// Which value of a compared axis is another's baseline: the first, or the one before it.
    against: OneOf<Against>,
    /// What gets verdicts: a test, a workload, or WORKLOAD.TEST. By default all tests.
    judge: Vec<Placed<String>>,
    /// The metrics that get verdicts, such as throughput or rpc.client.calls. By default each test's own figure.
    metrics: Vec<Parsed<JudgedMetric>>,
    /// What is compared: time, or cost in guest instructions. Cost takes the simulated clock.
    measure: Placed<OneOf<Measure>>,
    /// The guests' clock. With auto it is simulated under emulation wherever that is possible, and else real.
    clock: Placed<OneOf<Clock>>,
    /// Boots of each cell. With auto, what is undecided goes on while the budget lasts.
    rounds: Parsed<Count>,
    /// What must be decided before rounds: auto stops: the answer for each axis, every pair of cells, or only the leads,
    /// which are what looks different after two rounds. With best, the cells are ranked, as by kmatrix tune.
    until: OneOf<Until>,
    /// Samples of each judged test and size in a trial.
    repeats: Placed<Parsed<Count>>,
    /// Time for booting and measuring.
    budget: Parsed<Span>,
    /// Metrics, or groups of them, that get tables of their own, such as rpc or cpu.server.
    #[schemars(extend("examples" = Selection::groups()))]
    show: Vec<Parsed<Selection>>,
    /// Whether to record which kernel functions do the work. With auto it is on wherever it slows no timed sample.
    #[schemars(extend("examples" = ["auto", true, false, "sampling"]))]
    profile: Placed<Parsed<Profiling>>,
    /// What to record of one more sample of each judged test, which is not timed.
    #[schemars(extend("examples" = ["pcap", "trace", "latency"]))]
    capture: Vec<Parsed<CaptureKind>>,
    /// The limits behind the verdicts.
    thresholds: Placed<ThresholdKeys>,
}

impl Default for RunKeys {
    fn default() -> Self {
        Self {
            name: None,
            extends: None,
            matrix: Placed::default(),
            exclude: Placed::default(),
            compare: None,
            against: OneOf(Against::First),
            judge: Vec::new(),
            metrics: Vec::new(),
            until: OneOf(Until::Cells),
            measure: OneOf(Measure::Time).into(),
            clock: OneOf(Clock::Auto).into(),
            rounds: Parsed(Count::Auto),
            repeats: Parsed(Count::Auto).into(),
            budget: Parsed(Span::seconds(30 * 60)),
            show: Vec::new(),
            profile: Placed::default(),
            capture: Vec::new(),
            thresholds: Placed::default(),
        }
    }
}

/// Says which kernels to boot, how to join them, and what to measure. An empty value leaves a setting at its
/// default.
#[derive(JsonSchema)]
#[schemars(title = "kmatrix matrix file")]
#[expect(dead_code, reason = "the two halves are read apart, since axes change only one of them")]
struct MatrixKeys {
    #[schemars(flatten)]
    cell: CellKeys,
    #[schemars(flatten)]
    run: RunKeys,
}

/// The JSON schema of a matrix file, as text.
pub fn schema() -> String {
    let mut schema = yaml::schema::generate::<MatrixKeys>();
    let path = format!(r"^({}|thresholds|matrix|exclude)\.", cell::sections().join("|"));
    let other_keys = serde_json::json!({
        r"^(\.|x-)": { "description": "Ignored. It can hold anchors." },
        path: { "description": "Sets one value by its path, as --set does." },
    });
    schema.insert("patternProperties".into(), other_keys);
    format!("{:#}\n", schema.as_value())
}

/// An entry of `show`.
struct Selection(String);

impl Selection {
    /// Beside the groups of metrics, `series` shows the values for each second.
    fn groups() -> Vec<&'static str> {
        metric::groups().into_iter().chain(["series"]).collect()
    }
}

impl FromStr for Selection {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let (group, known) = (text.split('.').next().unwrap_or_default(), Self::groups());
        if known.contains(&group) { Ok(Self(text.to_owned())) } else { Err(suggestion(group, known)) }
    }
}

impl Scalar for Selection {}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan<S = Settings> {
    pub name: String,
    /// The axes' paths, in file order.
    pub axes: Vec<String>,
    pub cells: Vec<Cell<S>>,
    pub comparisons: Vec<Comparison>,
    /// Empty for all tests.
    pub judge: Vec<String>,
    /// Empty for each test's own figure.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub metrics: Vec<Metric>,
    #[serde(default, skip_serializing_if = "Until::is_default")]
    pub until: Until,
    pub measure: Measure,
    #[serde(default, skip_serializing_if = "Clock::is_auto")]
    pub clock: Clock,
    pub thresholds: Thresholds,
    pub rounds: Count,
    /// Samples of each judged test and size in a trial.
    pub repeats: Count,
    /// The largest file that makes a short sample. It is one for all cells, so that their turns line up.
    pub short_file: Bytes,
    pub budget: Span,
    /// Metrics, or groups of them, that get tables of their own.
    pub show: Vec<String>,
    #[serde(default, skip_serializing_if = "Profiling::is_default")]
    pub profile: Profiling,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub capture: BTreeSet<CaptureKind>,
    /// Whether each round of a cell is an imported run, with no partner among the other cell's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unpaired: bool,
    /// The workloads that exploring has added, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub suspects: BTreeMap<String, Suspect>,
    /// Whether the new kernel on both sides is also judged against the old one on both.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub asks_upgrade: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cell<S = Settings> {
    pub id: String,
    /// One for each axis, as typed.
    pub values: Vec<String>,
    /// In a run folder this is an option: an imported cell has none.
    pub settings: S,
}

/// A cell against the one that differs from it only in having an axis's first value, or its previous one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub axis: String,
    /// Places in [`Plan::cells`].
    pub cell: usize,
    /// `None` where that cell is excluded.
    pub baseline: Option<usize>,
    /// Why it gets no verdict, where the two cells only seem to differ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<String>,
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

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Fixed(count) => count.fmt(f),
        }
    }
}

impl Scalar for Count {
    const PATTERN: &str = r"^\s*([Aa][Uu][Tt][Oo]|\+?[0-9]+)\s*$";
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
        let Self { until, measure, clock, thresholds, rounds, repeats, short_file, budget, .. } = *self;
        let (name, axes, comparisons) = (self.name.clone(), self.axes.clone(), self.comparisons.clone());
        let (cells, judge, show) =
            (self.cells.iter().map(cell).collect::<Option<_>>()?, self.judge.clone(), self.show.clone());
        Some(Plan {
            name,
            axes,
            cells,
            comparisons,
            judge,
            metrics: self.metrics.clone(),
            until,
            measure,
            clock,
            thresholds,
            rounds,
            repeats,
            short_file,
            budget,
            show,
            profile: self.profile,
            capture: self.capture.clone(),
            unpaired: self.unpaired,
            suspects: self.suspects.clone(),
            asks_upgrade: self.asks_upgrade,
        })
    }

    /// An entry of `judge` is a test's name, a workload's, or `WORKLOAD.TEST`.
    pub fn judges(&self, workload: &str, test: &str) -> bool {
        self.judge.is_empty() || self.judge.iter().any(|entry| workload::names_test(entry, workload, test))
    }

    /// The value that a cell has on an axis.
    pub fn value_of(&self, cell: usize, axis: &str) -> &str {
        let mut values = self.axes.iter().zip(&self.cells[cell].values);
        values.find(|(path, _)| *path == axis).map_or("", |(_, value)| value)
    }

    /// The comparisons that have a baseline, as (comparison, baseline).
    pub fn pairs(&self) -> impl Iterator<Item = (&Comparison, usize)> {
        self.comparisons.iter().filter_map(|comparison| Some((comparison, comparison.baseline?)))
    }

    /// Each cell with the new kernel on both sides, and its twin with the old one on both.
    pub fn upgrade_pairs(&self) -> Vec<Paired<usize>> {
        let baseline_on = |axis: &str, cell: usize| {
            self.pairs()
                .find(|(pair, _)| pair.axis == axis && pair.cell == cell)
                .map(|(_, baseline)| baseline)
        };
        let of_cell = |cell: usize| {
            Some(Paired {
                baseline: baseline_on("server.kernel", baseline_on("client.kernel", cell)?)?,
                cell,
            })
        };
        (0..self.cells.len()).filter(|_| self.asks_upgrade).filter_map(of_cell).collect()
    }

    /// Whether any answer is over more than one pair.
    fn pools_pairs(&self) -> bool {
        let mut seen = HashSet::new();
        self.pairs().any(|(pair, _)| !seen.insert((&pair.axis, self.value_of(pair.cell, &pair.axis))))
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

    /// The tests of the sweep.
    pub fn unjudged_tests(&self, cell: usize) -> Tests {
        self.tests(cell).into_iter().filter(|(workload, test)| !self.judges(workload, test)).collect()
    }

    /// How many verdicts one pair gets, if neither cell fails and each test gives every metric.
    pub fn rows_of(&self, comparison: &Comparison) -> usize {
        let own_figures = if self.measure == Measure::Cost { 2 } else { 1 };
        self.judged_tests(comparison.cell).len()
            * if self.metrics.is_empty() { own_figures } else { self.metrics.len() }
    }

    pub fn rows(&self) -> usize {
        self.pairs().map(|(pair, _)| self.rows_of(pair)).sum()
    }

    /// Each kernel that a cell uses, once.
    pub fn kernels(&self) -> Vec<&KernelSpec> {
        let guests = self.cells.iter().flat_map(|cell| cell.settings.all_guests());
        let mut seen = HashSet::new();
        guests.map(|(_, guest)| &guest.kernel).filter(|spec| seen.insert(*spec)).collect()
    }
}

pub fn plan(tree: &YamlNode, layers: &Layers, default_name: &str, reading: &mut Reading) -> Result<Plan> {
    let tree = &super::implied::add(tree)?;
    let whole = path::with(tree, "kernels", &tree.place, &kernels::with_stock(tree.get("kernels"))?)?;
    let keys: RunKeys = yaml::read_beside(&whole, "a matrix", &cell::sections())?;
    let axes = axes::axes(keys.matrix.as_ref())?;
    shadowed::warn(tree, &axes, layers, reading);
    let whole = both_sides::clear_the_way(&whole, &axes, layers, reading)?;
    keys.resolve(&whole, axes, default_name, reading).map_err(|fault| fault.or_at(&tree.place))
}

impl RunKeys {
    fn resolve(
        &self,
        tree: &YamlNode,
        axes: Vec<axes::Axis>,
        default_name: &str,
        reading: &mut Reading,
    ) -> Result<Plan> {
        let choices = self.exclude.then(|rules| axes::choices(&axes, rules))?;
        let mut compared = axes::compared(&axes, self.compare.as_deref())?;
        // A ranking sets each cell against all the others.
        compared.retain(|_| self.until.0 != Until::Best);
        let expansion = Expansion { tree, axes: &axes, compared: &compared, other_keys: &names_of::<Self>() };
        let expanded = expansion.expand(&choices, reading)?;
        let mut comparisons = axes::comparisons(&axes, &compared, &choices, self.against.0);
        for comparison in &mut comparisons {
            comparison.obstacle = expansion.obstacle(&expanded, comparison);
        }
        let mut cells = expanded.cells;
        self.check_ids(&cells)?;
        let clock = self.clock_for(&cells)?;
        // Every cell gets what any needs, or those that are compared would not have the same kernel.
        let mut fragments =
            BTreeSet::from_iter(cells.iter().flat_map(|cell| cell.settings.config_fragments()));
        fragments.extend((!self.capture.is_empty()).then_some("tracing"));
        for (_, guest) in cells.iter_mut().flat_map(|cell| cell.settings.guests_mut()) {
            fragments.iter().for_each(|name| guest.kernel.add_fragment(name));
        }
        let mut plan = Plan {
            name: one_line(&secrets::hide(self.name.as_deref().unwrap_or(default_name))),
            axes: axes.iter().map(|axis| axis.path().to_owned()).collect(),
            comparisons,
            judge: self.judged(&cells, reading)?,
            metrics: questions::each_once(&self.metrics),
            until: self.until.0,
            measure: self.measure.0,
            clock,
            thresholds: self.thresholds.then(|keys| keys.resolve(self.measure.0))?,
            rounds: self.rounds.0,
            repeats: self.repeats.0,
            budget: self.budget.0,
            short_file: cells.iter().map(|cell| cell.settings.short_file()).min().unwrap_or(Bytes(0)),
            show: self.show.iter().map(|Parsed(Selection(name))| name.clone()).collect(),
            profile: self.profile.0,
            capture: self.capture.iter().map(|Parsed(kind)| *kind).collect(),
            unpaired: false,
            suspects: BTreeMap::new(),
            asks_upgrade: false,
            cells,
        };
        self.check_samples(&plan)?;
        self.check_ranking(&plan)?;
        plan.thresholds.small_effect_penalty = plan.pools_pairs().then_some(SMALL_EFFECT_PENALTY);
        Ok(plan)
    }

    fn check_ids(&self, cells: &[Cell]) -> Result<()> {
        let mut ids = HashSet::new();
        let Some(twin) = cells.iter().find(|cell| !ids.insert(&cell.id)) else { return Ok(()) };
        Err(self.matrix.fault(format!("two cells have the id `{}`", twin.id), "take `/` out of a value"))
    }

    fn check_samples(&self, plan: &Plan) -> Result<()> {
        let most = samples::tallies(plan, &|_, _| true).map(|tally| tally.samples).max().unwrap_or(0);
        if most <= MAX_SAMPLES {
            return Ok(());
        }
        let what = format!("a trial would take {most} samples, and the limit is {MAX_SAMPLES}");
        Err(self.repeats.fault(what, "lower `repeats`, or run fewer sizes or tests"))
    }

    fn check_ranking(&self, plan: &Plan) -> Result<()> {
        if plan.until != Until::Best {
            return Ok(());
        }
        let first = plan.judged_tests(0);
        let (what, fix) = if plan.cells.len() == 1 {
            ("there is only one cell to rank", "add an axis, such as `matrix: { mount.nconnect: [1, 4] }`")
        } else if (1..plan.cells.len()).any(|cell| plan.judged_tests(cell) != first) {
            ("cells that run different tests cannot be ranked", "name the tests that they share in `judge`")
        } else if first.iter().any(|(_, test)| test == workload::suite::TEST) {
            ("a test suite has no figure to rank the cells by", "name the other workloads in `judge`")
        } else {
            return Ok(());
        };
        Err(self.matrix.fault(what, fix))
    }

    fn clock_for(&self, cells: &[Cell]) -> Result<Clock> {
        let obstacle = cells.iter().find_map(|cell| cell.settings.obstacle_to_simulation());
        match (self.measure.0, self.clock.0, obstacle) {
            (Measure::Cost, Clock::Real, _) => Err(self
                .clock
                .fault("`measure: cost` needs the simulated clock", "remove this, or use `measure: time`")),
            (Measure::Cost, _, Some(obstacle)) => Err(self.measure.fault(
                format!("instructions cannot be counted {obstacle}"),
                "change that, or use `measure: time`",
            )),
            (Measure::Cost, ..) => Ok(Clock::Simulated),
            (_, Clock::Simulated, Some(obstacle)) => Err(self.clock.fault(
                format!("the clock cannot be simulated {obstacle}"),
                "change that, or use `clock: auto`",
            )),
            (_, clock, _) => Ok(clock),
        }
    }

    /// The entries of `judge` that name something. If none does, all tests are judged.
    fn judged(&self, cells: &[Cell], reading: &mut Reading) -> Result<Vec<String>> {
        let workloads = || cells.iter().flat_map(|cell| &cell.settings.workloads);
        let mut judged = Vec::new();
        for entry in &self.judge {
            let names = workload::entries_for(entry, workloads());
            // An overlay or `--set` may have left out a known test.
            if names.is_empty() && workload::is_known_test(entry) {
                let what = format!("`{}` is not judged, since no workload runs it", entry.value);
                reading.warn(entry.fault(what, "take it out of `judge`, or add it to a workload's `tests`"));
            } else if names.is_empty() {
                let fix = suggestion(entry, BTreeSet::from_iter(workloads().flat_map(|it| it.tests())));
                return Err(entry.fault(format!("no test is named `{}`", entry.value), fix));
            }
            judged.extend(names);
        }
        Ok(judged)
    }
}
