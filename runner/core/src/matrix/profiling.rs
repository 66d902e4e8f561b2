//! The keys that say how a run looks for the cause of a difference: `profile` and `capture`.

use crate::text::suggestion;
use crate::workload::CaptureKind;
use crate::yaml::Scalar;
use serde::{Deserialize, Serialize};
use std::str::FromStr;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Profiling {
    #[default]
    Auto,
    True,
    False,
    /// The agent's profiler, even where instructions could be counted.
    Sampling,
}

impl Profiling {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

impl FromStr for Profiling {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "true" | "yes" | "on" => Ok(Self::True),
            "false" | "no" | "off" => Ok(Self::False),
            "sampling" => Ok(Self::Sampling),
            other => Err(suggestion(other, ["auto", "true", "false", "sampling"])),
        }
    }
}

impl Scalar for Profiling {}

impl FromStr for CaptureKind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "pcap" => Ok(Self::Pcap),
            "trace" => Ok(Self::Trace),
            "latency" => Ok(Self::Latency),
            other => Err(suggestion(other, ["pcap", "trace", "latency"])),
        }
    }
}

impl Scalar for CaptureKind {}

#[cfg(test)]
mod tests {
    use crate::matrix::tests::plan;
    use crate::matrix::{ConfigItem, KernelSource};

    #[test]
    fn built_kernel_gets_tracing_only_for_a_matrix_that_captures() {
        let config = |more: &str| {
            let plan = plan(&format!("matrix: {{client.kernel: [{{debian_source: 6.1}}]}}\n{more}"));
            let KernelSource::Build(build) = &plan.kernels()[0].source else { panic!() };
            build.config.clone()
        };
        assert_eq!(
            [config(""), config("capture: pcap")],
            [vec![], vec![ConfigItem::Stock("tracing".into())]]
        );
    }
}
