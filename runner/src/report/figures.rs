//! What the HTML report draws of each test: plots by size and by second, and a table of the kernels.

use super::names::{self, each_once};
use super::plot::{Plot, Values};
use super::scale::{self, readable};
use kmatrix_core::analysis::{Point, Series, Summary};
use kmatrix_core::matrix::{Cell, Plan, Settings};
use kmatrix_core::metric::collector::wire;
use kmatrix_core::metric::{Headline, Metric, work};
use kmatrix_core::role::Role;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// More lines than this cannot be told apart, so the cells are split by their other axes.
const LINES_A_PLOT: usize = 4;

/// One test of one workload, in each cell that has it.
pub struct TestAcrossCells<'a> {
    plan: &'a Plan<Option<Settings>>,
    workload: &'a str,
    test: &'a str,
    pub is_judged: bool,
    /// That of the first cell.
    headline: &'a Headline,
    cells: Vec<TestInCell<'a>>,
}

struct TestInCell<'a> {
    /// The cell's place in the plan.
    index: usize,
    cell: &'a Cell<Option<Settings>>,
    points: &'a BTreeMap<Point, Series>,
}

/// The plots of one test, which share a scale.
#[derive(Serialize)]
pub struct Curves {
    title: String,
    pub plots: Vec<Plot>,
}

#[derive(Serialize)]
pub struct KernelTable<'a> {
    title: String,
    servers: Vec<&'a str>,
    rows: Vec<KernelTableRow<'a>>,
}

#[derive(Serialize)]
struct KernelTableRow<'a> {
    client: &'a str,
    squares: Vec<Option<Square>>,
}

#[derive(Serialize)]
struct Square {
    value: String,
    /// To the first square.
    ratio: Option<String>,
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
                        plan,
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

    /// The axes whose values are the lines of one plot: the compared ones first, as many as fit.
    fn line_axes(&self) -> Vec<&'a str> {
        let plan = self.plan;
        let compared = each_once(plan.comparisons.iter().map(|comparison| comparison.axis.as_str()));
        let (mut axes, mut lines) = (Vec::new(), 1);
        for axis in each_once(compared.into_iter().chain(plan.axes.iter().map(String::as_str))) {
            let values = each_once(self.cells.iter().map(|own| plan.value_of(own.index, axis))).len();
            if axes.is_empty() || lines * values <= LINES_A_PLOT {
                axes.push(axis);
                lines *= values;
            }
        }
        axes
    }

    /// A plot for each choice of the other axes, so that a line has the same colour in all of them.
    fn plots(&self, labels: &[String], values: impl Fn(&TestInCell) -> Option<Values>) -> Vec<Plot> {
        let line_axes = self.line_axes();
        let name = |cell: usize, is_of_line: bool| {
            let axes = self.plan.axes.iter().filter(|axis| line_axes.contains(&axis.as_str()) == is_of_line);
            let values = axes.map(|axis| names::of_value(self.plan, axis, self.plan.value_of(cell, axis)));
            Vec::from_iter(values).join(", ")
        };
        let lines = Vec::from_iter(
            self.cells
                .iter()
                .filter_map(|own| Some((name(own.index, false), name(own.index, true), values(own)?))),
        );
        let colours = each_once(lines.iter().map(|(_, name, _)| name.as_str()));
        let highest = lines
            .iter()
            .flat_map(|(.., values)| values.iter().flatten().flatten())
            .fold(0.0, |most, it| it.max(most));
        let mut plots = Vec::new();
        for title in each_once(lines.iter().map(|(title, ..)| title.as_str())) {
            let own = lines.iter().filter(|(its, ..)| its == title).map(|(_, name, values)| {
                (name.clone(), colours.iter().position(|known| known == name).unwrap_or(0), values.clone())
            });
            let own = Vec::from_iter(own);
            plots.extend(
                own.chunks(LINES_A_PLOT)
                    .map(|lines| Plot::new(title.to_owned(), labels, lines.to_vec(), highest)),
            );
        }
        plots
    }

    pub fn by_size(&self) -> Curves {
        let (points, unit) = (self.points(), &self.headline.unit);
        let has_several_records = points.iter().map(|(_, record)| record).collect::<BTreeSet<_>>().len() > 1;
        let labels: Vec<String> = points.iter().map(|point| label(*point, has_several_records)).collect();
        let values = |own: &TestInCell| {
            let at =
                |point| Some(own.points.get(point)?.quartiles()?.map(|value| value * scale::factor(unit)));
            Some(points.iter().map(at).collect())
        };
        Curves {
            title: format!("{}, {}", self.title(), scale::label(unit)),
            plots: self.plots(&labels, values),
        }
    }

    pub fn by_second(&self) -> Vec<Curves> {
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
    ) -> Option<Curves> {
        let unit = metric.unit();
        let values = |own: &TestInCell| -> Option<Values> {
            let seconds = own.points.get(&point).filter(|series| is_wanted(series))?.seconds.get(metric)?;
            Some(seconds.iter().map(|value| Some([value * scale::factor(unit); 3])).collect())
        };
        let longest = self.cells.iter().filter_map(values).map(|values| values.len()).max()?;
        let labels: Vec<String> = (1..=longest).map(|second| format!("{second}s")).collect();
        let title = format!("{} {}, {}{remark}", self.title(), label(point, true), scale::label(unit));
        Some(Curves { title, plots: self.plots(&labels, values) })
    }

    /// Client kernels down and server kernels across, at the largest size: one table for each choice of the
    /// other axes.
    pub fn kernel_tables(&self) -> Vec<KernelTable<'a>> {
        let point = self.points().pop_last().unwrap_or_default();
        let mut groups: BTreeMap<String, Vec<KernelPair>> = BTreeMap::new();
        for &TestInCell { cell, points, .. } in &self.cells {
            let (Some(settings), Some(median)) =
                (&cell.settings, points.get(&point).and_then(Series::median))
            else {
                continue;
            };
            if !settings.client.others.is_empty() {
                continue;
            }
            let client = settings.client.guest.kernel.name.as_str();
            let server = settings.server.own().map_or("external", |server| &server.guest.kernel.name);
            let others =
                self.plan.axes.iter().zip(&cell.values).filter(|(axis, _)| !axis.ends_with(".kernel"));
            let others = others
                .map(|(axis, value)| format!(", {}", names::of_value(self.plan, axis, value)))
                .collect();
            groups.entry(others).or_default().push(KernelPair { client, server, median });
        }
        let (size, unit) = (label(point, false), scale::label(&self.headline.unit));
        let map = |(others, pairs): (&String, &Vec<KernelPair<'a>>)| {
            self.kernel_table(format!("{} {size}{others}, {unit}", self.title()), pairs)
        };
        groups.iter().filter(|(_, pairs)| pairs.len() > 1).map(map).collect()
    }

    fn kernel_table(&self, title: String, pairs: &[KernelPair<'a>]) -> KernelTable<'a> {
        let servers = each_once(pairs.iter().map(|pair| pair.server));
        let square = |client: &str, server: &str| {
            let median = pairs.iter().find(|pair| pair.client == client && pair.server == server)?.median;
            let ratio = (pairs[0].median > 0.0).then(|| format!("{:.2}", median / pairs[0].median));
            Some(Square { value: readable(median, &self.headline.unit), ratio })
        };
        let row = |client| KernelTableRow {
            client,
            squares: servers.iter().map(|server| square(client, server)).collect(),
        };
        let rows = each_once(pairs.iter().map(|pair| pair.client)).into_iter().map(row).collect();
        KernelTable { title, servers, rows }
    }
}
