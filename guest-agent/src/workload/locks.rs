//! Counts under a lock, and takes files over from another client.

use super::meter::Meter;
use super::pattern::{Pattern, first_wrong_stamp, wrong_at};
use super::{Prepare, Ready, timed};
use crate::counters::step;
use crate::network::Network;
use anyhow::{Context, Result};
use kmatrix_protocol::{DataFile, JobReport, LocksJob, SmallFiles};
use nix::fcntl::{FcntlArg, fcntl};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;

impl Prepare for LocksJob {
    fn prepare(self, pattern: &mut Pattern, _: &Network) -> Result<Ready> {
        match self {
            Self::Count { counter, times } => count(counter, times, pattern),
            Self::HandOver { own, theirs } => hand_over(&own, theirs, pattern),
        }
    }
}

/// The lock belongs to the open file, so that it keeps out the agent's other threads too.
fn set_lock(file: &File, kind: libc::c_int) -> Result<()> {
    let whole = libc::flock { l_type: kind.try_into()?, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    fcntl(file, FcntlArg::F_OFD_SETLKW(&whole)).context("cannot lock")?;
    Ok(())
}

/// Reads the count and its last byte, and writes the next. Returns the place of a byte that is wrong.
fn count_one_up(file: &File, counter: &DataFile, pattern: &mut Pattern) -> Result<Option<u64>> {
    let count = u64::try_from(nix::sys::stat::fstat(file)?.st_size)?;
    let mut wrong = None;
    if let Some(last) = count.checked_sub(1) {
        let mut found = [0];
        file.read_exact_at(&mut found, last)?;
        wrong = (found != pattern.record(&counter.content, last, 1)).then_some(last);
    }
    file.write_all_at(pattern.record(&counter.content, count, 1), count)?;
    Ok(wrong)
}

fn count(counter: DataFile, times: u32, pattern: &mut Pattern) -> Result<Ready> {
    let file = File::options().read(true).write(true).create(true).truncate(false).open(&counter.path);
    let (file, mut meter) = (file.with_context(|| format!("cannot open {}", counter.path))?, Meter::new()?);
    pattern.reserve(1);

    Ok(Box::new(move |pattern| {
        let mut wrong = None;
        let timing = timed(|| {
            for _ in 0..times {
                meter.operation(|| {
                    set_lock(&file, libc::F_WRLCK)?;
                    wrong = wrong.or(count_one_up(&file, &counter, pattern)?);
                    set_lock(&file, libc::F_UNLCK).map(|()| 0)
                })?;
            }
            file.sync_all()?;
            Ok(nix::unistd::close(file)?)
        })?;
        Ok(JobReport {
            locks: times.into(),
            distinct_written: times.into(),
            wrong_data: wrong.map(|offset| wrong_at(&counter.path, offset)),
            series: Vec::new(),
            ..meter.finish(timing)
        })
    }))
}

fn hand_over(own: &SmallFiles, theirs: SmallFiles, pattern: &mut Pattern) -> Result<Ready> {
    let length = usize::try_from(own.size)?;
    super::clear(&own.folder, false)?;
    for DataFile { path, content, .. } in (0..own.count).map(|number| own.file(number)) {
        let mut file = File::create_new(&path).with_context(|| format!("cannot make {path}"))?;
        file.write_all(pattern.record(&content, 0, length))?;
        file.sync_all()?;
        drop(file);
        // A server that delegates only for reading does so now.
        File::open(&path)?;
        step();
    }
    let (mut meter, mut buffer) = (Meter::new()?, vec![1; length]);

    Ok(Box::new(move |pattern| {
        let mut wrong_data = None;
        let timing = timed(|| {
            for DataFile { path, content, size } in (0..theirs.count).map(|number| theirs.file(number)) {
                let take_over = || {
                    let file = File::options().read(true).write(true).open(&path)?;
                    file.read_exact_at(&mut buffer, 0)?;
                    file.write_all_at(pattern.record(&content, size, 1), size)?;
                    file.sync_all()?;
                    Ok(nix::unistd::close(file).map(|()| 0)?)
                };
                meter.operation(take_over).with_context(|| path.clone())?;
                wrong_data = wrong_data
                    .take()
                    .or(first_wrong_stamp(&content, 0, &buffer).map(|at| wrong_at(&path, at)));
            }
            Ok(())
        })?;
        let files = u64::from(theirs.count);
        Ok(JobReport {
            distinct_read: files * theirs.size,
            distinct_written: files,
            least_calls: files,
            wrong_data,
            series: Vec::new(),
            ..meter.finish(timing)
        })
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use kmatrix_protocol::Content;

    #[test]
    fn threads_that_contend_reach_the_sum_of_their_counts() {
        let folder = tempfile::tempdir().unwrap();
        let path = format!("{}/counter", folder.path().display());
        let counter = DataFile { path, size: 9000, content: Content::whole(1, 1) };
        let run = || {
            let mut pattern = Pattern::default();
            let outcome = count(counter.clone(), 3000, &mut pattern).unwrap()(&mut pattern).unwrap();
            assert_eq!((outcome.locks, outcome.wrong_data), (3000, None));
        };
        std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(run))));
        assert_eq!(Pattern::default().verify(&counter).unwrap(), None);
    }
}
