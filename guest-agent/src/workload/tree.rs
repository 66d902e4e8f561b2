//! One pass over a tree like a program's source, with the calls of `tar x`, `find -ls`, `grep -r` and `rm -r`.

use super::metadata::plain_size;
use super::meter::Meter;
use super::pattern::{Pattern, first_wrong_stamp, wrong_at};
use super::{Prepare, Ready, timed};
use crate::network::Network;
use anyhow::{Context, Result};
use kmatrix_protocol::{DataFile, JobReport, SourceTree, TreeJob, TreePass};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

/// No file is larger.
const LARGEST: usize = 128 << 10;

impl Prepare for TreeJob {
    fn prepare(self, pattern: &mut Pattern, _: &Network) -> Result<Ready> {
        if self.pass == TreePass::Unpack {
            super::clear(&self.tree.root, true)?;
        }
        pattern.reserve(LARGEST);
        let (meter, buffer) = (Meter::new()?, vec![1; LARGEST]);

        Ok(Box::new(move |pattern| {
            let mut pass = Pass { job: &self, meter, buffer, files_seen: 0, wrong_data: None };
            let timing = timed(|| match self.pass {
                TreePass::Unpack => pass.unpack(pattern),
                _ => pass.visit(self.tree.root.as_ref()),
            })?;
            let SourceTree { root, files, .. } = &self.tree;
            let miscount = (pass.files_seen != *files)
                .then(|| format!("{root} lists {} of its {files} files", pass.files_seen));
            let outcome = pass.meter.finish(timing);
            Ok(JobReport {
                distinct_read: if self.pass == TreePass::Read { outcome.bytes } else { 0 },
                distinct_written: if self.pass == TreePass::Unpack { outcome.bytes } else { 0 },
                least_calls: if self.pass == TreePass::Walk { self.tree.folders() } else { *files }.into(),
                wrong_data: pass.wrong_data.or(miscount),
                series: Vec::new(),
                ..outcome
            })
        }))
    }
}

/// Each file is one operation. The work on folders is timed too, and is no operation.
struct Pass<'a> {
    job: &'a TreeJob,
    meter: Meter,
    buffer: Vec<u8>,
    files_seen: u32,
    wrong_data: Option<String>,
}

impl Pass<'_> {
    fn unpack(&mut self, pattern: &mut Pattern) -> Result<()> {
        let tree = &self.job.tree;
        for number in 0..tree.files {
            if number.is_multiple_of(SourceTree::FILES_IN_A_FOLDER) {
                fs::create_dir(tree.folder(number / SourceTree::FILES_IN_A_FOLDER))?;
            }
            let DataFile { path, size, content } = tree.file(number);
            let data = pattern.record(&content, 0, size.try_into()?);
            let write = || {
                let mut file = File::create_new(&path)?;
                file.write_all(data)?;
                file.set_modified(UNIX_EPOCH + Duration::from_secs(1 << 30))?;
                nix::unistd::close(file)?;
                Ok(size)
            };
            self.meter.operation(write).with_context(|| path.clone())?;
            self.files_seen += 1;
        }
        Ok(())
    }

    /// A folder is listed whole before anything in it is touched.
    fn visit(&mut self, folder: &Path) -> Result<()> {
        for entry in fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()? {
            let (name, path) = (entry.file_name(), entry.path());
            match name.to_string_lossy().strip_prefix("file-").and_then(|number| number.parse().ok()) {
                Some(number) => self.use_file(number).with_context(|| path.display().to_string())?,
                None => self.visit(&path)?,
            }
        }
        match self.job.pass {
            TreePass::Remove => Ok(fs::remove_dir(folder)?),
            TreePass::Walk => plain_size(folder).map(drop),
            TreePass::Unpack | TreePass::Read => Ok(()),
        }
    }

    fn use_file(&mut self, number: u32) -> Result<()> {
        let DataFile { path, size, content } = self.job.tree.file(number);
        let (mut found, mut wrong_byte) = (size, None);
        self.meter.operation(|| match self.job.pass {
            TreePass::Read => {
                self.buffer.clear();
                // Through `take`, which unlike the file does not ask for its size and birth time first.
                found = File::open(&path)?.take(u64::MAX).read_to_end(&mut self.buffer)? as u64;
                wrong_byte = first_wrong_stamp(&content, 0, &self.buffer);
                Ok(found)
            }
            TreePass::Remove => Ok(fs::remove_file(&path).map(|()| 0)?),
            TreePass::Walk | TreePass::Unpack => {
                found = plain_size(path.as_ref())?;
                Ok(0)
            }
        })?;
        self.files_seen += 1;
        let wrong_size = (found != size).then(|| format!("{path} has {found} bytes and should have {size}"));
        self.wrong_data = self.wrong_data.take().or(wrong_size).or(wrong_byte.map(|at| wrong_at(&path, at)));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use kmatrix_protocol::Content;

    #[test]
    fn each_pass_finds_what_was_unpacked_and_a_changed_or_missing_file_is_wrong_data() {
        let folder = tempfile::tempdir().unwrap();
        let root = format!("{}/tree", folder.path().display());
        let tree = SourceTree { root, files: 100, content: Content::whole(1, 1) };
        let run = |pass| {
            let (job, mut pattern) = (TreeJob { pass, tree: tree.clone() }, Pattern::default());
            job.prepare(&mut pattern, &Network::default()).unwrap()(&mut pattern).unwrap()
        };
        let bytes: u64 = (0..100).map(SourceTree::size_of).sum();
        for (pass, moved) in [(TreePass::Unpack, bytes), (TreePass::Walk, 0), (TreePass::Read, bytes)] {
            let outcome = run(pass);
            assert_eq!((outcome.operations, outcome.bytes, outcome.wrong_data), (100, moved, None));
        }
        let last = tree.file(99);
        assert!(last.path.ends_with("/tree/folder-1/folder-7/file-99"));
        fs::write(&last.path, vec![0; last.size.try_into().unwrap()]).unwrap();
        assert!(run(TreePass::Read).wrong_data.unwrap().contains("file-99 differs at byte 0"));
        fs::remove_file(&last.path).unwrap();
        assert!(run(TreePass::Remove).wrong_data.unwrap().ends_with("lists 99 of its 100 files"));
        assert!(!fs::exists(&tree.root).unwrap());
    }
}
