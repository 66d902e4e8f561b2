//! The requests to the export's disk: the server's, and with pNFS each client's.

use super::{Collector, Probe, SampledNode, as_counted};
use crate::metric::counters::{Counters, numbers};
use crate::metric::evidence::SideEvidence;
use crate::metric::{Family, Metrics, Sensitivity, Unit};
use kmatrix_protocol::Source;

/// Counters.
pub const READ: &str = "disk.read_bytes";
pub const WRITTEN: &str = "disk.written_bytes";
const SECTOR: u64 = 512;

static REQUESTS: Family =
    Family::new("disk", Unit::Count).only(&["reads", "writes"]).explains(|_| Some(Sensitivity::COUNT));
static BYTES: Family = Family::new("disk", Unit::Bytes).only(&["read_bytes", "written_bytes"]);

pub struct DiskCollector;

impl Collector for DiskCollector {
    fn families(&self) -> Vec<&'static Family> {
        vec![&REQUESTS, &BYTES]
    }

    fn probes(&self, _: SampledNode) -> Vec<Probe> {
        vec![Probe::Guest(Source::ExportDisk, stat)]
    }

    fn metrics(&self, side: &SideEvidence) -> Metrics {
        as_counted(&REQUESTS, side)
    }
}

fn stat(text: &str, counters: &mut Counters) {
    if let [reads, _, sectors_read, _, writes, _, sectors_written, ..] = numbers(text)[..] {
        counters.add("disk.reads", reads);
        counters.add("disk.writes", writes);
        counters.add(READ, sectors_read.saturating_mul(SECTOR));
        counters.add(WRITTEN, sectors_written.saturating_mul(SECTOR));
    }
}
