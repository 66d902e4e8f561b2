//! The tracepoints that fired more or less often in one cell's capture than in the other's.

use crate::record::Capture;
use crate::role::Role;
use serde::Serialize;
use std::collections::BTreeSet;

/// There is one sample of each cell, so a count must differ by so many, and by this ratio, to be listed.
const LEAST_EVENTS: u64 = 3;
const LEAST_RATIO: f64 = 1.2;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct EventChange {
    pub side: Role,
    pub name: String,
    pub baseline: u64,
    pub cell: u64,
}

/// The largest change first.
pub fn changes([baseline, cell]: [&Capture; 2]) -> Vec<EventChange> {
    let mut changes = Vec::new();
    for (side, before) in &baseline.events {
        let Some(after) = cell.events.get(side) else { continue };
        for name in BTreeSet::from_iter(before.keys().chain(after.keys())) {
            let [baseline, cell] = [before, after].map(|counts| counts.get(name).copied().unwrap_or(0));
            if baseline.abs_diff(cell) >= LEAST_EVENTS
                && baseline.max(cell) as f64 >= LEAST_RATIO * baseline.min(cell) as f64
            {
                changes.push(EventChange { side: *side, name: name.clone(), baseline, cell });
            }
        }
    }
    changes.sort_by_key(|change| std::cmp::Reverse(change.baseline.abs_diff(change.cell)));
    changes
}
