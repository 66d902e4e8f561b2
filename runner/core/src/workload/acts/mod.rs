//! What each client does for one sample, given what the export holds by then.

mod files;
mod metadata;
mod programs;

use super::schedule::Case;
use super::topology::Mount;
use crate::record::{Headline, Metrics};
use kmatrix_protocol::{Content, DataFile, EXPORT, Job, Outcome, ProgramJob, TcpJob};

/// One client's view of the export, or the server's view of that client's files.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub mounts: &'a [Mount],
    pub client: u32,
    pub clients: u32,
    /// The server's own path to the files.
    pub local: Option<&'a str>,
    pub counts_instructions: bool,
}

impl Site<'_> {
    fn count(&self) -> u32 {
        self.mounts.len().try_into().unwrap_or(u32::MAX)
    }

    /// Threads take the mounts in turn.
    fn folder(&self, thread: u32) -> &str {
        self.local.unwrap_or(&self.mounts[thread as usize % self.mounts.len()].folder)
    }

    /// Each mount's folder, and its number among the mounts of all clients.
    fn seats(&self) -> impl Iterator<Item = (&str, u32)> {
        (0..self.count()).map(|mount| (self.folder(mount), self.client * self.count() + mount))
    }
}

/// What a sample's numbers are held against.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Traffic {
    /// Known bytes over NFS.
    Nfs,
    /// Known bytes, but no NFS.
    Raw,
    /// A program whose bytes are not known.
    Unknown,
}

/// Follows one workload's files through a trial.
#[derive(Default)]
pub struct Ledger {
    seed: u64,
    passes: u64,
    /// What the files hold, if they are there: a size or a count, their content, and how often they were renamed.
    files: Option<(u64, Content, u32)>,
}

/// A case, bound to the content that it is to find and to leave.
pub struct Act<'a> {
    case: Case<'a>,
    /// Its workload's place among the cell's, which names the folder of its files in the guest.
    workload: usize,
    /// Whether the files must first be made, untimed.
    unmade: bool,
    before: Content,
    after: Content,
    generation: u32,
}

impl Ledger {
    pub fn new(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    /// The export has been emptied.
    pub fn forget(&mut self) {
        self.files = None;
    }

    fn new_content(&mut self) -> Content {
        self.passes += 1;
        Content::whole(self.seed, self.passes)
    }

    pub fn act<'a>(&mut self, case: Case<'a>, workload: usize) -> Act<'a> {
        let extent = match case {
            Case::Metadata { files, .. } => files.into(),
            _ => case.size_and_record().0.map_or(0, |size| size.0),
        };
        let found = self
            .files
            .take()
            .filter(|(found, content, _)| *found == extent && files::can_use(&case, content));
        let unmade = found.is_none();
        let (before, generation) = found.map_or_else(
            || (files::framed_for(&case, self.new_content()), 0),
            |(_, content, generation)| (content, generation),
        );
        let fresh = files::framed_for(&case, self.new_content());
        let mut act = Act { case, workload, unmade, after: before.clone(), before, generation };
        let lasts = match case {
            Case::File { .. } | Case::Stream { .. } => files::advance(&mut act, fresh),
            Case::Metadata { operation, .. } => metadata::advance(&mut act, operation, fresh),
            Case::Tcp { .. } | Case::Fio(_) | Case::Command(_) => false,
        };
        self.files = lasts.then(|| (extent, act.after.clone(), act.generation));
        act
    }
}

impl Act<'_> {
    /// The untimed work that must come first.
    pub fn groundwork(&self, site: Site) -> Vec<Job> {
        match self.case {
            Case::Fio(fio) => vec![programs::fio(self, fio, site, true)],
            Case::Command(command) => command
                .setup
                .iter()
                .map(|script| programs::script(self, script, &command.env, site))
                .collect(),
            Case::File { .. } | Case::Stream { .. } if self.unmade => files::groundwork(self, site),
            Case::Metadata { .. } if self.unmade => metadata::groundwork(self, site),
            _ => Vec::new(),
        }
    }

    /// What the user has the server do before that.
    pub fn server_setup(&self) -> Option<Job> {
        let Case::Command(command) = self.case else { return None };
        let (script, environment) = (command.server_setup.clone()?, command.env.clone());
        Some(Job::Program(ProgramJob { script, folder: EXPORT.into(), environment }))
    }

    /// Whether the server can do the groundwork for itself, which spares the link.
    pub fn is_ours(&self) -> bool {
        !matches!(self.case, Case::Fio(_) | Case::Command(_))
    }

    pub fn jobs(&self, site: Site) -> Vec<Job> {
        match self.case {
            Case::File { .. } | Case::Stream { .. } => files::jobs(self, site),
            Case::Metadata { operation, .. } => metadata::jobs(self, operation, site),
            Case::Tcp { sends, duration, settings } => {
                let job = |mount: &Mount| {
                    Job::Tcp(TcpJob {
                        server: mount.server,
                        namespace: mount.setup.namespace,
                        sends,
                        duration,
                    })
                };
                (0..settings.streams).flat_map(|_| site.mounts.iter().map(job)).collect()
            }
            Case::Fio(fio) => vec![programs::fio(self, fio, site, false)],
            Case::Command(command) => vec![programs::script(self, &command.run, &command.env, site)],
        }
    }

    /// The files that were read, as they should be in the client's cache.
    pub fn files_read(&self, site: Site) -> Vec<DataFile> {
        files::read(self, site)
    }

    /// The files that were written, as they should be on the server. `outcomes` are those of each client.
    pub fn files_written(&self, site: Site, outcomes: &[&[Outcome]]) -> Vec<DataFile> {
        match self.case {
            Case::Metadata { operation, .. } => metadata::written(self, operation, site),
            _ => files::written(self, site, outcomes),
        }
    }

    /// Whether, on a mount that is not fresh, the client's caches may rightly serve it.
    pub fn can_be_cached(&self) -> bool {
        match self.case {
            Case::File { test, direct, .. } => {
                !direct || test.access().calls != kmatrix_protocol::Calls::System
            }
            Case::Stream { settings, .. } => settings.io != kmatrix_protocol::Io::Direct,
            Case::Tcp { .. } => false,
            Case::Metadata { .. } | Case::Fio(_) | Case::Command(_) => true,
        }
    }

    pub fn traffic(&self) -> Traffic {
        match self.case {
            Case::Tcp { .. } => Traffic::Raw,
            Case::Command(command) if command.reads.is_none() && command.writes.is_none() => Traffic::Unknown,
            _ => Traffic::Nfs,
        }
    }

    /// The metric that stands for the sample, where that is not its throughput.
    pub fn headline(&self) -> Option<Headline> {
        let headline = |metric: &str, unit: &str, lower_is_better: bool| {
            Some(Headline { metric: metric.into(), unit: unit.into(), lower_is_better })
        };
        match self.case {
            Case::Metadata { .. } => headline("rate", "op/s", false),
            Case::Command(command) => match &command.metric {
                Some(metric) => headline("result", &metric.unit, metric.lower_is_better),
                None => headline("elapsed", "s", true),
            },
            _ => None,
        }
    }

    /// Completes a program's outcome from what it printed, and returns the metrics found there.
    pub fn interpret(&self, outcome: &mut Outcome) -> Result<Metrics, String> {
        match self.case {
            Case::Fio(_) => super::fio::interpret(outcome),
            Case::Command(command) => programs::interpret(command, outcome),
            _ => Ok(Metrics::new()),
        }
    }
}
