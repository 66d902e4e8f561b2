//! How long the samples of `stream` and `tcp-stream` run, on each clock.

use super::step::SHORT_TIME;
use super::{Purpose, Step};
use crate::units::Span;
use crate::yaml::Time;
use serde::{Deserialize, Serialize};
use std::time::Duration;

const DEFAULT: Span = Span::seconds(5);
/// That is as much work as an emulated guest does in the default time of the real clock.
const SIMULATED_DEFAULT: Duration = Duration::from_millis(500);
/// A profile or a capture of a longer sample would show no more.
const OBSERVED_TIME: Duration = Duration::from_secs(2);

pub(super) type RunTimeKey = Option<Time<10, 86_400_000>>;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct RunTime {
    duration: Span,
    /// Without it the simulated clock takes `duration`, or its own default in place of the real clock's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    simulated_duration: Option<Span>,
}

impl RunTime {
    pub fn new(duration: &RunTimeKey, simulated: &RunTimeKey) -> Self {
        let [duration, simulated] = [duration, simulated].map(|key| key.as_ref().map(|time| time.0));
        Self {
            duration: duration.unwrap_or(DEFAULT),
            simulated_duration: simulated.or(duration.filter(|given| *given == DEFAULT)),
        }
    }

    pub fn is_short(self) -> bool {
        self.duration.0 <= SHORT_TIME
    }

    pub fn of(self, step: &Step) -> Duration {
        let whole = match self.simulated_duration {
            Some(own) if step.is_simulated => own.0,
            None if step.is_simulated && self.duration == DEFAULT => SIMULATED_DEFAULT,
            _ => self.duration.0,
        };
        match step.purpose {
            _ if step.is_warm_up() => whole.min(SHORT_TIME),
            Purpose::Timing => whole,
            Purpose::Profile | Purpose::Capture(_) => whole.min(OBSERVED_TIME),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn simulated_clock_takes_its_own_duration_or_else_the_one_that_is_given_or_else_a_short_one() {
        let milliseconds = |keys: &str| {
            ["real", "simulated"].map(|clock| {
                let plan =
                    crate::matrix::tests::plan(&format!("clock: {clock}\nworkloads: [stream: {{{keys}}}]"));
                let steps = crate::schedule::steps(&plan, &plan.cells[0].settings, &|_, _| true);
                steps.last().unwrap().least_time().as_millis()
            })
        };
        let found =
            ["", "duration: 5s", "duration: 2s", "duration: 2s, simulated_duration: 50ms"].map(milliseconds);
        assert_eq!(found, [[5000, 500], [5000, 5000], [2000, 2000], [2000, 50]]);
    }
}
