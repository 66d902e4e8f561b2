//! fio's normal output, whole or as the few lines that people quote: which lines make up one run.

use super::text_lines::{JobLine, Line, unwrapped};
use super::{Placed, has_gone_on, without_interim};
use crate::import::document::Marks;
use kmatrix_core::fio::{FioReport, JobResult, Transfer};
use std::collections::{BTreeMap, HashSet};

/// The jobs of one report are printed within so many seconds.
const AT_ONCE: u64 = 2;
/// fio runs no more.
const MOST_JOBS: usize = 4096;

/// One report, as far as it has been read.
#[derive(Default)]
struct Draft {
    line: usize,
    jobs: Vec<JobResult>,
    pids: Vec<Option<u64>>,
    second: Option<u64>,
    /// The `Run status` lines, as one job for each group.
    totals: BTreeMap<u64, JobResult>,
    /// Whether fio started since the report before.
    is_of_new_run: bool,
    /// A job that started, and has no figures.
    unlisted: Option<String>,
    /// Whether its jobs are single lines that the writer has named.
    is_labelled: bool,
}

fn part<'a>(job: &'a mut JobResult, way: &str) -> &'a mut Transfer {
    match way {
        "read" => &mut job.read,
        "write" => &mut job.write,
        _ => &mut job.mixed,
    }
}

impl Draft {
    fn is_ended_by(&self, job: &JobLine) -> bool {
        let is_later = self.second.zip(job.second).is_some_and(|(then, now)| now.abs_diff(then) > AT_ONCE);
        let is_listed = job.pid.is_some()
            && self.pids.last() == Some(&job.pid)
            && self.jobs.last().is_some_and(|it| it.name == job.name);
        is_later
            || self.is_labelled
            || is_listed
            || !self.totals.is_empty()
            || self.jobs.last().is_some_and(|last| job.group < last.group)
    }

    /// Where the jobs that are quoted are not all of their group's, its totals stand in for them.
    fn into_report(mut self) -> Placed {
        for job in self.jobs.iter_mut().chain(self.totals.values_mut()) {
            if job.read.bytes > 0 || job.write.bytes > 0 {
                job.mixed = Transfer::default();
            }
        }
        for (group, total) in self.totals {
            let own = || self.jobs.iter().filter(|job| job.group == group);
            if own().map(|job| job.bytes() as f64).sum::<f64>() < 0.985 * total.bytes() as f64 {
                let name = own().next().map_or(format!("group {group}"), |job| job.name.clone());
                let error = own().map(|job| job.error).find(|error| *error != 0).unwrap_or(0);
                self.jobs.retain(|job| job.group != group);
                self.jobs.push(JobResult { name, group, error, is_sum: true, ..total });
            }
        }
        (self.line, FioReport { jobs: self.jobs })
    }

    fn is_interim_of(&self, later: &Self) -> bool {
        let jobs = || self.jobs.iter().zip(&later.jobs);
        !later.is_of_new_run
            && self.pids.first().is_some_and(Option::is_some)
            && later.pids.starts_with(&self.pids)
            && jobs().all(|(earlier, later)| has_gone_on(earlier, later))
    }
}

#[derive(Default)]
struct Reader<'a> {
    done: Vec<Draft>,
    draft: Draft,
    has_started: bool,
    /// Of the run: the name, the group and the pattern of each job as it started, and the error of one that failed.
    started: Vec<(&'a str, u64, &'a str)>,
    failure: Option<i32>,
    /// Whether there have been words that are not fio's since its last line.
    has_prose: bool,
    /// Those of the draft's lines.
    labels: HashSet<&'a str>,
    /// What the next lines are about.
    way: &'a str,
    scale: Option<f64>,
    group: u64,
}

pub fn reports(lines: &[String], marks: &mut Marks) -> Vec<Placed> {
    let (whole, mut reader) = (unwrapped(lines), Reader::default());
    for (at, text) in whole.iter().enumerate() {
        if text.is_empty() && !lines[at].is_empty() {
            marks.take(at);
        }
        match Line::parse(text).filter(|_| !marks.is_taken(at)) {
            Some(Line::Detail)
                if reader.done.is_empty() && reader.draft.jobs.is_empty() && !reader.has_started => {}
            Some(line) => {
                marks.take(at);
                reader.read(line, at, marks);
                reader.has_prose = false;
            }
            None if text.ends_with(':') => {
                reader.end();
                if !reader.has_started {
                    (reader.started, reader.failure) = Default::default();
                }
            }
            None => reader.has_prose |= text.contains(char::is_alphabetic) && !text.contains('='),
        }
    }
    reader.end();
    let drafts = without_interim(
        reader.done,
        marks,
        |draft| draft.line,
        |earlier, later, _| {
            let is_interim = earlier.is_interim_of(later);
            later.is_of_new_run |= is_interim && earlier.is_of_new_run;
            is_interim
        },
    );
    for (line, name) in drafts.iter().filter_map(|draft| Some((draft.line, draft.unlisted.as_ref()?))) {
        marks.remark(
            line,
            format!("fio started the job `{name}` too, which has no figures here; it may have failed"),
        );
    }
    joined(drafts)
}

