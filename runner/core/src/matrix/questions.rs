//! The keys that say what a run is to answer: `against`, `metrics` and `until`.

use crate::metric::{self, Metric, work};
use crate::text::suggestion;
use crate::yaml::{Parsed, Scalar};
use serde::{Deserialize, Serialize};
use std::str::FromStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Against {
    First,
    Previous,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Until {
    Answers,
    #[default]
    Cells,
    /// Two rounds of everything, and then only what looks different.
    Leads,
    /// One round of everything, and then only the cells that may be the best.
    Best,
}

impl Until {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// An entry of `metrics`.
pub struct JudgedMetric(Metric);

impl FromStr for JudgedMetric {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let metric = Metric::from(text.trim());
        let (group, groups) = (text.trim().split('.').next().unwrap_or_default(), metric::groups());
        match metric.role() {
            _ if !groups.contains(&group) => Err(suggestion(group, groups)),
            role if metric.is_known() && role.is_some() != work::has(&metric) => Ok(Self(metric)),
            _ => Err("name one metric in full, as `kmatrix export` does, such as rpc.client.calls".into()),
        }
    }
}

impl Scalar for JudgedMetric {}

pub fn each_once(typed: &[Parsed<JudgedMetric>]) -> Vec<Metric> {
    let mut metrics: Vec<Metric> = Vec::new();
    for Parsed(JudgedMetric(metric)) in typed {
        if !metrics.contains(metric) {
            metrics.push(metric.clone());
        }
    }
    metrics
}

#[cfg(test)]
mod tests {
    use crate::matrix::tests::plan;

    #[test]
    fn each_value_is_compared_with_the_first_or_with_the_one_before_it() {
        for (against, baselines) in [("", [0, 0]), ("against: first", [0, 0]), ("against: previous", [0, 1])]
        {
            let plan =
                plan(&format!("matrix: {{mount.vers: [3, 4.1, 4.2]}}\ncompare: mount.vers\n{against}"));
            assert_eq!(Vec::from_iter(plan.pairs().map(|(_, baseline)| baseline)), baselines);
        }
    }

    #[test]
    fn metrics_are_named_in_full_and_kept_once() {
        let plan = plan("metrics: [throughput, rpc.client.calls, instructions.server, throughput]");
        assert_eq!(
            format!("{:?}", plan.metrics),
            r#"["throughput", "rpc.client.calls", "instructions.server"]"#
        );
        for (typed, fix) in [("thruput", "throughput"), ("rpc", "in full"), ("rpc.calls", "in full")] {
            let error = typed.parse::<super::JudgedMetric>().err().unwrap();
            assert!(error.contains(fix), "{error}");
        }
    }
}
