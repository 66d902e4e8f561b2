//! One pass over a file, with fsync and close inside the timing: the tests of iozone and bonnie, and Fortran's records.

use super::buffer::Buffer;
use super::pattern::{Pattern, first_wrong_stamp, wrong_at};
use super::stdio::StdioFile;
use super::{Prepare, Ready, timed};
use crate::counters::step;
use crate::network::Network;
use anyhow::{Context, Result};
use kmatrix_protocol::{Action, Calls, FileJob, JobReport, Order};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};

const STRIDE: u64 = 17;
const MARKER: u64 = 4;

/// The records that a pass visits, in order. Compared cells get the same order, and so do the same work.
pub fn visits(order: Order, records: u64, seed: u64) -> Vec<u64> {
    match order {
        Order::Forward => (0..records).collect(),
        Order::Backward => (0..records).rev().collect(),
        Order::Shuffled => {
            let mut order: Vec<u64> = (0..records).collect();
            fastrand::Rng::with_seed(seed).shuffle(&mut order);
            order
        }
        Order::Stride if records > STRIDE => (0..STRIDE)
            .flat_map(|start| {
                (0..).map(move |lap| start + lap * STRIDE).take_while(|record| *record < records)
            })
            .collect(),
        Order::Stride | Order::First => (0..records).map(|_| 0).collect(),
    }
}

enum Handle {
    System(File),
    Stdio(StdioFile),
    Characters(StdioFile),
    Framed(File),
}

impl Handle {
    fn open(job: &FileJob, record: usize) -> io::Result<Self> {
        let (action, path) = (job.access.action, &job.file.path);
        if action == Action::Create {
            fs::remove_file(path)
                .or_else(|e| if e.kind() == ErrorKind::NotFound { Ok(()) } else { Err(e) })?;
        }
        let file = File::options()
            .read(true)
            .write(action != Action::Read)
            .create(action == Action::Create)
            .custom_flags(if job.direct && job.access.calls == Calls::System { libc::O_DIRECT } else { 0 })
            .open(path)?;
        let stream =
            |file: File| StdioFile::new(file, if action == Action::Read { c"r" } else { c"r+" }, record);
        match job.access.calls {
            Calls::System => Ok(Self::System(file)),
            Calls::Stdio => stream(file).map(Self::Stdio),
            Calls::Characters => stream(file).map(Self::Characters),
            Calls::Framed => Ok(Self::Framed(file)),
        }
    }

    fn write(&mut self, data: &[u8], offset: u64) -> io::Result<()> {
        match self {
            Self::System(file) => file.write_all_at(data, offset),
            Self::Stdio(stream) => stream.write(data),
            Self::Characters(stream) => data.iter().try_for_each(|byte| stream.put(*byte)),
            Self::Framed(file) => {
                let marker = u32::try_from(data.len()).map_err(io::Error::other)?.to_le_bytes();
                file.write_all_at(&marker, offset - MARKER)?;
                file.write_all_at(data, offset)?;
                file.write_all_at(&marker, offset + data.len() as u64)
            }
        }
    }

    /// The markers of a framed record are read as Fortran would, and left to the full check.
    fn read(&mut self, data: &mut [u8], offset: u64) -> io::Result<()> {
        match self {
            Self::System(file) => file.read_exact_at(data, offset),
            Self::Stdio(stream) => stream.read(data),
            Self::Characters(stream) => {
                data.iter_mut().try_for_each(|byte| stream.get().map(|read| *byte = read))
            }
            Self::Framed(file) => {
                file.read_exact_at(&mut [0; 4], offset - MARKER)?;
                file.read_exact_at(data, offset)?;
                file.read_exact_at(&mut [0; 4], offset + data.len() as u64)
            }
        }
    }

    fn sync_and_close(self) -> io::Result<()> {
        match self {
            Self::System(file) | Self::Framed(file) => {
                file.sync_all().and_then(|()| Ok(nix::unistd::close(file)?))
            }
            Self::Stdio(mut stream) | Self::Characters(mut stream) => stream.sync(),
        }
    }
}

