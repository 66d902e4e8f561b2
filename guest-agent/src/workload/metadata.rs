//! Operations on many small files.

use super::meter::Meter;
use super::pattern::Pattern;
use super::{Prepare, Ready, timed};
use crate::network::Network;
use anyhow::{Context, Result};
use kmatrix_protocol::{JobReport, MetadataJob, Operation, SmallFiles};
use nix::NixPath;
use nix::errno::Errno;
use std::fs::{self, File};
use std::io::Write;
use std::mem::MaybeUninit;
use std::path::Path;

impl Prepare for MetadataJob {
    fn prepare(self, pattern: &mut Pattern, _: &Network) -> Result<Ready> {
        if self.operation == Operation::Create {
            super::clear(&self.files.folder, false)?;
        }
        pattern.reserve(self.files.size.try_into()?);
        let mut meter = Meter::new()?;

        Ok(Box::new(move |pattern| {
            let MetadataJob { operation, files } = &self;
            let lists =
                matches!(operation, Operation::Readdir | Operation::ReaddirStat | Operation::StatBtime);
            let mut wrong_data = None;
            let timing = timed(|| {
                if lists {
                    wrong_data = list(files, *operation, &mut meter)?;
                    return Ok(());
                }
                (0..files.count).try_for_each(|number| {
                    let found = one(*operation, files, number, pattern, &mut meter)
                        .with_context(|| files.file(number).path)?;
                    wrong_data = wrong_data.take().or(found);
                    Ok(())
                })
            })?;
            let outcome = meter.finish(timing);
            let least_calls = if lists { 1 } else { files.count.into() };
            Ok(JobReport {
                distinct_written: outcome.bytes,
                least_calls,
                wrong_data,
                series: Vec::new(),
                ..outcome
            })
        }))
    }
}

/// By lstat(2). The standard library would ask for the birth time too, which a client may have to fetch.
pub(super) fn plain_size(path: &Path) -> Result<u64> {
    Ok(nix::sys::stat::lstat(path)?.st_size.try_into()?)
}

/// By statx(2), as stat(1) and Rust's and many other libraries do.
fn size_with_birth_time(path: &Path) -> Result<u64> {
    let (mut found, wanted) =
        (MaybeUninit::<libc::statx>::zeroed(), libc::STATX_BASIC_STATS | libc::STATX_BTIME);
    // SAFETY: the path is a C string, and there is room for the result.
    Errno::result(path.with_nix_path(|path| unsafe {
        libc::statx(libc::AT_FDCWD, path.as_ptr(), libc::AT_SYMLINK_NOFOLLOW, wanted, found.as_mut_ptr())
    })?)?;
    // SAFETY: it holds only numbers, and began as zeros.
    Ok(unsafe { found.assume_init() }.stx_size)
}

fn wrong_size(path: &str, found: u64, files: &SmallFiles) -> Option<String> {
    (found != files.size).then(|| format!("{path} has {found} bytes and should have {}", files.size))
}

fn one(
    operation: Operation,
    files: &SmallFiles,
    number: u32,
    pattern: &mut Pattern,
    meter: &mut Meter,
) -> Result<Option<String>> {
    let file = files.file(number);
    let mut size = files.size;
    match operation {
        Operation::Create | Operation::Fsync => {
            let data = pattern.record(&file.content, 0, file.size.try_into()?);
            meter.operation(|| {
                let mut open = File::options()
                    .write(true)
                    .create_new(operation == Operation::Create)
                    .open(&file.path)?;
                open.write_all(data)?;
                if operation == Operation::Fsync {
                    open.sync_all()?;
                }
                nix::unistd::close(open)?;
                Ok(file.size)
            })
        }
        Operation::Rename => {
            let from = SmallFiles { generation: files.generation - 1, ..files.clone() }.file(number).path;
            meter.operation(|| Ok(fs::rename(from, &file.path).map(|()| 0)?))
        }
        Operation::Unlink => meter.operation(|| Ok(fs::remove_file(&file.path).map(|()| 0)?)),
        Operation::Stat | Operation::Readdir | Operation::ReaddirStat | Operation::StatBtime => meter
            .operation(|| {
                size = plain_size(file.path.as_ref())?;
                Ok(0)
            }),
    }?;
    Ok(wrong_size(&file.path, size, files))
}

/// Each entry is one operation.
fn list(files: &SmallFiles, operation: Operation, meter: &mut Meter) -> Result<Option<String>> {
    let listing = fs::read_dir(&files.folder).with_context(|| files.folder.clone())?;
    // find and du read a whole folder before they look at any file in it, so the client cannot see that they will.
    let mut entries: Box<dyn Iterator<Item = std::io::Result<fs::DirEntry>>> = match operation {
        Operation::ReaddirStat => Box::new(Vec::from_iter(listing).into_iter()),
        _ => Box::new(listing),
    };
    let mut wrong = None;
    for _ in 0..files.count {
        meter.operation(|| {
            match entries.next().transpose()? {
                None => wrong = Some(format!("{} lists fewer than its {} files", files.folder, files.count)),
                Some(_) if operation == Operation::Readdir => {}
                Some(entry) => {
                    let size_of =
                        if operation == Operation::StatBtime { size_with_birth_time } else { plain_size };
                    wrong = wrong.take().or(wrong_size(&files.folder, size_of(&entry.path())?, files));
                }
            }
            Ok(0)
        })?;
    }
    Ok(wrong.or_else(|| {
        entries.next().map(|_| format!("{} lists more than its {} files", files.folder, files.count))
    }))
}
