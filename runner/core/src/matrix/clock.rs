//! The key `clock`, and the plans that cannot have the simulated one.

use super::{LinkKind, Measure, Plan, Settings, Until};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Clock {
    /// A host settles this when a run begins. In a run that has begun, it marks one from before there was a choice.
    #[default]
    Auto,
    Simulated,
    Real,
}

impl Clock {
    pub fn is_auto(&self) -> bool {
        *self == Self::Auto
    }
}

impl Settings {
    /// As the end of "the clock cannot be simulated …".
    pub fn obstacle_to_simulation(&self) -> Option<&'static str> {
        let obstacles = [
            (self.server.own().is_none(), "with an external server"),
            (self.link.is_real(), "with real ports or an appliance"),
            (self.guests().any(|(_, guest)| guest.cpus > 1), "for a guest with several CPUs"),
            (self.link.kind == LinkKind::Tap, "on a tap link"),
        ];
        obstacles.into_iter().find_map(|(holds, obstacle)| holds.then_some(obstacle))
    }
}

impl Plan {
    pub fn obstacle_to_simulation(&self) -> Option<&'static str> {
        self.cells.iter().find_map(|cell| cell.settings.obstacle_to_simulation())
    }
}

impl<S> Plan<S> {
    /// Whether its samples are taken and judged as the simulated clock allows.
    pub fn is_simulated(&self) -> bool {
        self.clock == Clock::Simulated
    }

    /// Only the real clock has to choose among its questions. The simulated one has the time to answer them all.
    pub fn follows_leads(&self) -> bool {
        self.until == Until::Leads && !self.is_simulated()
    }

    /// What its rounds go on for.
    pub fn waits_for(&self) -> Until {
        if self.until == Until::Leads && self.is_simulated() { Until::Answers } else { self.until }
    }

    /// Of a run that has begun. An old one that measured cost had a simulated clock of its own kind.
    pub fn clock_name(&self) -> &'static str {
        if self.is_simulated() || self.measure == Measure::Cost { "simulated" } else { "real" }
    }
}
