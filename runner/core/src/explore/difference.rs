//! What is seen of one run of a program, and in what two such runs differ.

use crate::listing::Listing;
use crate::metric::Metrics;
use crate::metric::collector::rpc;
use crate::role::Role;
use crate::workload::program::CostKind;
use crate::workload::suspect::Divergence;
use kmatrix_protocol::{VerbFamily, is_errno};
use std::collections::{BTreeMap, BTreeSet};

/// A client sends these when it likes, and not for any step.
const UNASKED: [&str; 5] = ["DELEGRETURN", "SEQUENCE", "RENEW", "FREE_STATEID", "RELEASE_LOCKOWNER"];
/// A server need not offer these, and a client does without them if it does not.
const OPTIONAL: [&str; 9] =
    ["GETXATTR", "SETXATTR", "LISTXATTRS", "REMOVEXATTR", "SEEK", "ALLOCATE", "DEALLOCATE", "COPY", "CLONE"];
/// Programs rely on these, so it is a fault if the call now succeeds or breaks down. Any other errno may only mean that
/// a feature was missing.
const REFUSALS: [&str; 9] =
    ["EACCES", "EPERM", "EEXIST", "ENOENT", "ENOTEMPTY", "EISDIR", "ENOTDIR", "ENODATA", "EAGAIN"];
/// With these, a kernel says that it does not take a call's arguments.
const OBJECTIONS: [&str; 9] =
    ["E2BIG", "EBADF", "EFBIG", "EINVAL", "ELOOP", "ENAMETOOLONG", "EOPNOTSUPP", "ERANGE", "EXDEV"];
/// An operation is named if it has this share of a rise.
const NAMED_SHARE: f64 = 0.3;
const CALLS_BEYOND_CHANCE: f64 = 100.0;

#[derive(Debug, Clone, Default)]
pub struct Observation {
    /// One for each step.
    pub results: Vec<String>,
    /// The results of the program's survey, which the server has run on what was left.
    pub left: Vec<String>,
    pub metrics: Metrics,
    /// The new kernel's that ran: those of NFS that its guest had not run before, and any that are changed.
    pub functions: BTreeSet<String>,
    /// The signature of a crash, a hang or a warning.
    pub ending: Option<String>,
}

pub struct ProgramDifference {
    pub divergence: Divergence,
    /// Of a result: which step has it. One past the last stands for the first of the survey.
    pub step: Option<usize>,
    pub figures: Option<[f64; 2]>,
}

impl CostKind {
    /// A rise is followed from this size and this ratio on, and is a suspect if it has the last ratio once it is shrunk.
    /// Releases differ by a fifth in the work of almost any call, which the stock suite tells of.
    fn limits(self) -> (f64, f64, f64) {
        match self {
            Self::Calls => (1.0, 1.0, 1.1),
            Self::Bytes => (2048.0, 1.02, 1.2),
            Self::ClientWork | Self::ServerWork => (200_000.0, 1.4, 1.5),
            Self::Time => (0.0005, 1.4, 1.5),
        }
    }
}

impl ProgramDifference {
    /// A program that makes hundreds of calls more is also too slow to be run again for nothing.
    pub fn may_be_chance(&self) -> bool {
        let rise = self.figures.map_or(0.0, |[lower, higher]| higher - lower);
        !matches!(self.divergence, Divergence::Costs(CostKind::Calls, _)) || rise < CALLS_BEYOND_CHANCE
    }

    pub fn is_worth_telling(&self) -> bool {
        match (&self.divergence, self.figures) {
            (Divergence::Costs(kind, _), Some([lower, higher])) => higher >= lower * kind.limits().2,
            _ => true,
        }
    }
}

impl Divergence {
    /// Whether a smaller program that has this shows the same thing.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Costs(kind, own), Self::Costs(its, theirs)) => {
                kind == its && (own == theirs || !own.is_disjoint(theirs))
            }
            _ => self == other,
        }
    }
}

impl Observation {
    /// The calls or the bytes of each operation. READ_PLUS is a READ.
    fn by_operation(&self, kind: CostKind) -> BTreeMap<&str, f64> {
        let mut all = BTreeMap::new();
        let is_counted = |name: &str| rpc::is_operation(name) && !UNASKED.contains(&name);
        for (metric, calls) in
            self.metrics.iter().filter(|(it, _)| it.is(&rpc::CALLS) && it.role() == Some(Role::Client))
        {
            let (name, size) =
                (metric.detail(), self.metrics.get(&rpc::PAYLOAD.of(Role::Client, metric.detail())));
            let each = if kind == CostKind::Bytes { size.copied().unwrap_or(0.0) } else { 1.0 };
            if is_counted(name) {
                *all.entry(name.strip_suffix("_PLUS").unwrap_or(name)).or_default() += calls * each;
            }
        }
        all
    }

