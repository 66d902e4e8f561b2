//! What watches a guest during a sample that is not timed, and what that leaves to be fetched.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Observer {
    /// The kernel's call chain on each CPU, at this period of the CPU's clock.
    Stacks { period_ns: u64 },
    /// All that crosses the link's ports.
    Packets,
    /// Each is a folder under `events` in tracefs. Those that the kernel lacks are left out.
    Tracepoints(Vec<String>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Recording {
    /// Little-endian words. Each call chain is its time in periods, its length, and its addresses from the
    /// innermost out. In user space it has none.
    Stacks,
    /// A pcap file.
    Packets,
    /// The text of tracefs's `trace`.
    Tracepoints,
    /// The lines of `/proc/kallsyms` that name code. It needs no observer.
    Symbols,
}

/// A recording ends once it has this many bytes.
pub const MAX_RECORDING: usize = 96 << 20;
