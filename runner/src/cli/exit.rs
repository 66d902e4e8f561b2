//! The exit codes. Errors and results become codes here and nowhere else.

use crate::report::Verdicts;
use kmatrix_core::analysis::Summary;
use kmatrix_core::error::Error;
use kmatrix_core::record::FailureKind;
use std::process::ExitCode;

/// Where several hold, the highest is returned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Success,
    Regression,
    BadInput,
    /// A cell failed, or a sample was invalid.
    CellFailed,
    HostCannot,
    /// A bisection reached no conclusion, or under `--strict` a run did not.
    Undecided,
    Interrupted,
    /// That of a command run in a guest, or an answer for git.
    Verbatim(u8),
}

impl Exit {
    pub fn of(summary: &Summary, verdicts: &Verdicts, is_strict: bool) -> Self {
        let mut failures = summary.cells.iter().filter_map(|cell| cell.failure.as_ref());
        let unstartable = failures.any(|(failure, _)| failure.kind == FailureKind::NoMachine);
        let holding = [
            (unstartable, Self::HostCannot),
            (summary.has_faults(), Self::CellFailed),
            (verdicts.has_regression(), Self::Regression),
        ];
        let otherwise = if is_strict && !verdicts.is_decided() { Self::Undecided } else { Self::Success };
        holding.into_iter().filter_map(|(holds, exit)| holds.then_some(exit)).max().unwrap_or(otherwise)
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
