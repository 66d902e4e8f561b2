//! From histories and run folders to a trend.

use super::{Entry, Point, Regression, Series, Trend};
use crate::report::names::{self, each_once};
use crate::report::{Report, night, runs};
use crate::store::{Run, history};
use kmatrix_core::analysis::Summary;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::metric::{Better, Unit};
use kmatrix_core::record::check::{Evidence, Standing, Topic};
use kmatrix_core::record::watch::{News, Night};
use kmatrix_core::stats::verdict::Verdict;
use kmatrix_core::watch::Past;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// An entry with its figures, before it has its place in time.
struct Loaded {
    entry: Entry,
    host: Option<String>,
    /// Each has one point.
    series: Vec<Series>,
    /// For a night: the place of its history among the folders, and its number.
    night: Option<(usize, u32)>,
}

impl Trend {
    pub fn load(folders: &[PathBuf]) -> Result<Self> {
        let (mut loaded, mut histories, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        let folders = Vec::from_iter(
            folders.iter().filter(|it| seen.insert(it.canonicalize().unwrap_or(it.to_path_buf()))),
        );
        let are_several = folders.iter().filter(|folder| history::is_history(folder)).count() > 1;
        for (index, folder) in folders.into_iter().enumerate() {
            if history::is_history(folder) {
                // Each history has a pin of its own, so their changes cannot share a line.
                let prefix = if are_several { format!("{}: ", folder.display()) } else { String::new() };
                let past = history::read(folder)?;
                loaded.extend(past.nights.iter().map(|night| of_night(night, folder, index, &prefix)));
                histories.push((index, prefix, past));
            } else {
                loaded.push(of_run(&Run::open(folder)?)?);
            }
        }
        if loaded.is_empty() {
            return Err(Error::Input(
                "the history has no finished night yet; run `kmatrix watch` first".into(),
            ));
        }
        loaded.sort_by(|a, b| a.entry.date.cmp(&b.entry.date));
        let nights =
            BTreeMap::from_iter(loaded.iter().zip(0..).filter_map(|(it, entry)| Some((it.night?, entry))));
        let mut trend = Self { has_history: !histories.is_empty(), ..Self::of(loaded) };
        for (index, prefix, past) in &histories {
            trend.add_regressions(past, prefix, &|night| nights.get(&(*index, night)).copied());
        }
        trend.series.sort_by_key(|series| {
            (series.regressions.is_empty(), !series.has(Standing::Worse), !series.has(Standing::Better))
        });
        Ok(trend)
    }

    fn of(loaded: Vec<Loaded>) -> Self {
        let hosts = each_once(loaded.iter().filter_map(|it| it.host.clone()));
        let (mut trend, mut places) = (Self { hosts, ..Self::default() }, BTreeMap::new());
        for (Loaded { entry, host, series, .. }, index) in loaded.into_iter().zip(0..) {
            let host = trend.hosts.iter().position(|known| Some(known) == host.as_ref());
            trend.entries.push(Entry { host, ..entry });
            for mut one in series {
                one.points.iter_mut().for_each(|point| point.entry = index);
                let key = (one.title.clone(), one.unit.as_ref().map(Unit::to_string));
                let place = *places.entry(key).or_insert(trend.series.len());
                match trend.series.get_mut(place) {
                    Some(known) => known.points.append(&mut one.points),
                    None => trend.series.push(one),
                }
            }
        }
        if trend.hosts.len() > 1 {
            trend.notes.push(format!(
                "These come from {} different hosts. A step between two of them is the hosts' as much as the kernels', so \
                 no line joins them.",
                trend.hosts.len()
            ));
        }
        if trend.series.iter().any(|series| series.unit.is_some()) {
            trend.notes.push(
                "A run that compares nothing gives its medians, with the quartiles of its samples. They are not paired and have \
                 no verdict: whatever changed on the host between two runs shows too."
                    .into(),
            );
        }
        trend
    }

    /// `entry_of` gives a night's place among the entries.
    fn add_regressions(&mut self, past: &Past, prefix: &str, entry_of: &dyn Fn(u32) -> Option<usize>) {
        let told = past
            .nights
            .iter()
            .flat_map(|night| night.news.iter().map(move |(news, it)| (night.number, *news, it)));
        let open = past.state.iter().flat_map(|state| state.open());
        // The last word on each holds, since a culprit may come later and a rebase gives it another hash.
        let latest = BTreeMap::from_iter(
            told.clone().map(|(.., it)| it).chain(open).filter_map(|it| Some((it.number?, it))),
        );
        for (number, regression) in latest {
            let night_of = |wanted: News| {
                told.clone()
                    .find(|(_, news, it)| *news == wanted && it.number == Some(number))
                    .and_then(|it| entry_of(it.0))
            };
            let Some(seen) = entry_of(regression.night).or(night_of(News::Regression)) else { continue };
            let titles = Vec::from_iter(
                regression.symptoms.iter().map(|symptom| format!("{prefix}{}", symptom.topic)),
            );
            for series in self.series.iter_mut().filter(|series| titles.contains(&series.title)) {
                series.regressions.push(self.regressions.len());
            }
            self.regressions.push(Regression {
                number,
                seen,
                fixed: night_of(News::Fixed),
                accepted: past.accepted.contains(&number),
                culprit: regression.culprit.clone(),
                symptom: format!("{prefix}{}", night::in_words(&regression.symptoms[0])),
            });
        }
    }
}

fn one_point(title: String, unit: Option<Unit>, better: Better, point: Point) -> Series {
    Series { title, unit, better, points: vec![point], regressions: Vec::new() }
}

fn of_readings(readings: &[Evidence], prefix: &str) -> Vec<Series> {
    let series = |reading: &Evidence| {
        let Topic::Metric { metric, .. } = &reading.topic else { return None };
        let Evidence { interval, standing, d, .. } = *reading;
        let value = reading.change?;
        // Only the workload knows which way a command's own figure is better, and `d` has that.
        let better = match d * value {
            agreement if agreement > 0.0 => Better::Lower,
            agreement if agreement < 0.0 => Better::Higher,
            _ => metric.better(),
        };
        let point = Point { entry: 0, value, interval, standing: Some(standing) };
        Some(one_point(format!("{prefix}{}", reading.topic), None, better, point))
    };
    readings.iter().filter_map(series).collect()
}

fn of_night(night: &Night, folder: &Path, history: usize, prefix: &str) -> Loaded {
    let comparison = night.comparison.as_ref();
    let entry = Entry {
        date: night.date.clone(),
        name: format!("{prefix}night {}", night.number),
        status: night.status.to_string(),
        kernels: night.tested.as_ref().unwrap_or(&night.tip).cited(),
        pin: comparison.map(|it| it.baseline.name.clone()),
        host: None,
        folder: comparison.map(|it| folder.join(&it.run).display().to_string()),
    };
    let series = comparison.map(|it| of_readings(&it.readings, prefix)).unwrap_or_default();
    Loaded { entry, host: comparison.map(|it| it.host.clone()), series, night: Some((history, night.number)) }
}

fn of_run(run: &Run) -> Result<Loaded> {
    let summary = run.summary()?;
    let report = Report::within(run, &summary)?;
    let series = match &run.header.check {
        Some(_) => of_readings(&report.outcome.evidence, ""),
        None if run.header.plan.pairs().next().is_none() => medians(run, &summary),
        None => answers(&report),
    };
    let entry = Entry {
        date: run.date().unwrap_or_default(),
        name: run.name(),
        status: report.tally.clone(),
        kernels: each_once(run.header.kernels.iter().map(|kernel| kernel.identity.release.as_str()))
            .join(", "),
        pin: run.header.check.as_ref().map(|check| check.kernels[0].name.clone()),
        host: None,
        folder: Some(run.folder.display().to_string()),
    };
    let host =
        runs::hosts(&run.header).unwrap_or_else(|| "an unknown host, whose results were imported".into());
    Ok(Loaded { entry, host: Some(host), series, night: None })
}

fn answers(report: &Report) -> Vec<Series> {
    let series = report.answers.iter().filter_map(|answer| {
        let standing = match answer.effect.verdict {
            Verdict::Regression => Standing::Worse,
            Verdict::Improvement => Standing::Better,
            Verdict::Undecided => Standing::Open,
            Verdict::Same | Verdict::Changed => Standing::Clear,
        };
        let (value, interval) = (answer.effect.change?, answer.effect.interval);
        let better = report.basis(answer.index).subject().figure.better;
        Some(one_point(
            answer.title(),
            None,
            better,
            Point { entry: 0, value, interval, standing: Some(standing) },
        ))
    });
    series.collect()
}

/// Of each judged test, at its largest size.
fn medians(run: &Run, summary: &Summary) -> Vec<Series> {
    let (plan, mut all) = (&run.header.plan, Vec::new());
    for (index, cell) in summary.cells.iter().enumerate() {
        let setting = Some(names::of_cell_but(plan, index, ""))
            .filter(|it| !it.is_empty())
            .map(|it| format!(" on {it}"));
        for workload in &cell.workloads {
            for (test, points) in workload.tests.iter().filter(|(test, _)| plan.judges(&workload.name, test))
            {
                let largest =
                    points.iter().rev().find_map(|((size, _), series)| Some((size, series.quartiles()?)));
                let Some((size, [low, value, high])) = largest else { continue };
                let size = size.map(|size| format!(" of {size}")).unwrap_or_default();
                let title =
                    format!("{} {test}{size}{}", workload.name, setting.as_deref().unwrap_or_default());
                let point = Point { entry: 0, value, interval: Some([low, high]), standing: None };
                all.push(one_point(
                    title,
                    Some(workload.headline.unit.clone()),
                    workload.headline.better,
                    point,
                ));
            }
        }
    }
    all
}