impl Prepare for FileJob {
    fn prepare(self, pattern: &mut Pattern, _: &Network) -> Result<Ready> {
        let (record, action) = (usize::try_from(self.record)?, self.access.action);
        let (reads, writes) = (matches!(action, Action::Read | Action::Modify), action != Action::Read);
        let margin = if self.access.calls == Calls::Framed { MARKER } else { 0 };
        let pitch = self.record + 2 * margin;
        let visits = visits(self.access.order, self.file.size / pitch, self.file.size);
        let is_direct = self.direct && self.access.calls == Calls::System;
        let distinct =
            if !is_direct && visits.iter().all(|record| *record == 0) { pitch } else { self.file.size };
        let mut buffer = Buffer::new(record);
        pattern.reserve(record);
        let mut handle =
            Handle::open(&self, record).with_context(|| format!("cannot open {}", self.file.path))?;

        Ok(Box::new(move |pattern| {
            let file = &self.file;
            let found = if action == Action::Modify { &self.before } else { &file.content };
            let mut wrong = None;
            let timing = timed(|| {
                for offset in visits.iter().map(|index| index * pitch + margin) {
                    let failed = || format!("I/O on {} failed at byte {offset}", file.path);
                    if reads {
                        handle.read(&mut buffer, offset).with_context(failed)?;
                        if self.checks_as_it_goes {
                            wrong = wrong.or(first_wrong_stamp(found, offset, &buffer));
                        }
                    }
                    if writes {
                        handle
                            .write(pattern.record(&file.content, offset, record), offset)
                            .with_context(failed)?;
                    }
                    step();
                }
                handle.sync_and_close().with_context(|| format!("cannot sync and close {}", file.path))
            })?;
            Ok(JobReport {
                bytes: file.size,
                distinct_read: if reads { distinct } else { 0 },
                distinct_written: if writes { distinct } else { 0 },
                wrong_data: wrong.map(|offset| wrong_at(&file.path, offset)),
                ..timing
            })
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use kmatrix_protocol::{Access, Content, DataFile};

    #[test]
    fn stride_wraps_to_the_next_start_and_small_files_stay_on_record_zero() {
        assert_eq!(visits(Order::Stride, 36, 0)[..8], [0, 17, 34, 1, 18, 35, 2, 19]);
        assert_eq!(visits(Order::Stride, 17, 0), [0; 17]);
    }

    #[test]
    fn other_orders_visit_each_record_once() {
        for order in [Order::Backward, Order::Shuffled, Order::Stride] {
            let mut visited = visits(order, 128, 1);
            assert!(!visited.is_sorted());
            visited.sort_unstable();
            assert_eq!(visited, visits(Order::Forward, 128, 1), "{order:?}");
        }
    }

    fn run(file: &DataFile, action: Action, calls: Calls) -> Option<String> {
        let access = Access { action, order: Order::Forward, calls };
        let job = FileJob {
            access,
            file: file.clone(),
            before: Content::whole(1, 1),
            record: 8192,
            direct: false,
            checks_as_it_goes: true,
        };
        let mut pattern = Pattern::default();
        job.prepare(&mut pattern, &Network::default()).unwrap()(&mut pattern).unwrap().wrong_data
    }

    #[test]
    fn reading_after_a_lost_rewrite_reports_wrong_data() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("f").to_str().unwrap().to_owned();
        let [first, second] =
            [1, 2].map(|pass| DataFile { path: path.clone(), size: 65536, content: Content::whole(1, pass) });
        run(&first, Action::Create, Calls::Characters);
        assert_eq!(run(&first, Action::Read, Calls::Stdio), None);
        assert!(run(&second, Action::Read, Calls::System).is_some());
        assert_eq!(run(&second, Action::Modify, Calls::System), None);
        assert_eq!(run(&second, Action::Read, Calls::Characters), None);
    }

    #[test]
    fn framed_record_has_its_length_on_either_side() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("f").to_str().unwrap().to_owned();
        let file = DataFile {
            path,
            size: 3 * 8200,
            content: Content { framed: Some(8192), ..Content::whole(1, 1) },
        };
        run(&file, Action::Create, Calls::Framed);
        let mut bytes = fs::read(&file.path).unwrap();
        assert_eq!([&bytes[..4], &bytes[8196..8200], &bytes[8200..8204]], [8192u32.to_le_bytes(); 3]);
        assert_eq!(
            (run(&file, Action::Read, Calls::Framed), Pattern::default().verify(&file).unwrap()),
            (None, None)
        );
        bytes[8201] = 0;
        fs::write(&file.path, bytes).unwrap();
        assert!(Pattern::default().verify(&file).unwrap().unwrap().contains("byte 8201 "));
    }
}
