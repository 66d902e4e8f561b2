//! The large files that the file suites and `stream` work on.

use crate::units::Bytes;
use kmatrix_protocol::{Access, Action, Calls, Content, DataFile, FileJob, Job, Order};

/// The two lengths around a framed record.
const FRAME_BYTES: u64 = 8;

/// `size` counts the data alone. Each number gets content of its own, so that mixed-up files show.
pub fn numbered(folder: &str, number: u32, size: Bytes, content: &Content) -> DataFile {
    let frames = content.framed.map_or(0, |record| size.0 / u64::from(record) * FRAME_BYTES);
    let content = Content { seed: content.seed.wrapping_add(number.into()), ..content.clone() };
    DataFile { path: format!("{folder}/data.{number}"), size: size.0 + frames, content }
}

pub fn job_to_make(file: DataFile) -> Job {
    let (calls, record) = match file.content.framed {
        Some(record) => (Calls::Framed, record.into()),
        // The largest power of two, up to 1M, that divides the file.
        None => (Calls::System, 1 << file.size.trailing_zeros().min(20)),
    };
    Job::Files(FileJob {
        access: Access { action: Action::Create, order: Order::Forward, calls },
        before: Content::default(),
        file,
        record,
        direct: false,
        checks_as_it_goes: false,
    })
}
