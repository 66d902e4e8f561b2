//! fio's terse lines, in versions 2 to 5. Each is one job, and nothing says where a run ends.

use super::{Placed, has_gone_on, without_interim};
use crate::import::document::{Marks, fields};
use kmatrix_core::fio::{FioReport, JobResult, Transfer};
use kmatrix_core::units::KIB;

/// Places within the fields of one direction.
const PERCENTILES: std::ops::Range<usize> = 12..32;
const SHARE_OF_GROUP: usize = 38;

/// A job, and its share of its group's speed. That is zero where it ran for under half a second.
fn job(line: &str) -> Option<(JobResult, f64)> {
    let fields = Some(line.trim()).filter(|line| line.contains("%=")).map(fields)?;
    let (name, width) = match fields.first()?.as_str() {
        "2" => (1, 41),
        "3" | "4" => (2, 41),
        "5" => (2, 47),
        _ => return None,
    };
    let way = |index: usize| fields.get(name + 3 + index * width..name + 3 + (index + 1) * width);
    let is_way = |part: &&[String]| part[PERCENTILES].iter().all(|field| field.contains("%="));
    let (first, second) = (way(0).filter(is_way)?, way(1).filter(is_way));
    let mut job = JobResult {
        name: fields[name].clone(),
        group: fields[name + 1].parse().ok()?,
        error: fields[name + 2].parse().ok()?,
        ..JobResult::default()
    };
    match second {
        Some(second) => (job.read, job.write) = (transfer(first)?, transfer(second)?),
        // With `unified_rw_reporting`, the CPU's share follows at once. Otherwise the line has been cut short.
        None if fields.get(name + 3 + width)?.ends_with('%') => job.mixed = transfer(first)?,
        None => return None,
    }
    let share =
        |part: &[String]| part[SHARE_OF_GROUP].trim_end_matches('%').replace(',', ".").parse::<f64>().ok();
    Some((job, [Some(first), second].into_iter().flatten().filter_map(share).fold(0.0, f64::max) / 100.0))
}

fn transfer(part: &[String]) -> Option<Transfer> {
    let [kib, _, rate, milliseconds] = [0, 1, 2, 3].map(|at| part[at].parse::<u64>().ok());
    let mut transfer = Transfer {
        bytes: kib?.checked_mul(KIB)?,
        operations: rate? as f64 * milliseconds? as f64 / 1e3,
        milliseconds: milliseconds?,
        ..Transfer::default()
    };
    for (percentile, microseconds) in part[PERCENTILES].iter().filter_map(|field| field.split_once("%=")) {
        transfer.set_latency(percentile.parse().ok()?, microseconds.parse::<f64>().ok()? / 1e6);
    }
    Some(transfer)
}

pub fn reports(lines: &[String], marks: &mut Marks) -> Vec<Placed> {
    let mut reports: Vec<Placed> = Vec::new();
    // A client of several servers ends with their sum, so until then all is one run.
    let last_sum = lines.iter().rposition(|line| line.contains(";All clients;"));
    let (mut is_open, mut shares, mut has_told) = (false, 0.0, false);
    for (at, line) in lines.iter().enumerate().filter(|(_, line)| !line.is_empty()) {
        let is_of_clients = last_sum.is_some_and(|last| at <= last);
        let Some((job, share)) = job(line) else {
            // The disks' figures, or the job's description.
            if line.starts_with(';') && is_open {
                marks.take(at);
            }
            is_open &= is_of_clients || line.starts_with(';') || line.starts_with("fio:");
            continue;
        };
        marks.take(at);
        let last = reports.last().and_then(|(_, report)| report.jobs.last()).filter(|_| is_open);
        shares = if last.is_some_and(|last| last.group == job.group) { shares } else { 0.0 };
        // The shares of a group's jobs come to one, or to more where some end early.
        let is_full = shares > 0.75 && shares + share > 1.0 + share / 2.0;
        let is_clone = last.is_some_and(|last| (&last.name, last.group) == (&job.name, job.group));
        let begins_run = last.is_none_or(|last| !is_of_clients && (job.group < last.group || is_full));
        if last.is_some()
            && !is_of_clients
            && (is_clone || is_full)
            && !std::mem::replace(&mut has_told, true)
        {
            let taken = if begins_run { "begins another report" } else { "ran beside the one before" };
            let fix = "to part two runs, put a line of text between them";
            marks.remark(
                at,
                format!(
                    "terse output does not say where a run ends; it is taken that this job {taken}; {fix}"
                ),
            );
        }
        shares = if begins_run { share } else { shares + share };
        is_open = !job.is_sum_of_clients();
        match reports.last_mut().filter(|_| !begins_run) {
            Some((_, report)) => report.jobs.push(job),
            None => reports.push((at, FioReport { jobs: vec![job] })),
        }
    }
    reports.iter_mut().for_each(|(_, report)| report.drop_sum_of_clients());
    // Runs of one job have the same bytes or the same time. Interim reports have more of both, one after the other.
    let has_grown = |(earlier, later): (&JobResult, &JobResult)| {
        earlier.bytes() < later.bytes() && earlier.milliseconds().saturating_add(200) < later.milliseconds()
    };
    without_interim(
        reports,
        marks,
        |(line, _)| *line,
        |(start, earlier), (line, later), was_interim| {
            let jobs = || earlier.jobs.iter().zip(&later.jobs);
            lines[*start..*line].iter().all(|line| line.is_empty() || line.contains("%="))
                && jobs().all(|(earlier, later)| has_gone_on(earlier, later))
                && (was_interim || jobs().any(has_grown))
        },
    )
}
