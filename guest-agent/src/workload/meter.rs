//! Latencies and a once-a-second series, gathered cheaply inside the timing.

use crate::counters::{clock_ns, step};
use anyhow::Result;
use hdrhistogram::Histogram;
use kmatrix_protocol::JobReport;

const SECOND: u64 = 1_000_000_000;

pub struct Meter {
    latencies: Histogram<u64>,
    series: Vec<u64>,
    origin: Option<u64>,
    bytes: u64,
}

impl Meter {
    pub fn new() -> Result<Self> {
        Ok(Self {
            latencies: Histogram::new_with_bounds(1, 3600 * SECOND, 2)?,
            series: Vec::new(),
            origin: None,
            bytes: 0,
        })
    }

    /// Times one operation, which returns how many bytes it moved. Returns the time since the first began.
    pub fn operation(&mut self, work: impl FnOnce() -> Result<u64>) -> Result<std::time::Duration> {
        let start = clock_ns();
        let bytes = work()?;
        let (end, origin) = (clock_ns(), *self.origin.get_or_insert(start));
        self.latencies.saturating_record(end - start);
        self.spread(start - origin, end - origin, bytes);
        step();
        Ok(std::time::Duration::from_nanos(end - origin))
    }

    /// A long call's bytes are shared among the seconds that it spans, or large records would look like bursts.
    fn spread(&mut self, start: u64, end: u64, bytes: u64) {
        self.bytes += bytes;
        let second = |time: u64| usize::try_from(time / SECOND).unwrap_or(0);
        self.series.resize(self.series.len().max(second(end) + 1), 0);
        let mut given = 0;
        for (index, boundary) in
            (second(start)..second(end)).zip((start / SECOND + 1..).map(|next| next * SECOND))
        {
            let so_far =
                u64::try_from(u128::from(bytes) * u128::from(boundary - start) / u128::from(end - start))
                    .unwrap_or(bytes);
            self.series[index] += so_far - given;
            given = so_far;
        }
        self.series[second(end)] += bytes - given;
    }

    pub fn finish(self, timing: JobReport) -> JobReport {
        let buckets = self.latencies.iter_recorded();
        let latencies = buckets
            .map(|bucket| {
                (self.latencies.median_equivalent(bucket.value_iterated_to()), bucket.count_at_value())
            })
            .collect();
        JobReport {
            bytes: self.bytes,
            operations: self.latencies.len(),
            latencies,
            series: self.series,
            ..timing
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_call_is_shared_among_its_seconds() {
        let mut meter = Meter::new().unwrap();
        meter.spread(0, SECOND / 2, 7);
        meter.spread(SECOND / 2, 5 * SECOND / 2, 100);
        assert_eq!(meter.series, [32, 50, 25]);
    }
}
