//! Every metric: its name, its unit, which way is better, and what it is divided by.
//!
//! A name such as `rpc.client.READ` is a group, then a role if the metric has one, then a detail. It is
//! parsed once, where it is read or made, and all else is asked of the [`Metric`]. The metrics of the work
//! itself are in [`work`], and each [`collector`] declares those that it gives.

pub mod amount;
pub mod collector;
pub mod counters;
mod divisor;
pub mod evidence;
mod family;
mod headline;
pub mod work;

pub use divisor::Divisor;
pub use family::{Better, Combine, Family, Per, Sensitivity, Unit};
pub use headline::Headline;

use crate::role::Role;
use crate::stats::verdict::Thresholds;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

pub type Metrics = BTreeMap<Metric, f64>;

/// A later release may store metrics that this one does not know. They are kept, as plain counts.
static UNKNOWN: Family = Family::new("", Unit::Count);

static FAMILIES: LazyLock<Vec<&'static Family>> = LazyLock::new(|| {
    let collected = collector::ALL.iter().flat_map(|collector| collector.families());
    work::FAMILIES.into_iter().chain(collected).collect()
});

/// The first word of every metric's name, each once.
pub fn groups() -> Vec<&'static str> {
    let mut groups: Vec<&str> = FAMILIES.iter().map(|family| family.group).collect();
    groups.dedup();
    groups
}

/// Metrics compare, and are stored, by their names.
#[derive(Clone, Deserialize)]
#[serde(from = "String")]
pub struct Metric {
    name: String,
    family: &'static Family,
}

/// A name's group, role and detail.
fn parts(name: &str) -> (&str, Option<Role>, &str) {
    let (group, rest) = name.split_once('.').unwrap_or((name, ""));
    let (second, detail) = rest.split_once('.').unwrap_or((rest, ""));
    match second.parse() {
        Ok(role) => (group, Some(role), detail),
        Err(_) => (group, None, rest),
    }
}

impl From<String> for Metric {
    fn from(name: String) -> Self {
        let (group, _, detail) = parts(&name);
        let family = FAMILIES.iter().copied().find(|family| family.has(group, detail)).unwrap_or(&UNKNOWN);
        Self { name, family }
    }
}

impl From<&str> for Metric {
    fn from(name: &str) -> Self {
        name.to_owned().into()
    }
}

impl Metric {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is(&self, family: &Family) -> bool {
        std::ptr::eq(self.family, family)
    }

    pub fn role(&self) -> Option<Role> {
        parts(&self.name).1
    }

    /// What follows the group and the role, such as `READ` or `p99`. It may be empty.
    pub fn detail(&self) -> &str {
        parts(&self.name).2
    }

    pub fn unit(&self) -> &'static Unit {
        &self.family.unit
    }

    pub fn better(&self) -> Better {
        self.family.better
    }

    pub fn per(&self) -> Per {
        self.family.per
    }

    /// How the figures that several clients report become one.
    pub fn combine(&self) -> Combine {
        self.family.combine
    }

    /// Whether a guest's clock has a part in it.
    pub fn depends_on_clock(&self) -> bool {
        self.per() == Per::Second
            || matches!(self.unit(), Unit::Seconds | Unit::Share)
            || self.is(&work::RESULT)
    }

    /// Whether the same work gives the same figure on any host, give or take a few.
    pub fn is_count(&self) -> bool {
        !self.depends_on_clock() && self.per() != Per::Work
    }

    /// Those that it is judged by, in a run whose own are `of_run`. A count has no noise from the host's clock, so it
    /// takes the fine floor and margin. So do instructions, which have little, unless the user has given other limits.
    pub fn thresholds(&self, of_run: Thresholds) -> Thresholds {
        let is_usual = (of_run.floor, of_run.margin) == (Thresholds::TIME.floor, Thresholds::TIME.margin);
        let counting = [&collector::kernel_work::INSTRUCTIONS, &collector::instructions::COST];
        let are_instructions = counting.iter().any(|family| self.is(family)) && self.detail().is_empty();
        // Under `measure: cost` the run's own limits are those for instructions.
        let takes_fine_floor = of_run.fine_floor.is_some() && !self.is(counting[1]);
        let is_fine = self.is_count() || (are_instructions && (is_usual || takes_fine_floor));
        if is_fine { of_run.fine() } else { of_run }
    }

    /// Whether it is a count that grows with the work, and so is compared only for the same amount of that.
    pub fn grows_with_work(&self) -> bool {
        self.is_count() && self.per() == Per::Sample && !self.is(&work::BYTES)
    }

    /// Whether this release knows what it means.
    pub fn is_known(&self) -> bool {
        !self.is(&UNKNOWN)
    }

    /// For a metric that is left out when it is zero: the one that is there whenever it was counted at all.
    pub fn listed_with(&self) -> Option<Self> {
        Some(self.family.of(self.role()?, self.family.listed_with?))
    }

    /// An operation that a sample does not list was not called, as long as that side counts calls at all.
    pub fn value_in(&self, metrics: &Metrics) -> Option<f64> {
        let unlisted = || metrics.contains_key(&self.listed_with()?).then_some(0.0);
        metrics.get(self).copied().or_else(unlisted)
    }

    /// `None` if a change in it does not help to explain a difference.
    pub fn sensitivity(&self) -> Option<Sensitivity> {
        (self.family.sensitivity)(self)
    }

    /// Whether the user means it by `selection`, which is a whole name or its first parts.
    pub fn is_selected_by(&self, selection: &str) -> bool {
        self.name.strip_prefix(selection).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

impl PartialEq for Metric {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Metric {}

impl PartialOrd for Metric {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Metric {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.name.cmp(&other.name)
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name)
    }
}

impl fmt::Debug for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.name, f)
    }
}

