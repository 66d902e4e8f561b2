//! What a sample in `captures.jsonl` has besides its counts.

use crate::role::Role;
use crate::workload::CaptureKind;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Capture {
    /// What was asked for.
    pub kinds: BTreeSet<CaptureKind>,
    /// Names in the trial's folder of logs.
    pub files: Vec<String>,
    /// How often each tracepoint fired, where all of them were on and none was lost.
    pub events: BTreeMap<Role, BTreeMap<String, u64>>,
    /// By operation.
    pub latencies: BTreeMap<String, CallTimes>,
    /// What could not be recorded, or was cut short.
    pub notes: Vec<String>,
}

/// Where the calls of one operation spent their time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallTimes {
    pub calls: usize,
    /// In the client, before the call was sent and after its reply had come.
    pub queue: Times,
    /// All of the round trip that was not the server's. It includes the wait for one of its threads.
    pub network: Times,
    /// `None` where the server was not traced. Its time is then the network's.
    pub server: Option<Times>,
}

/// In seconds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Times {
    pub mean: f64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
}
