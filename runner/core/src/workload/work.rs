//! What the guests do for one sample, and what the result is held against.

use super::{ClientView, MountVariant};
use crate::metric::{Headline, Metrics};
use kmatrix_protocol::{DataFile, Job, JobReport};

/// A step, bound to the content that it is to find and to leave. The first six methods are used in this order.
pub trait Work: Send + Sync {
    /// What the user has the server do first, untimed.
    fn server_setup(&self) -> Option<Job> {
        None
    }

    /// The untimed work that must come before the sample, such as making the files that it reads.
    fn setup_jobs(&self, _view: ClientView) -> Vec<Job> {
        Vec::new()
    }

    /// The untimed work that only a client can do, such as a script. It has a mount that can be written.
    fn setup_scripts(&self, _view: ClientView) -> Vec<Job> {
        Vec::new()
    }

    /// The timed work. A client runs its jobs side by side.
    fn jobs(&self, view: ClientView) -> Vec<Job>;

    /// The files that were read, as they should be in the client's cache.
    fn files_read(&self, _view: ClientView) -> Vec<DataFile> {
        Vec::new()
    }

    /// The files that were written, as they should be on the server. `outcomes` are those of each client.
    fn files_written(&self, _view: ClientView, _outcomes: &[&[JobReport]]) -> Vec<DataFile> {
        Vec::new()
    }

    fn mount_variant(&self) -> MountVariant {
        MountVariant::default()
    }

    /// Whether the jobs run a program. Its output is kept, and it fills a warm client's caches by itself.
    fn runs_program(&self) -> bool {
        false
    }

    /// Whether the client's caches may rightly serve it, on a mount that is not fresh. The figure is then that of a
    /// warm client, and counts. Work that changes the export, or is meant to cross the link, never may.
    fn can_be_cached(&self) -> bool {
        false
    }

    fn traffic(&self) -> Traffic {
        Traffic::Nfs
    }

    /// The metric that stands for the sample, where that is not its throughput.
    fn headline(&self) -> Option<Headline> {
        None
    }

    /// Completes a program's outcome from what it printed, and returns the metrics found there.
    fn interpret(&self, _outcome: &mut JobReport) -> Result<Metrics, String> {
        Ok(Metrics::new())
    }
}

/// What must cross the wire for a sample to be valid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Traffic {
    /// The bytes that the outcomes name, over NFS.
    Nfs,
    /// Those bytes, but with no NFS.
    Raw,
    /// A program whose bytes are not known.
    Unknown,
}
