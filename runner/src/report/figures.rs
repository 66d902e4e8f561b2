//! What the HTML report draws of each test: plots by size and by second, and heat maps of the kernels.

use super::plot::{Plot, Values};
use super::scale::{self, readable};
use kmatrix_core::analysis::{Point, Series, Summary};
use kmatrix_core::matrix::{Cell, Plan, Settings};
use kmatrix_core::metric::collector::wire;
use kmatrix_core::metric::{Better, Headline, Metric, work};
use kmatrix_core::role::Role;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// More lines than this cannot be told apart, so further cells get further plots.
const LINES_A_PLOT: usize = 8;
/// The log ratio at which a square's colour is at its strongest, with its text still readable.
const STRONGEST: f64 = 0.6;

/// One test of one workload, in each cell that has it.
pub struct TestAcrossCells<'a> {
    workload: &'a str,
    test: &'a str,
    pub is_judged: bool,
    /// That of the first cell.
    headline: &'a Headline,
    cells: Vec<TestInCell<'a>>,
}

struct TestInCell<'a> {
    /// The cell's place in the plan, which gives its colour.
    index: usize,
    cell: &'a Cell<Option<Settings>>,
    points: &'a BTreeMap<Point, Series>,
}

#[derive(Serialize)]
pub struct HeatMap<'a> {
    title: String,
    servers: Vec<&'a str>,
    rows: Vec<HeatMapRow<'a>>,
}

#[derive(Serialize)]
struct HeatMapRow<'a> {
    client: &'a str,
    squares: Vec<Option<Square>>,
}

#[derive(Serialize)]
struct Square {
    value: String,
    /// To the first square.
    ratio: String,
    better: bool,
    /// Of its colour, in percent.
    strength: String,
}

/// A cell's median, with the names of its kernels.
struct KernelPair<'a> {
    client: &'a str,
    server: &'a str,
    median: f64,
}

/// The judged tests first, and otherwise in the order first run.
pub fn tests<'a>(plan: &'a Plan<Option<Settings>>, summary: &'a Summary) -> Vec<TestAcrossCells<'a>> {
    let mut tests: Vec<TestAcrossCells> = Vec::new();
    for (index, (cell, results)) in plan.cells.iter().zip(&summary.cells).enumerate() {
        for workload in &results.workloads {
            for (test, points) in &workload.tests {
                let own = TestInCell { index, cell, points };
                match tests.iter_mut().find(|known| known.workload == workload.name && known.test == test) {
                    Some(known) => known.cells.push(own),
                    None => tests.push(TestAcrossCells {
                        workload: &workload.name,
                        test,
                        is_judged: plan.judges(&workload.name, test),
                        headline: &workload.headline,
                        cells: vec![own],
                    }),
                }
            }
        }
    }
    tests.sort_by_key(|test| !test.is_judged);
    tests
}

fn label((size, record): Point, with_record: bool) -> String {
    let sizes = [size, record.filter(|_| with_record)];
    sizes.iter().flatten().map(ToString::to_string).collect::<Vec<_>>().join("/")
}

impl<'a> TestAcrossCells<'a> {
    fn title(&self) -> String {
        format!("{} {}", self.workload, self.test)
    }

    fn points(&self) -> BTreeSet<Point> {
        self.cells.iter().flat_map(|own| own.points.keys().copied()).collect()
    }

    pub fn by_size(&self) -> Vec<Plot> {
        let (points, unit) = (self.points(), &self.headline.unit);
        let has_several_records = points.iter().map(|(_, record)| record).collect::<BTreeSet<_>>().len() > 1;
        let labels: Vec<String> = points.iter().map(|point| label(*point, has_several_records)).collect();
        let line = |own: &TestInCell| {
            let at =
                |point| Some(own.points.get(point)?.quartiles()?.map(|value| value * scale::factor(unit)));
            (own.cell.id.clone(), own.index, points.iter().map(at).collect::<Values>())
        };
        let title = format!("{}, {}", self.title(), scale::label(unit));
        let plot = |cells: &[TestInCell]| Plot::new(title.clone(), &labels, cells.iter().map(line).collect());
        self.cells.chunks(LINES_A_PLOT).map(plot).collect()
    }

