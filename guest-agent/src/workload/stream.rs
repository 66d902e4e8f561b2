//! Timed reading and writing. After each pass over its region a thread flushes it and drops it from
//! the client's cache, so that however long the run, every byte has to cross the link.

use super::buffer::Buffer;
use super::files::visits;
use super::meter::Meter;
use super::pattern::{Pattern, first_wrong_stamp, wrong_at};
use super::ring::Ring;
use super::{Prepare, Ready, timed};
use crate::network::Network;
use anyhow::{Context, Result};
use kmatrix_protocol::{Content, Io, JobReport, Order, StreamJob};
use memmap2::{MmapMut, UncheckedAdvice};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

/// The page cache drops a large folio only if the range covers all of it.
const LARGEST_FOLIO: u64 = 2 << 20;

struct Target {
    file: File,
    map: Option<MmapMut>,
    ring: Option<Ring>,
    io: Io,
}

impl Target {
    fn open(job: &StreamJob) -> Result<Self> {
        let flags = if job.io == Io::Direct { libc::O_DIRECT } else { 0 };
        let file = File::options()
            .read(true)
            .write(job.reads < 1.0 || job.io == Io::Mmap)
            .custom_flags(flags)
            .open(&job.file.path)?;
        // SAFETY: nothing truncates the file during a sample, and each thread touches only its own region.
        let map = (job.io == Io::Mmap).then(|| unsafe { MmapMut::map_mut(&file) }).transpose()?;
        let ring = (job.io == Io::Uring).then(Ring::new).transpose()?;
        Ok(Self { file, map, ring, io: job.io })
    }

    fn read(&mut self, data: &mut [u8], offset: u64) -> Result<()> {
        match (&self.map, &mut self.ring) {
            (Some(map), _) => data.copy_from_slice(&map[usize::try_from(offset)?..][..data.len()]),
            (_, Some(ring)) => ring.read_exact_at(&self.file, data, offset)?,
            (None, None) => self.file.read_exact_at(data, offset)?,
        }
        Ok(())
    }

    fn write(&mut self, data: &[u8], offset: u64) -> Result<()> {
        match (&mut self.map, &mut self.ring) {
            (Some(map), _) => map[usize::try_from(offset)?..][..data.len()].copy_from_slice(data),
            (_, Some(ring)) => ring.write_all_at(&self.file, data, offset)?,
            (None, None) => self.file.write_all_at(data, offset)?,
        }
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        self.map.iter().try_for_each(MmapMut::flush)?;
        Ok(self.file.sync_all()?)
    }

    fn end_pass(&self, region: &Range<u64>) -> Result<()> {
        if self.io == Io::Direct {
            return Ok(());
        }
        self.flush()?;
        self.drop_from_cache(region)
    }

    fn drop_from_cache(&self, region: &Range<u64>) -> Result<()> {
        if let Some(map) = &self.map {
            // SAFETY: the mapping is shared and has no dirty page, so its content is read back unchanged.
            unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) }?;
        }
        let start = region.start / LARGEST_FOLIO * LARGEST_FOLIO;
        let length = region.end.next_multiple_of(LARGEST_FOLIO) - start;
        Ok(posix_fadvise(
            &self.file,
            start.try_into()?,
            length.try_into()?,
            PosixFadviseAdvice::POSIX_FADV_DONTNEED,
        )?)
    }
}

impl Prepare for StreamJob {
    const HAS_SERIES: bool = true;

    fn prepare(self, pattern: &mut Pattern, _: &Network) -> Result<Ready> {
        let records = (self.region.end - self.region.start).div_ceil(self.record);
        let order = visits(if self.random { Order::Shuffled } else { Order::Forward }, records, self.thread);
        let mut buffer = Buffer::new(usize::try_from(self.record)?);
        if self.reads < 1.0 {
            pattern.reserve(buffer.len());
        }
        let mut target = Target::open(&self).with_context(|| format!("cannot open {}", self.file.path))?;
        // On a mount that is not fresh, the first pass would come from the cache and the others would not.
        target.drop_from_cache(&self.region)?;
        let (mut meter, mut rewritten) = (Meter::new()?, vec![false; order.len()]);

        Ok(Box::new(move |pattern| {
            let StreamJob { file, region, .. } = &self;
            let range_of = |index: u64| {
                region.start + index * self.record..region.end.min(region.start + (index + 1) * self.record)
            };
            let newer = Content::whole(file.content.seed, file.content.newer_pass);
            let mut dice = fastrand::Rng::with_seed(self.thread);
            let (mut read, mut wrong) = (0, None);
            let timing = timed(|| {
                'passes: loop {
                    for &index in &order {
                        let Range { start, end } = range_of(index);
                        let (data, was_rewritten) = (
                            &mut buffer[..usize::try_from(end - start)?],
                            &mut rewritten[usize::try_from(index)?],
                        );
                        let elapsed = if dice.f64() < self.reads {
                            let elapsed = meter.operation(|| target.read(data, start).map(|()| end - start));
                            wrong = wrong.or(first_wrong_stamp(
                                if *was_rewritten { &newer } else { &file.content },
                                start,
                                data,
                            ));
                            read += end - start;
                            elapsed
                        } else {
                            *was_rewritten = true;
                            let data = pattern.record(&newer, start, data.len());
                            meter.operation(|| target.write(data, start).map(|()| end - start))
                        };
                        if elapsed.with_context(|| format!("I/O on {} failed at byte {start}", file.path))?
                            >= self.duration
                        {
                            break 'passes;
                        }
                    }
                    target.end_pass(region)?;
                }
                target.flush().with_context(|| format!("cannot sync {}", file.path))
            })?;
            let mut written: Vec<Range<u64>> = Vec::new();
            for range in (0..records)
                .zip(rewritten)
                .filter(|(_, rewritten)| *rewritten)
                .map(|(index, _)| range_of(index))
            {
                match written.last_mut().filter(|last| last.end == range.start) {
                    Some(last) => last.end = range.end,
                    None => written.push(range),
                }
            }
            let mut outcome = meter.finish(timing);
            // Buffered writes return before they reach the link, so their seconds would show the cache's speed.
            if self.reads < 1.0 && self.io != Io::Direct {
                outcome.series.clear();
            }
            let wrong_data = wrong.map(|offset| wrong_at(&file.path, offset));
            Ok(JobReport {
                distinct_read: read,
                distinct_written: outcome.bytes - read,
                written,
                wrong_data,
                ..outcome
            })
        }))
    }
}