    fn cost(&self, kind: CostKind) -> f64 {
        match kind {
            CostKind::Calls | CostKind::Bytes => self.by_operation(kind).values().sum(),
            _ => self.metrics.get(&kind.metric()).copied().unwrap_or(0.0),
        }
    }

    fn rise_from(&self, baseline: &Self, kind: CostKind) -> Option<ProgramDifference> {
        let ([before, after], (size, ratio, _)) = ([baseline, self].map(|it| it.cost(kind)), kind.limits());
        if after < before + size || after < before * ratio {
            return None;
        }
        let (earlier, mut risen) = (baseline.by_operation(kind), self.by_operation(kind));
        risen.retain(|name, now| {
            kind <= CostKind::Bytes
                && *now - earlier.get(name).unwrap_or(&0.0) >= NAMED_SHARE * (after - before)
        });
        let divergence = Divergence::Costs(kind, risen.into_keys().map(str::to_owned).collect());
        Some(ProgramDifference { divergence, step: None, figures: Some([before, after]) })
    }

    /// Less the calls that its cell makes beyond the baseline's for a program with no step. Those are the calls
    /// for its own folder and the like, and would show in every program.
    pub(super) fn less_overhead(&self, [baseline, own]: [&Self; 2]) -> Self {
        let mut net = self.clone();
        for (metric, calls) in net.metrics.iter_mut().filter(|(it, _)| it.is(&rpc::CALLS)) {
            let [theirs, ours] = [baseline, own].map(|it| it.metrics.get(metric).copied().unwrap_or(0.0));
            *calls = (*calls - (ours - theirs).max(0.0)).max(0.0);
        }
        net
    }

    /// Whether its client used an optional operation that the baseline's did not.
    pub(super) fn has_feature_beyond(&self, baseline: &Self) -> bool {
        let [own, theirs] = [self, baseline].map(|it| it.by_operation(CostKind::Calls));
        OPTIONAL.iter().any(|name| own.contains_key(name) && !theirs.contains_key(name))
    }

    /// Whether neither is worse. Calls must be alike one by one, since a gain on one side could hide a loss on the other.
    pub(super) fn is_like(&self, other: &Self, listing: &Listing) -> bool {
        self.by_operation(CostKind::Calls) == other.by_operation(CostKind::Calls)
            && self.all_results().eq(other.all_results())
            && self.ending.is_none()
            && self.worse_than(other, listing).is_none()
            && other.worse_than(self, listing).is_none()
    }

    pub(super) fn all_results(&self) -> impl Iterator<Item = &String> {
        self.results.iter().chain(&self.left)
    }

    /// The gravest way in which this run is worse. Where the results differ the two did other work, so costs are not compared.
    pub(super) fn worse_than(&self, baseline: &Self, listing: &Listing) -> Option<ProgramDifference> {
        let of = |divergence, step| Some(ProgramDifference { divergence, step, figures: None });
        if self.ending.is_some() || baseline.ending.is_some() {
            return of(Divergence::Ends(self.ending.clone().filter(|_| baseline.ending.is_none())?), None);
        }
        let mut both = baseline.all_results().zip(self.all_results()).enumerate();
        if let Some((step, (before, after))) = both.find(|(_, (before, after))| before != after) {
            return match [before, after].map(|it| is_errno(it)) {
                // What one client sees of another's work depends on its caches, and NFS promises little of that.
                _ if !listing.is_coherent_at(step) => None,
                [true, _] if !REFUSALS.contains(&before.as_str()) => None,
                // A random call is often wrong in two ways, and a kernel may check for them in any order.
                [true, true] if REFUSALS.iter().chain(&OBJECTIONS).any(|errno| errno == after) => None,
                [_, true] => of(Divergence::Fails(after.clone()), Some(step)),
                [_, false] => of(Divergence::Data, Some(step)),
            };
        }
        // Dropping the caches, and what a kernel does while a program sleeps, are no work of NFS. Nor are the checksums of
        // XFS, for which an emulated CPU has no instruction.
        let has_other_work = listing.is_on_xfs
            || listing.calls.iter().any(|call| call.verb.form().family == VerbFamily::Waiting);
        let mut kinds = CostKind::ALL.into_iter().filter(|kind| *kind <= CostKind::Bytes || !has_other_work);
        kinds.find_map(|kind| self.rise_from(baseline, kind))
    }
}
