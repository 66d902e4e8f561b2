//! The sizes that a mount has negotiated. They come with the mount, so nothing is read around the sample.

use super::Collector;
use crate::metric::evidence::SideEvidence;
use crate::metric::{Family, Metrics, Per, Sensitivity, Unit};
use crate::units::{Bytes, KIB};

pub static SIZE: Family = Family::new("mount", Unit::Bytes)
    .per(Per::Level)
    .higher_is_better()
    .explains(|_| Some(Sensitivity { least: 0.001, offset: 0.0, rank: 0.8 }));

pub struct MountCollector;

impl Collector for MountCollector {
    fn families(&self) -> Vec<&'static Family> {
        vec![&SIZE]
    }

    fn metrics(&self, side: &SideEvidence) -> Metrics {
        let first = side.nodes.iter().flat_map(|node| &node.mounts).take(1);
        let sizes = first.flat_map(|mount| negotiated(&mount.options, mount.readahead_kib));
        sizes.map(|(name, size)| (SIZE.with(name), size.0 as f64)).collect()
    }
}

/// The value of one of a mount's options, as the kernel shows them.
pub fn option<'a>(options: &'a str, name: &str) -> Option<&'a str> {
    options.split(',').find_map(|option| option.strip_prefix(name)?.strip_prefix('='))
}

/// `rsize`, `wsize` and `readahead`, where they are known.
pub fn negotiated(options: &str, readahead_kib: Option<u64>) -> Vec<(&'static str, Bytes)> {
    let size = |name: &'static str| Some((name, Bytes(option(options, name)?.parse().ok()?)));
    let readahead = readahead_kib.map(|kib| ("readahead", Bytes(kib.saturating_mul(KIB))));
    [size("rsize"), size("wsize"), readahead].into_iter().flatten().collect()
}
