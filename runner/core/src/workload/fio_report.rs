//! Reads fio's JSON report.

use crate::record::Metrics;
use crate::units::Bytes;
use kmatrix_protocol::Outcome;
use serde_json::Value;
use std::collections::BTreeMap;

/// Fills in the outcome's bytes and time from the report that it printed, and returns fio's own figures.
pub fn interpret(outcome: &mut Outcome) -> Result<Metrics, String> {
    // fio may print notes before its report, and after.
    let starts = outcome
        .output
        .match_indices('{')
        .map(|(at, _)| at)
        .filter(|at| *at == 0 || outcome.output[..*at].ends_with('\n'));
    let mut reports = starts.filter_map(|at| {
        serde_json::Deserializer::from_str(&outcome.output[at..]).into_iter::<Value>().next()?.ok()
    });
    let report = reports.find(|report| report["jobs"].is_array()).ok_or("fio printed no JSON report")?;
    let jobs = report["jobs"].as_array().map_or(&[][..], Vec::as_slice);
    let count = |value: &Value| value.as_u64().unwrap_or(0);

    // Jobs of one group run side by side, and groups one after another.
    // Each has its time reading, writing, and in all.
    let mut group_ms: BTreeMap<u64, [u64; 3]> = BTreeMap::new();
    let mut metrics = Metrics::new();
    let mut moved = [0, 0];
    for job in jobs {
        let option =
            |name: &str| job["job options"][name].as_str().or(report["global options"][name].as_str());
        let staggered = ["wait_for", "startdelay", "new_group"]
            .into_iter()
            .find(|name| option(name).is_some_and(|value| value != "0"));
        if let Some(name) =
            staggered.filter(|name| jobs.len() > 1 && (*name != "new_group" || option("stonewall").is_none()))
        {
            return Err(format!(
                "with `{name}`, fio's report does not say how long its jobs took together; use `stonewall`, or a workload for each"
            ));
        }
        let [reading, writing] = ["read", "write"].map(|name| count(&job[name]["runtime"]));
        // A job that verifies reads after it has written, and fio times the two apart.
        let mixes = option("rw").or(option("readwrite")).is_some_and(|kind| {
            ["rw", "randrw", "readwrite"].contains(&kind.split(':').next().unwrap_or(kind))
        });
        let times =
            [reading, writing, if mixes { reading.max(writing) } else { reading.saturating_add(writing) }];
        group_ms
            .entry(count(&job["groupid"]))
            .or_default()
            .iter_mut()
            .zip(times)
            .for_each(|(longest, time)| *longest = time.max(*longest));
        let size = option("filesize").or(option("size")).and_then(|size| size.parse::<Bytes>().ok());
        for (way, name) in
            ["read", "write"].into_iter().enumerate().filter(|(_, name)| count(&job[name]["io_bytes"]) > 0)
        {
            let (part, bytes) = (&job[name], count(&job[name]["io_bytes"]));

            moved[way] = bytes.saturating_add(moved[way]);
            outcome.operations = outcome.operations.saturating_add(count(&part["total_ios"]));
            // Direct I/O all crosses the link. Buffered jobs may go over a file again, or share one.
            let distinct = if way == 0 { &mut outcome.distinct_read } else { &mut outcome.distinct_written };
            let once = size.map_or(bytes, |size| size.0.min(bytes));
            *distinct = match (option("direct"), option("filename")) {
                (Some("1"), _) => distinct.saturating_add(bytes),
                (_, Some(_)) => once.max(*distinct),
                _ => distinct.saturating_add(once),
            };
            for (label, key) in [("p50", "50.000000"), ("p90", "90.000000"), ("p99", "99.000000")] {
                if let Some(nanoseconds) = part["clat_ns"]["percentile"][key].as_f64() {
                    let worst = metrics.entry(format!("latency.{label}")).or_default();
                    *worst = worst.max(nanoseconds / 1e9);
                }
            }
        }
    }
    let time_of = |which: usize| group_ms.values().fold(0u64, |sum, group| sum.saturating_add(group[which]));
    let milliseconds = time_of(2);
    if milliseconds == 0 {
        return Err("fio's jobs read and wrote nothing that it could time".into());
    }
    outcome.bytes = moved[0].saturating_add(moved[1]);
    // fio's own time leaves out its start-up.
    outcome.end_ns = outcome.start_ns.saturating_add(milliseconds.saturating_mul(1_000_000));
    for (way, name) in
        ["read", "write"].into_iter().enumerate().filter(|(way, _)| moved[*way] > 0 && time_of(*way) > 0)
    {
        metrics.insert(format!("throughput.{name}"), moved[way] as f64 * 1e3 / time_of(way) as f64);
    }
    Ok(metrics)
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
            (outcome.bytes, outcome.end_ns, metrics["throughput.write"]),
            (8500, 4_000_000_000, 500.0)
        );
        assert_eq!((outcome.distinct_read, outcome.distinct_written), (4000 + 1024, 500));
    }
}
