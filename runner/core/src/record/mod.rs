//! The stored format: what run folders, bisections and histories hold. `docs/stored-files.md` describes it.
//!
//! These types are the format. Nothing that the runner or the agent works with is stored as it is, so that
//! it can be changed freely; the one exception is the plan, whose settings are declared beside their keys.
//! Released fields keep their names and meanings, and new ones have defaults. The fixtures in `tests/`
//! hold both still.

pub mod bisection;
mod capture;
pub mod check;
pub mod exploring;
mod failure;
mod host;
mod profile;
mod run;
mod secrets;
mod suite;
mod trial;
mod upgrade;
pub mod watch;
mod wording;

pub use crate::workload::CaptureKind;
pub use capture::{CallTimes, Capture, Times};
pub use failure::{CrashKind, CrashReport, Failure, FailureKind, KernelWarning};
pub use host::{Accel, Host, Placement, Tuning};
pub use profile::{Profile, TestProfile};
pub use run::{BuildRules, Header, Invocation, KernelIdentity, KernelRecord, Limits, Shard};
pub use secrets::{Mask, Secrets};
pub use suite::{CaseOutcome, CaseResult, EarlyEnd, EndPlace, SuiteRun, WHOLE_SUITE};
pub use trial::{CardRecord, HeadlineRecord, MountRecord, Point, ReadBack, ReadBacks, Sample, Status, Trial};

/// Raised only when an older kmatrix would misread a folder.
pub const FORMAT: u32 = 1;
