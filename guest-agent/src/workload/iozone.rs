//! The 13 tests of `iozone -ace`: one call a record, with fsync and close inside the timing.

use super::Ready;
use super::buffer::Buffer;
use super::pattern::{Pattern, first_wrong_stamp, wrong_at};
use super::stdio::Stream;
use crate::counters::{clock_ns, step};
use anyhow::{Context, Result};
use kmatrix_protocol::{IozoneJob, IozoneTest, Outcome};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};

const STRIDE: u64 = 17;

/// The records that a test visits, in order.
fn visits(test: IozoneTest, records: u64) -> Vec<u64> {
    match test {
        IozoneTest::RandomRead | IozoneTest::RandomWrite => {
            let mut order: Vec<u64> = (0..records).collect();
            // The same order in every cell, so that compared cells do the same work.
            fastrand::Rng::with_seed(records).shuffle(&mut order);
            order
        }
        IozoneTest::BackwardRead => (0..records).rev().collect(),
        IozoneTest::StrideRead if records > STRIDE => (0..STRIDE)
            .flat_map(|start| {
                (0..).map(move |lap| start + lap * STRIDE).take_while(|record| *record < records)
            })
            .collect(),
        IozoneTest::StrideRead | IozoneTest::RecordRewrite => (0..records).map(|_| 0).collect(),
        _ => (0..records).collect(),
    }
}

enum Handle {
    Descriptor(File),
    Stream(Stream),
}

impl Handle {
    fn open(job: &IozoneJob, record: usize) -> io::Result<Self> {
        let (test, path) = (job.test, &job.file.path);
        if test == IozoneTest::Write {
            fs::remove_file(path)
                .or_else(|e| if e.kind() == ErrorKind::NotFound { Ok(()) } else { Err(e) })?;
        }
        let file = File::options()
            .read(true)
            .write(test.writes())
            .create(test == IozoneTest::Write)
            .custom_flags(if job.direct && !test.uses_stdio() { libc::O_DIRECT } else { 0 })
            .open(path)?;
        if test.uses_stdio() {
            Stream::new(file, if test.writes() { c"r+" } else { c"r" }, record).map(Self::Stream)
        } else {
            Ok(Self::Descriptor(file))
        }
    }

    fn write(&mut self, data: &[u8], offset: u64) -> io::Result<()> {
        match self {
            Self::Descriptor(file) => file.write_all_at(data, offset),
            Self::Stream(stream) => stream.write(data),
        }
    }

    fn read(&mut self, data: &mut [u8], offset: u64) -> io::Result<()> {
        match self {
            Self::Descriptor(file) => file.read_exact_at(data, offset),
            Self::Stream(stream) => stream.read(data),
        }
    }

    fn sync_and_close(self) -> io::Result<()> {
        match self {
            Self::Descriptor(file) => file.sync_all().and_then(|()| Ok(nix::unistd::close(file)?)),
            Self::Stream(mut stream) => stream.sync(),
        }
    }
}

pub fn prepare(job: IozoneJob, pattern: &mut Pattern) -> Result<Ready> {
    let record = usize::try_from(job.record)?;
    let visits = visits(job.test, job.file.size / job.record);
    let distinct = if visits.iter().all(|record| *record == 0) { job.record } else { job.file.size };
    let mut buffer = Buffer::new(record);
    pattern.reserve(record);
    let mut handle = Handle::open(&job, record).with_context(|| format!("cannot open {}", job.file.path))?;

    Ok(Box::new(move |pattern| {
        let (file, writes) = (&job.file, job.test.writes());
        let mut wrong = None;
        let start_ns = clock_ns();
        for offset in visits.iter().map(|index| index * job.record) {
            let done = if writes {
                handle.write(pattern.record(&file.content, offset, record), offset)
            } else {
                let done = handle.read(&mut buffer, offset);
                wrong = wrong.or(first_wrong_stamp(&file.content, offset, &buffer));
                done
            };
            done.with_context(|| format!("I/O on {} failed at byte {offset}", file.path))?;
            step();
        }
        handle.sync_and_close().with_context(|| format!("cannot sync and close {}", file.path))?;
        Ok(Outcome {
            start_ns,
            end_ns: clock_ns(),
            bytes: file.size,
            distinct_read: if writes { 0 } else { distinct },
            distinct_written: if writes { distinct } else { 0 },
            wrong_data: wrong.map(|offset| wrong_at(&file.path, offset)),
        })
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use kmatrix_protocol::{Content, DataFile};

    #[test]
    fn stride_wraps_to_the_next_start_and_small_files_stay_on_record_zero() {
        assert_eq!(visits(IozoneTest::StrideRead, 36)[..8], [0, 17, 34, 1, 18, 35, 2, 19]);
        assert_eq!(visits(IozoneTest::StrideRead, 17), [0; 17]);
    }

    #[test]
    fn every_other_test_but_record_rewrite_visits_each_record_once() {
        for test in IozoneTest::ALL.into_iter().filter(|test| *test != IozoneTest::RecordRewrite) {
            let mut order = visits(test, 128);
            order.sort_unstable();
            assert_eq!(order, (0..128).collect::<Vec<_>>(), "{test:?}");
        }
        assert_ne!(visits(IozoneTest::RandomRead, 128), visits(IozoneTest::Read, 128));
    }

    #[test]
    fn reading_after_a_lost_rewrite_reports_wrong_data() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("f").to_str().unwrap().to_owned();
        let mut pattern = Pattern::default();
        let mut run = |test, pass| {
            let file = DataFile { path: path.clone(), size: 65536, content: Content::whole(1, pass) };
            let ready = prepare(IozoneJob { test, file, record: 8192, direct: false }, &mut pattern).unwrap();
            ready(&mut pattern).unwrap().wrong_data
        };
        run(IozoneTest::Write, 1);
        assert_eq!(run(IozoneTest::Fread, 1), None);
        assert!(run(IozoneTest::Read, 2).is_some());
        run(IozoneTest::Frewrite, 2);
        assert_eq!(run(IozoneTest::BackwardRead, 2), None);
    }
}