impl Serialize for Metric {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Better::{Higher, Lower};

    #[test]
    fn each_name_gives_its_unit_its_direction_and_whether_it_is_a_count() {
        for (name, unit, better, is_count) in [
            ("throughput", "B/s", Higher, false),
            ("throughput.write", "B/s", Higher, false),
            ("rate", "op/s", Higher, false),
            ("bytes", "B", Higher, true),
            ("elapsed", "s", Lower, false),
            ("result", "count", Lower, false),
            ("latency.p99", "s", Lower, false),
            ("tcp_share", "share", Higher, false),
            ("cost.server", "instructions", Lower, false),
            ("instructions.server", "instructions", Lower, false),
            ("cpu_time.client.user", "s", Lower, false),
            ("rpc.client.READ", "calls", Lower, true),
            ("rpc.client.retrans", "calls", Lower, true),
            ("payload.client.WRITE", "B", Higher, true),
            ("rtt.client.READ", "s", Lower, false),
            ("queue.client.READ", "s", Lower, false),
            ("wire.server.rx_bytes", "B", Lower, true),
            ("wire.client.tx_drops", "count", Lower, true),
            ("wire.client.rx_rate", "B/s", Higher, false),
            ("tcp.client.connections", "count", Lower, true),
            ("disk.server.writes", "count", Lower, true),
            ("disk.server.read_bytes", "B", Lower, true),
            ("cpu.client", "share", Lower, false),
            ("cpu.server.core1", "share", Lower, false),
            ("thread.server.nfsd", "share", Lower, false),
            ("mount.readahead", "B", Higher, true),
        ] {
            let metric = Metric::from(name);
            assert!(!metric.is(&UNKNOWN), "{name}");
            let found = (metric.unit().to_string(), metric.better(), metric.is_count());
            assert_eq!(found, (unit.to_owned(), better, is_count), "{name}");
        }
    }

    #[test]
    fn name_comes_apart_into_its_role_and_detail() {
        let parts = |name: &str| {
            let metric = Metric::from(name);
            (metric.role(), metric.detail().to_owned())
        };
        assert_eq!(parts("thread.server.jbd2.vda"), (Some(Role::Server), "jbd2.vda".into()));
        assert_eq!(parts("cpu.client"), (Some(Role::Client), String::new()));
        assert_eq!(parts("latency.p50"), (None, "p50".into()));
    }

    #[test]
    fn metric_of_a_later_release_survives_storage() {
        let stored = r#"{"fairy.client.dust":2.0,"throughput":1.0}"#;
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Metrics>(stored).unwrap()).unwrap(), stored);
    }

    #[test]
    fn selection_takes_whole_parts_of_a_name() {
        let selects = |selection| Metric::from("tcp.client.retrans").is_selected_by(selection);
        assert_eq!(
            ["tcp", "tcp.client", "tcp.client.retrans", "tc", "tcp.server"].map(selects),
            [true, true, true, false, false]
        );
        assert!(!Metric::from("tcp_share").is_selected_by("tcp"));
    }
}
