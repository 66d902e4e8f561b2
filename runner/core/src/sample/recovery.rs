//! Whether the promises of NFS held through a fault.

use super::{WRONG_DATA, named};
use crate::metric::{Headline, work};
use crate::record::{Sample, Status};
use crate::schedule::Step;
use crate::workload::recovery::{Outage, OutageTimes};
use kmatrix_protocol::HolderReport;
use std::time::Duration;

/// What the nodes said after a fault.
#[derive(Debug, Clone, Default)]
pub struct Aftermath {
    /// Of a client that was reset, it is from just before that.
    pub holder: HolderReport,
    /// If the rival has got the lock, how long it waited after the holder's reset.
    pub rival_waited: Option<Duration>,
    /// Whether the server has anybody's lock on the file.
    pub is_locked: bool,
    pub wrong_data: Option<String>,
}

impl Aftermath {
    /// The same words for the same broken promise, on any boot.
    pub fn broken_promise(&self, outage: Outage, times: OutageTimes, is_v4: bool) -> Option<String> {
        let Self { holder, rival_waited, is_locked, .. } = self;
        let words = match (outage, rival_waited) {
            _ if holder.error.is_some() => &format!("the application got {}", holder.error.as_ref()?),
            _ if holder.is_stuck => "the application never got on again",
            (Outage::ClientReset, None) => "the lock of the client that was reset was never released",
            (Outage::ClientReset, Some(waited)) if is_v4 && *waited < times.lease / 2 => {
                "another client got the lock before the holder's lease had run out"
            }
            (Outage::ClientReset, Some(_)) => return None,
            // An NFSv4 lock goes with its lease, and its holder must then be told.
            (Outage::LongLinkCut, _) if is_v4 && holder.lock_error.is_some() => return None,
            (Outage::LongLinkCut, Some(_)) if is_v4 => {
                "another client got the lock, and the holder could still write"
            }
            (_, Some(_)) => "the lock was lost, and another client got it",
            (_, None) if !is_locked || holder.lock_error.is_some() => "the lock was lost",
            (_, None) => return None,
        };
        Some(words.to_owned())
    }

    pub fn sample(&self, step: &Step, outage: Outage) -> Sample {
        let stall = self.rival_waited.filter(|_| outage == Outage::ClientReset).unwrap_or(self.holder.stall);
        let sample = Sample {
            status: if self.wrong_data.is_some() { Status::Invalid } else { Status::Valid },
            note: self.wrong_data.iter().map(|what| format!("{WRONG_DATA}: {what}")).collect(),
            has_wrong_data: self.wrong_data.is_some(),
            metrics: [(work::STALL.metric(), stall.as_secs_f64())].into(),
            headline: Some(Headline::of(work::STALL.metric()).into()),
            ..Sample::default()
        };
        named(step, sample)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lock_may_go_only_with_an_nfsv4_lease_and_its_holder_must_then_be_told() {
        let [lease, grace, cut, patience] = [Duration::from_secs(90); 4];
        let broken = |outage, is_v4, rival_waited: Option<u64>, is_told: bool| {
            let holder =
                HolderReport { lock_error: is_told.then(|| "EIO".into()), ..HolderReport::default() };
            let rival_waited = rival_waited.map(Duration::from_secs);
            let after = Aftermath { holder, rival_waited, is_locked: true, wrong_data: None };
            after
                .broken_promise(outage, OutageTimes { lease, grace, cut, patience }, is_v4)
                .unwrap_or_default()
        };
        for (found, expected) in [
            (broken(Outage::ServerReset, true, None, false), ""),
            (broken(Outage::ServerReset, true, None, true), "the lock was lost"),
            (broken(Outage::LinkCut, true, Some(0), true), "the lock was lost, and another client got it"),
            (broken(Outage::LongLinkCut, true, Some(0), true), ""),
            (
                broken(Outage::LongLinkCut, true, Some(0), false),
                "another client got the lock, and the holder could still write",
            ),
            (
                broken(Outage::LongLinkCut, false, Some(0), false),
                "the lock was lost, and another client got it",
            ),
            (broken(Outage::ClientReset, true, Some(91), false), ""),
            (broken(Outage::ClientReset, false, Some(2), false), ""),
            (
                broken(Outage::ClientReset, true, Some(2), false),
                "another client got the lock before the holder's lease had run out",
            ),
            (
                broken(Outage::ClientReset, false, None, false),
                "the lock of the client that was reset was never released",
            ),
        ] {
            assert_eq!(found, expected);
        }
    }
}
