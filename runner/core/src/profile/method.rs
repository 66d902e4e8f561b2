//! How the cells of a plan are profiled on a given host.

use crate::matrix::{Plan, Profiling};
use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// The plugin counts during every sample.
    Counting,
    /// The plugin would slow a timed sample here, so it counts in further ones.
    CountingApart,
    /// The agent takes call chains at this period, in samples of their own.
    Sampling(Duration),
}

/// What the host can do.
#[derive(Debug, Clone, Copy)]
pub struct HostAbilities {
    pub is_emulated: bool,
    /// The version of QEMU's interface for plugins, if ours loads.
    pub plugin_version: Option<i32>,
}

impl Method {
    /// It is one for all cells, so that whatever it costs falls on both sides of each pair.
    pub fn of(plan: &Plan, machines: HostAbilities) -> Option<Self> {
        let guests = || plan.cells.iter().flat_map(|cell| cell.settings.guests()).map(|(_, guest)| guest);
        let is_all_emulated = machines.is_emulated && guests().all(|guest| guest.appliance.is_none());
        // An emulated guest takes about a tenth of a real millisecond over each chain.
        let is_slow = machines.is_emulated && !plan.is_simulated();
        let sampling = Self::Sampling(Duration::from_micros(if is_slow { 1000 } else { 100 }));
        let mut workloads = plan.cells.iter().flat_map(|cell| &cell.settings.workloads);
        match (plan.profile, machines.plugin_version) {
            (Profiling::False, _) => None,
            _ if workloads.all(|workload| workload.kind.procedure().is_some()) => None,
            (Profiling::Sampling, _) => Some(sampling),
            _ if !is_all_emulated => Some(sampling),
            (Profiling::True, None) => Some(sampling),
            (_, None) => None,
            // Before version 2, only a call can count for each CPU apart.
            (_, Some(..=1)) if guests().any(|guest| guest.cpus > 1) => Some(Self::CountingApart),
            (_, Some(_)) => Some(Self::Counting),
        }
    }

    pub fn uses_plugin(self) -> bool {
        !matches!(self, Self::Sampling(_))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plugin_counts_in_timed_samples_only_where_it_is_free_and_the_agent_samples_where_there_is_no_emulation()
     {
        let [slow, fast] = [1000, 100].map(|period| Some(Method::Sampling(Duration::from_micros(period))));
        let two_cpus = "matrix: {client.cpus: [1, 2]}";
        for (matrix, is_emulated, plugin_version, method) in [
            ("", true, Some(1), Some(Method::Counting)),
            (two_cpus, true, Some(1), Some(Method::CountingApart)),
            (two_cpus, true, Some(4), Some(Method::Counting)),
            ("", false, None, fast),
            ("", true, None, None),
            ("profile: true", true, None, slow),
            ("profile: sampling", true, Some(1), slow),
            ("profile: off", true, Some(1), None),
            ("profile: sampling\nclock: simulated", true, Some(1), fast),
        ] {
            let plan = crate::matrix::tests::plan(matrix);
            assert_eq!(Method::of(&plan, HostAbilities { is_emulated, plugin_version }), method, "{matrix}");
        }
    }
}
