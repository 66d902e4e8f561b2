//! Reads fio's JSON report.

use crate::metric::{Metrics, work};
use crate::units::Bytes;
use kmatrix_protocol::Outcome;
use serde_json::Value;
use std::collections::BTreeMap;

/// Each percentile's name in a metric, and in the report.
const PERCENTILES: [(&str, &str); 3] = [("p50", "50.000000"), ("p90", "90.000000"), ("p99", "99.000000")];

/// Fills in the outcome's bytes and time from the report that it printed, and returns fio's own figures.
pub fn interpret(outcome: &mut Outcome) -> Result<Metrics, String> {
    let report = find_report(&outcome.output).ok_or("fio printed no JSON report")?;
    let listed = report["jobs"].as_array().into_iter().flatten();
    let jobs: Vec<FioJob> = listed.map(|own| FioJob { own, global: &report["global options"] }).collect();
    if let Some(name) = jobs.iter().find_map(FioJob::staggering_option).filter(|_| jobs.len() > 1) {
        return Err(format!(
            "with `{name}`, fio's report does not say how long its jobs took together; use `stonewall`, or a \
             workload for each"
        ));
    }
    let milliseconds = time_together(&jobs, FioJob::whole_time);
    if milliseconds == 0 {
        return Err("fio's jobs read and wrote nothing that it could time".into());
    }
    // fio's own time leaves out its start-up.
    outcome.end_ns = outcome.start_ns.saturating_add(milliseconds.saturating_mul(1_000_000));
    outcome.bytes = 0;

    let mut metrics = Metrics::new();
    for (way, distinct) in [("read", &mut outcome.distinct_read), ("write", &mut outcome.distinct_written)] {
        let mut bytes: u64 = 0;
        for job in jobs.iter().filter(|job| job.count(way, "io_bytes") > 0) {
            bytes = bytes.saturating_add(job.count(way, "io_bytes"));
            outcome.operations = outcome.operations.saturating_add(job.count(way, "total_ios"));
            *distinct = job.add_distinct_bytes(way, *distinct);
            job.raise_latencies(way, &mut metrics);
        }
        outcome.bytes = outcome.bytes.saturating_add(bytes);
        let milliseconds = time_together(&jobs, |job| job.count(way, "runtime"));
        if bytes > 0 && milliseconds > 0 {
            metrics.insert(work::THROUGHPUT.with(way), bytes as f64 * 1e3 / milliseconds as f64);
        }
    }
    Ok(metrics)
}

/// fio may print notes before its report, and after.
fn find_report(output: &str) -> Option<Value> {
    let starts =
        output.match_indices('{').map(|(at, _)| at).filter(|at| *at == 0 || output[..*at].ends_with('\n'));
    let json_at =
        |at: usize| serde_json::Deserializer::from_str(&output[at..]).into_iter::<Value>().next()?.ok();
    starts.filter_map(json_at).find(|report| report["jobs"].is_array())
}

/// Jobs of one group run side by side, and groups one after another.
fn time_together<'a>(jobs: &[FioJob<'a>], time_of: impl Fn(&FioJob<'a>) -> u64) -> u64 {
    let mut groups: BTreeMap<u64, u64> = BTreeMap::new();
    for job in jobs {
        let longest = groups.entry(job.own["groupid"].as_u64().unwrap_or(0)).or_default();
        *longest = time_of(job).max(*longest);
    }
    groups.into_values().fold(0, u64::saturating_add)
}

/// One job in the report. Where a method takes a `way`, that is the name of its part "read" or "write".
struct FioJob<'a> {
    own: &'a Value,
    global: &'a Value,
}

impl FioJob<'_> {
    fn option(&self, name: &str) -> Option<&str> {
        self.own["job options"][name].as_str().or(self.global[name].as_str())
    }

    fn count(&self, way: &str, name: &str) -> u64 {
        self.own[way][name].as_u64().unwrap_or(0)
    }

    /// An option with which it starts at a time that the report does not give.
    fn staggering_option(&self) -> Option<&'static str> {
        let is_set = |name: &&str| self.option(name).is_some_and(|value| value != "0");
        let found = ["wait_for", "startdelay", "new_group"].into_iter().find(is_set);
        found.filter(|name| *name != "new_group" || self.option("stonewall").is_none())
    }

    /// In milliseconds. A job that verifies reads after it has written, and fio times the two apart.
    fn whole_time(&self) -> u64 {
        let [reading, writing] = ["read", "write"].map(|way| self.count(way, "runtime"));
        let pattern = self.option("rw").or(self.option("readwrite")).and_then(|kind| kind.split(':').next());
        match pattern {
            Some("rw" | "randrw" | "readwrite") => reading.max(writing),
            _ => reading.saturating_add(writing),
        }
    }

    /// Direct I/O all crosses the link. Buffered jobs may go over a file again, or share one.
    fn add_distinct_bytes(&self, way: &str, so_far: u64) -> u64 {
        let bytes = self.count(way, "io_bytes");
        let size =
            self.option("filesize").or(self.option("size")).and_then(|size| size.parse::<Bytes>().ok());
        let once = size.map_or(bytes, |size| size.0.min(bytes));
        match (self.option("direct"), self.option("filename")) {
            (Some("1"), _) => so_far.saturating_add(bytes),
            (_, Some(_)) => so_far.max(once),
            _ => so_far.saturating_add(once),
        }
    }

    /// Percentiles of several jobs cannot be merged, so the worst job's stand for all.
    fn raise_latencies(&self, way: &str, metrics: &mut Metrics) {
        for (name, key) in PERCENTILES {
            if let Some(nanoseconds) = self.own[way]["clat_ns"]["percentile"][key].as_f64() {
                let worst = metrics.entry(work::LATENCY.with(name)).or_default();
                *worst = worst.max(nanoseconds / 1e9);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verifying_job_takes_the_time_of_both_its_phases_and_a_mixed_one_of_either() {
        let seconds = |kind: &str| {
            let phase = r#"{"io_bytes": 9, "runtime": 1000}"#;
            let output = format!(
                r#"{{"jobs": [{{"job options": {{"rw": "{kind}"}}, "read": {phase}, "write": {phase}}}]}}"#
            );
            let mut outcome = Outcome { output, ..Outcome::default() };
            interpret(&mut outcome).map(|_| outcome.end_ns / 1_000_000_000).unwrap()
        };
        assert_eq!([seconds("write"), seconds("randrw")], [2, 1]);
    }

    #[test]
    fn groups_run_in_turn_and_only_direct_io_must_all_cross_the_link() {
        let job = |group: u32, options: &str, way: &str, bytes: u32, runtime: u32| {
            format!(
                r#"{{"groupid": {group}, "job options": {{{options}}}, "{way}": {{"io_bytes": {bytes}, "runtime": {runtime}}}}}"#
            )
        };
        let jobs = [
            job(0, r#""direct": "1""#, "read", 4000, 1000),
            job(0, "", "read", 4000, 3000),
            job(1, "", "write", 500, 1000),
        ];
        let output = format!(
            "note: {{ignore}}\n{{\"global options\": {{\"size\": \"1k\"}}, \"jobs\": [{}]}}\nbye",
            jobs.join(",")
        );
        let mut outcome = Outcome { output, ..Outcome::default() };
        let metrics = interpret(&mut outcome).unwrap();
        assert_eq!(
            (outcome.bytes, outcome.end_ns, metrics[&work::THROUGHPUT.with("write")]),
            (8500, 4_000_000_000, 500.0)
        );
        assert_eq!((outcome.distinct_read, outcome.distinct_written), (4000 + 1024, 500));
    }
}
