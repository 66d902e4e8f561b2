//! What the collectors' counters say about how a sample's work was done. Its validity is judged from these alone.

use super::{disk, instructions, rdma, rpc, tls, wire};
use crate::metric::counters::Counters;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    In,
    Out,
}

/// Of one node, over one sample.
#[derive(Clone, Copy)]
pub struct Facts<'a>(pub &'a Counters);

impl<'a> Facts<'a> {
    fn count(self, name: &str) -> u64 {
        self.0.get(name).unwrap_or(0)
    }

    fn one_way(self, direction: Direction, [inward, outward]: [&str; 2]) -> u64 {
        self.count(if direction == Direction::In { inward } else { outward })
    }

    /// Headers included. A card's own RDMA passes its network counters by.
    pub fn link_bytes(self, direction: Direction) -> u64 {
        let by_rdma = self.one_way(direction, [rdma::RECEIVED, rdma::SENT]);
        self.one_way(direction, [wire::RECEIVED, wire::SENT]).max(by_rdma)
    }

    /// Of files' data, between a client and its server.
    pub fn nfs_bytes(self, direction: Direction) -> u64 {
        self.one_way(direction, [rpc::READ_BYTES, rpc::WRITTEN_BYTES])
    }

    pub fn disk_bytes(self, direction: Direction) -> u64 {
        self.one_way(direction, [disk::READ, disk::WRITTEN])
    }

    pub fn packets_sent(self) -> u64 {
        self.count(wire::PACKETS_SENT)
    }

    pub fn calls(self) -> u64 {
        self.count(rpc::ALL_CALLS)
    }

    pub fn calls_with_data(self) -> u64 {
        rpc::DATA_OPERATIONS.iter().map(|name| self.count(&format!("rpc.{name}"))).sum()
    }

    /// NFSv4's. Those of lockd are in no counter.
    pub fn lock_calls(self) -> u64 {
        self.count("rpc.LOCK")
    }

    pub fn encrypted_connections(self) -> u64 {
        self.count(tls::CONNECTIONS)
    }

    /// Of a client's connections, each name once.
    pub fn transports(self) -> Vec<&'a str> {
        self.0.under(rpc::TRANSPORT).map(|(name, _)| name).collect()
    }

    /// The value that a mount had for an option at the end of the sample, unless all of them had `wanted`.
    pub fn other_value(self, option: &str, wanted: &str) -> Option<String> {
        let start = format!("{}{option}=", rpc::OPTION);
        if self.count(&format!("{start}{wanted}")) >= self.count(rpc::MOUNTS).max(1) {
            return None;
        }
        let found = self.0.under(&start).map(|(value, _)| value).find(|value| *value != wanted);
        Some(found.unwrap_or("none").to_owned())
    }

    /// On the simulated clock, where each takes a nanosecond.
    pub fn instructions(self) -> Option<u64> {
        self.0.get(instructions::COUNTER)
    }
}
