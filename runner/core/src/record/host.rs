//! The machine that a run was on, and how its guests ran there.

use crate::matrix::Clock;
use crate::units::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    pub kernel: String,
    pub cpu: String,
    pub cores: usize,
    pub memory: Bytes,
    pub qemu: String,
    pub accel: Accel,
    pub accel_reason: String,
    pub guest_cpu: String,
    #[serde(default, skip_serializing_if = "Clock::is_auto")]
    pub clock: Clock,
    /// Why an emulated run that left the choice to the host has the real clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock_reason: Option<String>,
    /// Set only in old runs that measured cost, whose cards sent and received at set times. That changed what a packet costs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub batches_packets: bool,
    #[serde(default)]
    pub tuning: Tuning,
    #[serde(default)]
    pub placement: Placement,
    /// The addresses of those that the run uses.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub appliances: BTreeSet<String>,
}

/// `None` where the host does not say.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    pub governor: Option<String>,
    pub turbo: Option<bool>,
    pub smt: Option<bool>,
    pub load: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Accel {
    Kvm,
    Tcg,
    /// Every node is an appliance.
    None,
}

impl Accel {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Where on the host the user asked for guests to run. Each field is the flag of the same name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub jobs: Option<u16>,
    pub pin: bool,
    pub cores: Option<String>,
    pub huge_pages: bool,
}

impl Placement {
    /// As they would be typed.
    pub fn flags(&self) -> Vec<String> {
        let valued = [
            self.jobs.map(|jobs| format!("--jobs={jobs}")),
            self.cores.as_ref().map(|cores| format!("--cores={cores}")),
        ];
        let switches = [(self.pin, "--pin"), (self.huge_pages, "--huge-pages")]
            .map(|(is_on, flag)| is_on.then(|| flag.to_owned()));
        valued.into_iter().chain(switches).flatten().collect()
    }
}
