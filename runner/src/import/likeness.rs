//! Makes sure that tests with one name did the same work, across all the files of an import.

use super::table::Table;
use kmatrix_core::metric::collector::rpc;
use kmatrix_core::metric::work;
use kmatrix_core::record::Sample;
use kmatrix_core::units::Bytes;
use std::collections::{BTreeMap, BTreeSet};

/// A mount that is older than so many seconds was not made for one benchmark.
const OLD_MOUNT: u64 = 3600;
const DAY: f64 = 86_400.0;

/// Which ways a job of fio's moved data.
fn direction(sample: &Sample) -> &'static str {
    match ["read", "write"].map(|way| sample.metrics.contains_key(&work::THROUGHPUT.with(way))) {
        [true, false] => "read",
        [false, true] => "write",
        _ => "mixed",
    }
}

/// As a power of two. fio's text has three digits of each figure, and its totals have no rate.
fn block_size(sample: &Sample) -> Option<Bytes> {
    let [bytes, operations] = [&work::THROUGHPUT, &work::RATE].map(|it| sample.metrics.get(&it.metric()));
    let size = bytes? / operations?;
    (0..40).map(|power| Bytes(1 << power)).find(|it| size < it.0 as f64 * std::f64::consts::SQRT_2)
}

/// fio's jobs are often all called the same. Where those of one name differ, each gets its direction and block size too.
fn tell_jobs_apart(tables: &mut [&mut Table]) {
    let mut by_name: BTreeMap<String, Vec<&mut Sample>> = BTreeMap::new();
    for sample in tables.iter_mut().flat_map(|table| &mut table.samples) {
        if sample.workload == "fio" && sample.status.counts() {
            by_name.entry(sample.test.clone()).or_default().push(sample);
        }
    }
    for samples in by_name.into_values() {
        let directions = BTreeSet::from_iter(samples.iter().map(|it| direction(it)));
        let sizes = BTreeSet::from_iter(samples.iter().filter_map(|it| block_size(it)));
        for sample in samples.into_iter().filter(|_| directions.len() > 1 || sizes.len() > 1) {
            let size = block_size(sample).filter(|_| sizes.len() > 1).map(|size| format!(" {size}"));
            sample.test = format!("{} {}{}", sample.test, direction(sample), size.unwrap_or_default());
        }
    }
}

/// The counts of a mount that is in daily use grow with its age, so they are compared by the day.
fn count_by_the_day(tables: &mut [&mut Table]) {
    let ages = BTreeSet::from_iter(tables.iter().filter_map(|table| table.age));
    if ages.len() < 2 || ages.last() <= Some(&OLD_MOUNT) {
        return;
    }
    for table in tables {
        let Some(days) = table.age.map(|age| age.max(1) as f64 / DAY) else { continue };
        for sample in &mut table.samples {
            sample.test = "counts-a-day".into();
            sample
                .metrics
                .iter_mut()
                .filter(|(it, _)| it.is(&rpc::CALLS))
                .for_each(|(_, calls)| *calls /= days);
        }
    }
}

/// Where several mounts are each seen more than once, each is compared with itself. Mounts that are seen once each, such as
/// one for each version of NFS, were listed to be compared.
fn tell_mounts_apart(tables: &mut [&mut Table]) {
    let all = Vec::from_iter(
        tables.iter().filter_map(|it| Some((&it.samples.first()?.workload, it.mount.as_ref()?))),
    );
    let places = BTreeSet::from_iter(all.iter().map(|(_, mount)| mount)).len();
    if places < 2 || BTreeSet::from_iter(&all).len() == all.len() {
        return;
    }
    for Table { mount, samples, .. } in tables.iter_mut().map(|table| &mut **table) {
        let Some(mount) = mount else { continue };
        samples.iter_mut().for_each(|sample| sample.test = format!("{} {mount}", sample.test));
    }
}

pub fn name_alike_only_what_is_alike(mut tables: Vec<&mut Table>) {
    tell_jobs_apart(&mut tables);
    count_by_the_day(&mut tables);
    tell_mounts_apart(&mut tables);
}
