//! The jobs of the suites that work on large files, and of `stream`.

use super::{Act, Site};
use crate::matrix::{FileTest, Stream};
use crate::trial::schedule::Case;
use kmatrix_protocol::{Action, Calls, Content, DataFile, FileJob, Io, Job, Order, Outcome, StreamJob};
use std::collections::BTreeMap;
use std::ops::Range;

fn frame_of(case: &Case) -> Option<u32> {
    match *case {
        Case::File { test, record, .. } if test.access().calls == Calls::Framed => record.0.try_into().ok(),
        _ => None,
    }
}

pub fn framed_for(case: &Case, content: Content) -> Content {
    Content { framed: frame_of(case), ..content }
}

/// A record must not straddle two passes, so a rewritten first record serves only records of its own size.
pub fn can_use(case: &Case, content: &Content) -> bool {
    let record = case.size_and_record().1.map(|record| record.0);
    content.framed == frame_of(case) && content.newer.iter().all(|range| Some(range.end) == record)
}

/// Sets what the act leaves in the files, and returns whether the next one can count on it.
pub fn advance(act: &mut Act, fresh: Content) -> bool {
    match act.case {
        Case::File { test, record, .. } => {
            let access = test.access();
            act.unmade &= access.action != Action::Create;
            if access.order == Order::First {
                act.after.newer = std::iter::once(0..record.0).collect();
                act.after.newer_pass = fresh.pass;
            } else if access.action != Action::Read {
                act.after = fresh;
            }
            true
        }
        Case::Stream { test, settings, .. } => {
            act.after.newer_pass = fresh.pass;
            test.reads(settings.reads) >= 1.0
        }
        _ => false,
    }
}

fn file(act: &Act, folder: &str, number: u32, content: &Content) -> DataFile {
    let size = act.case.size_and_record().0.map_or(0, |size| size.0);
    let markers = content.framed.map_or(0, |record| size / u64::from(record) * 8);
    let content = Content { seed: content.seed.wrapping_add(number.into()), ..content.clone() };
    DataFile { path: format!("{folder}/data.{number}"), size: size + markers, content }
}

/// One thread of a stream.
struct Thread {
    /// Among its client's threads.
    own: u32,
    /// Among those of all clients.
    overall: u32,
    file: u32,
}

fn threads(settings: &Stream, site: Site) -> impl Iterator<Item = Thread> {
    let each = settings.threads(site.count());
    (0..each).map(move |own| {
        let overall = site.client * each + own;
        Thread { own, overall, file: settings.shared.map_or(overall, |files| overall % files) }
    })
}

/// The files that this client makes and checks, with their numbers. A shared one falls to its first thread's client.
fn owned(act: &Act, site: Site, content: &Content) -> Vec<(u32, DataFile)> {
    match act.case {
        Case::File { .. } => {
            site.seats().map(|(folder, seat)| (seat, file(act, folder, seat, content))).collect()
        }
        Case::Stream { settings, .. } => {
            let firsts = threads(settings, site).filter(|thread| thread.file == thread.overall);
            firsts
                .map(|thread| (thread.file, file(act, site.folder(thread.own), thread.file, content)))
                .collect()
        }
        _ => Vec::new(),
    }
}

pub fn groundwork(act: &Act, site: Site) -> Vec<Job> {
    let make = |(_, file): (u32, DataFile)| {
        let (test, record) = match file.content.framed {
            Some(record) => (FileTest::FramedWrite, record.into()),
            None => (FileTest::Write, 1 << file.size.trailing_zeros().min(20)),
        };
        Job::File(FileJob {
            access: test.access(),
            before: Content::default(),
            file,
            record,
            direct: false,
            checks_as_it_goes: false,
        })
    };
    owned(act, site, &act.before).into_iter().map(make).collect()
}

pub fn jobs(act: &Act, site: Site) -> Vec<Job> {
    match act.case {
        Case::File { test, record, direct, .. } => {
            let job = |(folder, seat): (&str, u32)| {
                let (before, file) =
                    (file(act, folder, seat, &act.before).content, file(act, folder, seat, &act.after));
                Job::File(FileJob {
                    access: test.access(),
                    file,
                    before,
                    record: record.0,
                    direct,
                    checks_as_it_goes: !site.counts_instructions,
                })
            };
            site.seats().map(job).collect()
        }
        Case::Stream { test, size, record, duration, settings } => {
            let (reads, io) = (test.reads(settings.reads), settings.io);
            let all_threads = u64::from(site.clients * settings.threads(site.count()));
            // Only direct readers can cover the same bytes: others would share a cache or overwrite each other.
            let region = |thread: &Thread| match settings
                .shared
                .map(u64::from)
                .filter(|_| reads < 1.0 || io != Io::Direct)
            {
                None => 0..size.0,
                Some(files) => {
                    let (sharers, turn) = (
                        (all_threads - u64::from(thread.file)).div_ceil(files),
                        u64::from(thread.overall) / files,
                    );
                    let edge =
                        |part: u64| (size.0.div_ceil(record.0) * part / sharers * record.0).min(size.0);
                    edge(turn)..edge(turn + 1)
                }
            };
            let job = |thread: Thread| {
                let (file, region) =
                    (file(act, site.folder(thread.own), thread.file, &act.after), region(&thread));
                Job::Stream(StreamJob {
                    file,
                    region,
                    record: record.0,
                    random: test.is_random(),
                    reads,
                    io,
                    duration,
                    thread: thread.overall.into(),
                })
            };
            threads(settings, site).map(job).collect()
        }
        _ => Vec::new(),
    }
}

/// A stream drops what it has read as it goes, so its reads have only the check of one word a page.
pub fn read(act: &Act, site: Site) -> Vec<DataFile> {
    let only_reads = matches!(act.case, Case::File { test, .. } if test.access().action == Action::Read);
    owned(act, site, &act.after).into_iter().map(|(_, file)| file).filter(|_| only_reads).collect()
}

pub fn written(act: &Act, site: Site, outcomes: &[&[Outcome]]) -> Vec<DataFile> {
    let files = owned(act, site, &act.after).into_iter();
    match act.case {
        Case::File { test, .. } if test.access().action != Action::Read => {
            files.map(|(_, file)| file).collect()
        }
        Case::Stream { settings, .. } => {
            let mut ranges: BTreeMap<u32, Vec<Range<u64>>> = BTreeMap::new();
            for (client, outcomes) in (0..).zip(outcomes) {
                for (thread, outcome) in threads(settings, Site { client, ..site }).zip(*outcomes) {
                    ranges.entry(thread.file).or_default().extend(outcome.written.iter().cloned());
                }
            }
            let with_ranges = |(number, mut file): (u32, DataFile)| {
                file.content.newer = ranges.remove(&number).filter(|ranges| !ranges.is_empty())?;
                file.content.newer.sort_by_key(|range| range.start);
                Some(file)
            };
            files.filter_map(with_ranges).collect()
        }
        _ => Vec::new(),
    }
}