impl<'a> Reader<'a> {
    fn end(&mut self) {
        let mut draft = std::mem::take(&mut self.draft);
        for job in &mut draft.jobs {
            let mut patterns = self.started.iter().filter(|it| it.1 == job.group).map(|it| it.2).peekable();
            // A job that is only to write reads to verify.
            if patterns.peek().is_some() && job.is_sum && job.read.milliseconds != job.write.milliseconds {
                let only_writes =
                    patterns.all(|pattern| pattern.ends_with("write") && pattern != "readwrite");
                job.options.set("rw", if only_writes { "write" } else { "rw" });
                job.options.set("verify", "1");
            }
        }
        let unlisted = self.started.iter().find(|(name, ..)| draft.jobs.iter().all(|job| job.name != *name));
        match (self.failure, draft.jobs.first()) {
            (Some(error), Some(first)) if draft.jobs.iter().all(|job| job.error == 0) => {
                let (name, group) = unlisted.map_or((&first.name[..], first.group), |it| (it.0, it.1));
                draft.jobs.push(JobResult { name: name.into(), group, error, ..JobResult::default() });
            }
            (None, Some(_)) if draft.jobs.iter().all(|job| !job.is_sum) => {
                draft.unlisted = unlisted.map(|(name, ..)| (*name).to_owned());
            }
            _ => {}
        }
        self.done.extend((!draft.jobs.is_empty() || !draft.totals.is_empty()).then_some(draft));
    }

    /// The draft, which begins here unless it has begun.
    fn draft_at(&mut self, at: usize) -> &mut Draft {
        if self.draft.jobs.is_empty() && self.draft.totals.is_empty() {
            (self.draft.line, self.draft.is_of_new_run) = (at, std::mem::take(&mut self.has_started));
        }
        &mut self.draft
    }

    fn add_job(&mut self, line: &JobLine, at: usize) {
        if self.draft.is_ended_by(line) || (self.has_prose && line.second.is_none()) {
            self.end();
        }
        let JobLine { name, group, error, .. } = *line;
        let draft = self.draft_at(at);
        draft.jobs.push(JobResult {
            name: name.into(),
            group,
            error,
            is_sum: line.members != 1,
            ..JobResult::default()
        });
        draft.pids.push(line.pid);
        draft.second = line.second;
    }

    fn read(&mut self, line: Line<'a>, at: usize, marks: &mut Marks) {
        match line {
            Line::Start(job) => {
                self.end();
                if !std::mem::replace(&mut self.has_started, true) {
                    (self.started, self.failure) = Default::default();
                }
                self.started.extend(job.filter(|_| self.started.len() < MOST_JOBS));
            }
            Line::Failure(error) => self.failure = Some(error),
            Line::Job(job) => self.add_job(&job, at),
            Line::Way(way, Some(transfer)) => {
                // Without the line that names its job, nothing says that it ran beside the one before.
                let is_named = self.draft.totals.is_empty()
                    && !self.draft.is_labelled
                    && !self.has_prose
                    && self.draft.jobs.last_mut().is_some_and(|job| {
                        part(job, way).milliseconds == 0
                            && (!job.name.is_empty() || job.milliseconds() == transfer.milliseconds)
                    });
                if !is_named {
                    self.end();
                    self.add_job(
                        &JobLine { name: "", group: 0, members: 0, error: 0, pid: None, second: None },
                        at,
                    );
                }
                (self.way, self.scale) = (way, None);
                self.draft.jobs.last_mut().into_iter().for_each(|job| *part(job, way) = transfer.clone());
            }
            Line::Labelled(name, way, transfer) => {
                // Each is a test of its own, since nothing says that they ran side by side.
                if !self.draft.is_labelled || !self.labels.insert(name) || self.has_prose {
                    self.end();
                    self.labels = [name].into();
                }
                let draft = self.draft_at(at);
                let mut job =
                    JobResult { name: name.into(), group: draft.jobs.len() as u64, ..JobResult::default() };
                *part(&mut job, way) = transfer;
                draft.jobs.push(job);
                draft.is_labelled = true;
                (self.way, self.scale) = (way, None);
            }
            Line::Way(_, None) => {
                self.way = "";
                marks.remark(at, "this line of fio's is cut short or wrapped, so its figures are left out");
            }
            Line::Percentiles(scale) => self.scale = scale.filter(|_| !self.way.is_empty()),
            Line::Latencies(latencies) => {
                let Some((job, scale)) = self.draft.jobs.last_mut().zip(self.scale) else { return };
                latencies.into_iter().for_each(|(percentile, value)| {
                    part(job, self.way).set_latency(percentile, value / scale)
                });
            }
            Line::Group(group) => {
                if self.draft.totals.contains_key(&group) {
                    self.end();
                }
                self.group = group;
            }
            Line::Total(way, transfer) => {
                let group = self.group;
                let is_another = |total: &mut JobResult| self.has_prose || part(total, &way).milliseconds > 0;
                if self.draft.totals.get_mut(&group).is_some_and(is_another) {
                    self.end();
                }
                *part(self.draft_at(at).totals.entry(group).or_default(), &way) = transfer;
            }
            Line::Detail => {}
        }
    }
}

/// A client prints a report for each of its servers, and then their sum. Together they are one run.
fn joined(drafts: Vec<Draft>) -> Vec<Placed> {
    let (mut reports, mut run_start) = (Vec::<Placed>::new(), 0);
    for draft in drafts {
        run_start = if draft.is_of_new_run { reports.len() } else { run_start };
        let is_sum = draft.jobs.iter().any(JobResult::is_sum_of_clients);
        reports.push(draft.into_report());
        if is_sum {
            let parts = reports.split_off(run_start);
            let line = parts[0].0;
            let mut report =
                FioReport { jobs: parts.into_iter().flat_map(|(_, report)| report.jobs).collect() };
            report.drop_sum_of_clients();
            reports.push((line, report));
            run_start = reports.len();
        }
    }
    reports
}
