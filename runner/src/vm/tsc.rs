//! Measures the time stamp counter against the host's clock.
//!
//! A guest that calibrates it for itself, against an emulated timer on a busy host, can fail or get it wrong,
//! and every throughput with it.

use std::time::{Duration, Instant};

const SHORTEST_MEASUREMENT: Duration = Duration::from_millis(10);

pub struct TscStopwatch {
    time: Instant,
    ticks: u64,
}

impl TscStopwatch {
    #[cfg(target_arch = "x86_64")]
    pub fn start() -> Option<Self> {
        let reading = |_| {
            let time = Instant::now();
            // SAFETY: every x86-64 CPU has the instruction.
            let ticks = unsafe { std::arch::x86_64::_rdtsc() };
            (time.elapsed(), Self { time, ticks })
        };
        // The quickest of several readings was not interrupted.
        (0..5).map(reading).min_by_key(|(took, _)| *took).map(|(_, reading)| reading)
    }

    #[cfg(not(target_arch = "x86_64"))]
    pub fn start() -> Option<Self> {
        None
    }

    pub fn khz(self) -> Option<u64> {
        std::thread::sleep(SHORTEST_MEASUREMENT.saturating_sub(self.time.elapsed()));
        let end = Self::start()?;
        let ticks = u128::from(end.ticks.checked_sub(self.ticks)?);
        (ticks * 1_000_000 / (end.time - self.time).as_nanos()).try_into().ok()
    }
}
