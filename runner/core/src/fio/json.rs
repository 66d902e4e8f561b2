//! fio's JSON reports, from version 2 on.

use super::{FioReport, JobOptions, JobResult, Transfer};
use crate::units::KIB;
use serde_json::Value;
use std::ops::Range;

pub struct JsonReport {
    pub report: FioReport,
    /// Where it is in the text.
    pub bytes: Range<usize>,
    /// When it was printed, in seconds since 1970.
    pub printed: Option<f64>,
    /// The seconds that its run had lasted by then, at the least. Old versions give none.
    pub lasted: f64,
}

/// Every report in a text. fio may print notes before one and after, and several of them.
pub fn reports(text: &str) -> Vec<JsonReport> {
    let (mut found, mut at) = (Vec::new(), 0);
    while at < text.len() {
        let start = text.len() - text[at..].trim_start().len();
        match report_at(text, start) {
            Some(report) => {
                at = report.bytes.end;
                found.push(report);
            }
            None => at = text[start..].find('\n').map_or(text.len(), |end| start + end + 1),
        }
    }
    found
}

fn report_at(text: &str, start: usize) -> Option<JsonReport> {
    let rest = Some(&text[start..]).filter(|rest| rest.starts_with('{'))?;
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
    let whole = values.next()?.ok()?;
    let jobs = whole["jobs"].as_array().or(whole["client_stats"].as_array())?;
    let mut report = FioReport { jobs: jobs.iter().map(|own| job(own, &whole)).collect() };
    report.drop_sum_of_clients();
    let printed = whole["timestamp_ms"].as_f64().map(|time| time / 1e3).or(whole["timestamp"].as_f64());
    // fio rounds it up.
    let lasted = jobs.iter().filter_map(|own| own["elapsed"].as_f64()).fold(1.0, f64::max) - 1.0;
    Some(JsonReport { report, bytes: start..start + values.byte_offset(), printed, lasted })
}

fn job(own: &Value, whole: &Value) -> JobResult {
    let mut options = JobOptions::default();
    for (name, value) in [&whole["global options"], &own["job options"]].into_iter().flat_map(entries) {
        options.set(name, value.as_str().unwrap_or_default());
    }
    let is_version_2 = whole["fio version"].as_str().is_some_and(|version| version.starts_with("fio-2"));
    let [read, write, mixed] = ["read", "write", "mixed"].map(|way| transfer(&own[way], is_version_2));
    // With `continue_on_error` the job itself ends well.
    let error = ["error", "first_error"].iter().map(|key| whole_number(&own[key])).find(|error| *error != 0);
    JobResult {
        name: own["jobname"].as_str().unwrap_or_default().to_owned(),
        group: whole_number(&own["groupid"]),
        error: error.map_or(0, |error| error.try_into().unwrap_or(i32::MAX)),
        mixed: if read.bytes > 0 || write.bytes > 0 { Transfer::default() } else { mixed },
        read,
        write,
        options,
        is_sum: false,
    }
}

/// A program such as jq may have written it again with a point or an exponent.
#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is a count")]
fn whole_number(value: &Value) -> u64 {
    value.as_u64().or(value.as_f64().map(|number| number as u64)).unwrap_or(0)
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

fn transfer(part: &Value, is_version_2: bool) -> Transfer {
    let count = |name: &str| whole_number(&part[name]);
    // `io_bytes` held KiB until `io_kbytes` came, in 2.21.
    let is_in_kib = part["io_kbytes"].is_null() && (is_version_2 || part["clat"].is_object());
    let from_rate = || Some(part["iops"].as_f64()? * count("runtime") as f64 / 1e3);
    let mut transfer = Transfer {
        bytes: count("io_bytes").saturating_mul(if is_in_kib { KIB } else { 1 }),
        operations: part["total_ios"].as_f64().or_else(from_rate).unwrap_or(0.0),
        milliseconds: count("runtime"),
        ..Transfer::default()
    };
    // The later of these wins: the whole latency serves only where that of completion has no percentiles.
    for (key, in_a_second) in [("lat_ns", 1e9), ("clat", 1e6), ("clat_ns", 1e9)] {
        for (percentile, latency) in entries(&part[key]["percentile"]) {
            if let Some((percentile, latency)) = percentile.parse().ok().zip(latency.as_f64()) {
                transfer.set_latency(percentile, latency / in_a_second);
            }
        }
    }
    transfer
}