    pub fn by_second(&self) -> Vec<Plot> {
        let (throughput, sent) = (work::THROUGHPUT.metric(), wire::RATE.of(Role::Client, "tx_rate"));
        let mut plots = Vec::new();
        for point in self.points() {
            plots.extend(self.seconds_of(point, &throughput, "", |_| true));
            // Buffered writes have no series of their own, so the wire's stands in.
            plots.extend(
                self.seconds_of(point, &sent, " sent", |series| !series.seconds.contains_key(&throughput)),
            );
        }
        plots
    }

    fn seconds_of(
        &self,
        point: Point,
        metric: &Metric,
        remark: &str,
        is_wanted: impl Fn(&Series) -> bool,
    ) -> Vec<Plot> {
        let unit = metric.unit();
        let line = |own: &TestInCell| {
            let seconds = own.points.get(&point).filter(|series| is_wanted(series))?.seconds.get(metric)?;
            let values: Values = seconds.iter().map(|value| Some([value * scale::factor(unit); 3])).collect();
            Some((own.cell.id.clone(), own.index, values))
        };
        let lines: Vec<_> = self.cells.iter().filter_map(line).collect();
        let longest = lines.iter().map(|(.., values)| values.len()).max().unwrap_or(0);
        let labels: Vec<String> = (1..=longest).map(|second| format!("{second}s")).collect();
        let title = format!("{} {}, {}{remark}", self.title(), label(point, true), scale::label(unit));
        lines.chunks(LINES_A_PLOT).map(|lines| Plot::new(title.clone(), &labels, lines.to_vec())).collect()
    }

    /// Client kernels down and server kernels across, at the largest size: one map for each choice of the
    /// other axes.
    pub fn heat_maps(&self, axes: &[String]) -> Vec<HeatMap<'a>> {
        let point = self.points().pop_last().unwrap_or_default();
        let mut groups: BTreeMap<String, Vec<KernelPair>> = BTreeMap::new();
        for &TestInCell { cell, points, .. } in &self.cells {
            let (Some(settings), Some(median)) =
                (&cell.settings, points.get(&point).and_then(Series::median))
            else {
                continue;
            };
            let client = settings.client.guest.kernel.name.as_str();
            let server = settings.server.own().map_or("external", |server| &server.guest.kernel.name);
            let others = axes.iter().zip(&cell.values).filter(|(axis, _)| !axis.ends_with(".kernel"));
            let others = others.map(|(axis, value)| format!(", {axis} {value}")).collect();
            groups.entry(others).or_default().push(KernelPair { client, server, median });
        }
        let (size, unit) = (label(point, false), scale::label(&self.headline.unit));
        let map = |(others, pairs): (&String, &Vec<KernelPair<'a>>)| {
            self.heat_map(format!("{} {size}{others}, {unit}", self.title()), pairs)
        };
        groups.iter().filter(|(_, pairs)| pairs.len() > 1).map(map).collect()
    }

    fn heat_map(&self, title: String, pairs: &[KernelPair<'a>]) -> HeatMap<'a> {
        let servers = each_once(pairs.iter().map(|pair| pair.server));
        let square = |client: &str, server: &str| {
            let median = pairs.iter().find(|pair| pair.client == client && pair.server == server)?.median;
            let ratio = median / pairs[0].median;
            Some(Square {
                value: readable(median, &self.headline.unit),
                ratio: format!("{ratio:.2}"),
                better: (ratio > 1.0) == (self.headline.better == Better::Higher),
                strength: format!("{:.0}", ratio.ln().abs().min(STRONGEST) * 100.0),
            })
        };
        let row = |client| HeatMapRow {
            client,
            squares: servers.iter().map(|server| square(client, server)).collect(),
        };
        let rows = each_once(pairs.iter().map(|pair| pair.client)).into_iter().map(row).collect();
        HeatMap { title, servers, rows }
    }
}

/// In the order of their first use.
fn each_once<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = BTreeSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}
