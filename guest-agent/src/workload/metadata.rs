//! Operations on many small files.

use super::meter::Meter;
use super::pattern::Pattern;
use super::{Prepare, Ready, timed};
use crate::network::Network;
use anyhow::{Context, Result};
use kmatrix_protocol::{MetadataJob, Operation, Outcome, SmallFiles};
use std::fs::{self, File};
use std::io::Write;

impl Prepare for MetadataJob {
    fn prepare(self, pattern: &mut Pattern, _: &Network) -> Result<Ready> {
        if self.operation == Operation::Create {
            super::clear(&self.files.folder, false)?;
        }
        pattern.reserve(self.files.size.try_into()?);
        let mut meter = Meter::new()?;

        Ok(Box::new(move |pattern| {
            let MetadataJob { operation, files } = &self;
            let lists = matches!(operation, Operation::Readdir | Operation::ReaddirStat);
            let mut wrong_data = None;
            let timing = timed(|| {
                if lists {
                    wrong_data = list(files, *operation == Operation::ReaddirStat, &mut meter)?;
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
            Ok(Outcome {
                distinct_written: outcome.bytes,
                least_calls,
                wrong_data,
                series: Vec::new(),
                ..outcome
            })
        }))
    }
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
        Operation::Stat | Operation::Readdir | Operation::ReaddirStat => meter.operation(|| {
            size = fs::metadata(&file.path)?.len();
            Ok(0)
        }),
    }?;
    Ok(wrong_size(&file.path, size, files))
}

/// Each entry is one operation.
fn list(files: &SmallFiles, with_stat: bool, meter: &mut Meter) -> Result<Option<String>> {
    let mut entries = fs::read_dir(&files.folder).with_context(|| files.folder.clone())?;
    let mut wrong = None;
    for _ in 0..files.count {
        meter.operation(|| {
            match entries.next().transpose()? {
                None => wrong = Some(format!("{} lists fewer than its {} files", files.folder, files.count)),
                Some(entry) if with_stat => {
                    wrong = wrong.take().or(wrong_size(&files.folder, entry.metadata()?.len(), files))
                }
                Some(_) => {}
            }
            Ok(0)
        })?;
    }
    Ok(wrong.or_else(|| {
        entries.next().map(|_| format!("{} lists more than its {} files", files.folder, files.count))
    }))
}
