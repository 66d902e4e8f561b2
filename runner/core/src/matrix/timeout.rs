//! The `timeout` section: how long to wait for a guest.

use crate::units::Span;
use crate::yaml::{Placed, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A real server's firmware takes minutes.
const APPLIANCE_BOOT: Span = Span::seconds(600);

type Limit = Time<1000, 86_400_000>;

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct TimeoutKeys {
    /// From the start to the guest's first word. With an appliance the default is 10m.
    boot: Placed<Limit>,
    /// How long a guest may show no progress.
    stall: Limit,
}

impl Default for TimeoutKeys {
    fn default() -> Self {
        Self { boot: Time(Span::seconds(90)).into(), stall: Time(Span::seconds(30)) }
    }
}

impl TimeoutKeys {
    pub fn resolve(&self, has_appliance: bool) -> Timeouts {
        let boot = if has_appliance && !self.boot.is_given() { APPLIANCE_BOOT } else { self.boot.0 };
        Timeouts { boot, stall: self.stall.0 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Timeouts {
    /// From QEMU's start to the agent's first word.
    pub boot: Span,
    /// How long a request may go without any sign of progress.
    pub stall: Span,
}
