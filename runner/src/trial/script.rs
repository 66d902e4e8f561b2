//! What each mount does for one sample, given what the export holds by then.

use super::schedule::Case;
use crate::units::Bytes;
use kmatrix_protocol::{Content, DataFile, IozoneJob, IozoneTest, Job};

/// One mount of one client, or the server's own view of the same files.
#[derive(Clone, Copy)]
pub struct Seat<'a> {
    pub folder: &'a str,
    /// Among all the mounts of all the clients.
    pub number: u64,
}

/// The data file that each seat has.
#[derive(Debug, Clone, Copy)]
pub struct Data {
    size: Bytes,
    content: Content,
}

impl Data {
    pub fn file(&self, seat: Seat) -> DataFile {
        let content = Content { seed: self.content.seed.wrapping_add(seat.number), ..self.content };
        DataFile { path: format!("{}/data.{}", seat.folder, seat.number), size: self.size.0, content }
    }
}

/// A case, bound to the content that it is to write or find.
#[derive(Debug, Clone, Copy)]
pub struct Script {
    case: Case,
    pub data: Data,
}

impl Script {
    pub fn jobs(&self, seat: Seat) -> Vec<Job> {
        match self.case {
            Case::Iozone { test, record, direct, .. } => {
                vec![Job::Iozone(IozoneJob { test, file: self.data.file(seat), record: record.0, direct })]
            }
        }
    }

    pub fn writes(&self) -> bool {
        match self.case {
            Case::Iozone { test, .. } => test.writes(),
        }
    }

    /// Whether its reads may rightly be served by the client's page cache.
    pub fn reads_through_cache(&self) -> bool {
        match self.case {
            Case::Iozone { test, direct, .. } => !test.writes() && (!direct || test.uses_stdio()),
        }
    }
}

/// Follows the export's files through a trial.
pub struct Ledger {
    seed: u64,
    passes: u64,
    data: Option<Data>,
}

impl Ledger {
    pub fn new(seed: u64) -> Self {
        Self { seed, passes: 0, data: None }
    }

    /// The untimed write that must come first, if the case needs a file that no earlier one made.
    pub fn groundwork(&mut self, case: Case) -> Option<Script> {
        let Case::Iozone { test, size, record, .. } = case;
        // A shorter head over a longer one would leave three passes in the file.
        let fits = |data: Data| {
            data.size == size && (data.content.head_len == 0 || data.content.head_len == record.0)
        };
        if test == IozoneTest::Write || self.data.is_some_and(fits) {
            return None;
        }
        let record = Bytes(1 << size.0.trailing_zeros().min(20)).max(record);
        Some(self.script(Case::Iozone { test: IozoneTest::Write, size, record, direct: false }))
    }

    pub fn script(&mut self, case: Case) -> Script {
        let Case::Iozone { test, size, record, .. } = case;
        self.passes += 1;
        let content = match self.data {
            Some(data) if !test.writes() => data.content,
            Some(data) if test == IozoneTest::RecordRewrite => {
                Content { head_len: record.0, head_pass: self.passes, ..data.content }
            }
            _ => Content::whole(self.seed, self.passes),
        };
        Script { case, data: *self.data.insert(Data { size, content }) }
    }
}
