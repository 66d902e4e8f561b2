//! Counts of NFS calls, from nfsstat, nfsiostat and mountstats. None says how long anything took in all.

pub mod mountstats;
pub mod nfsiostat;
pub mod nfsstat;

use super::table::{Table, sample, with_headline};
use kmatrix_core::metric::collector::rpc;
use kmatrix_core::metric::{Metric, Metrics};
use kmatrix_core::role::Role;

fn table(tool: &str, line: usize, title: Option<String>, metrics: Metrics) -> Option<Table> {
    let calls = Role::ALL.map(|role| rpc::CALLS.of(role, "calls"));
    let made = calls.iter().find(|it| metrics.get(it) > Some(&0.0));
    let headline: Metric = made.or(calls.iter().find(|it| metrics.contains_key(it)))?.clone();
    Some(Table {
        title,
        line,
        samples: vec![with_headline(sample(tool, "counts", [None; 2], metrics), headline)],
        ..Table::default()
    })
}
