//! The exit codes. Errors and results become codes here and nowhere else.

use kmatrix_core::error::Error;
use kmatrix_core::outcome::{Outcome, RunStatus};
use std::process::ExitCode;

/// Where several hold, the highest is returned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Success,
    Regression,
    BadInput,
    /// A cell failed or a sample was invalid, and that is no finding.
    CellFailed,
    HostCannot,
    /// A bisection reached no conclusion, or under `--strict` a run did not.
    Undecided,
    Interrupted,
    /// That of a command run in a guest, or an answer for git.
    Verbatim(u8),
}

impl Exit {
    pub fn of(outcome: &Outcome, is_strict: bool) -> Self {
        match outcome.status {
            _ if outcome.is_host_unable => Self::HostCannot,
            _ if !outcome.failed_cells.is_empty() => Self::CellFailed,
            RunStatus::Regression => Self::Regression,
            RunStatus::Undecided if is_strict => Self::Undecided,
            _ => Self::Success,
        }
    }
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        match error {
            Error::Input(_) => Self::BadInput,
            Error::Host(_) | Error::NotFound(_) => Self::HostCannot,
            Error::Interrupted => Self::Interrupted,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Success => 0,
            Exit::Regression => 1,
            Exit::BadInput => 2,
            Exit::CellFailed => 3,
            Exit::HostCannot => 4,
            Exit::Undecided => 5,
            Exit::Interrupted => 130,
            Exit::Verbatim(status) => status,
        })
    }
}
