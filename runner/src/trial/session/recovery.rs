//! Leads the nodes through one test of recovery: the holder begins, the fault strikes, and each promise is checked.

use super::verify::verify;
use super::{CellSession, jobs};
use crate::trial::cluster::Stop;
use kmatrix_core::record::{FailureKind, Sample};
use kmatrix_core::role::Role;
use kmatrix_core::sample::{self, Aftermath};
use kmatrix_core::schedule::Step;
use kmatrix_core::topology::NodeId;
use kmatrix_core::workload::recovery::{Outage, OutageTimes, Recovery, RecoveryFiles};
use kmatrix_protocol::{
    Comeback, EXPORT, HolderReport, NodeSetup, RecoveryReply, RecoveryStep, Remembered, Reply, Request,
};
use std::time::Duration;

/// The fault comes at a random moment within this time after the holder has begun its large writes.
const LEAD_TIME: Duration = Duration::from_millis(20);

/// Who has which part in a test, and how it is set.
struct Cast<'a> {
    holder: NodeId,
    rival: Option<NodeId>,
    server: NodeId,
    recovery: &'a Recovery,
    times: OutageTimes,
}

impl CellSession<'_> {
    /// It comes with whether the guests must be booted again. A client may never get over a broken promise.
    pub async fn test_recovery(
        &mut self,
        step: &Step<'_>,
        recovery: &Recovery,
    ) -> Result<(Sample, bool), Stop> {
        let (topology, outage) = (self.topology, recovery.outage(step));
        let (clients, lease) = (
            Vec::from_iter(topology.with_role(Role::Client)),
            self.settings.server.own().and_then(|it| it.lease),
        );
        let cast = Cast {
            holder: clients[0],
            rival: clients.get(1).copied().filter(|_| recovery.rival),
            server: topology.server().ok_or_else(|| self.cluster.out_of_turn(0))?,
            recovery,
            times: recovery.times(outage, lease),
        };
        let (files, folder) =
            (RecoveryFiles::new(&mut self.export), &topology.nodes[cast.holder].mounts[0].folder);
        self.prepare(step).await?;
        self.begin(&cast, &files, folder).await?;
        let mut after = match outage {
            Outage::ClientReset => self.reset_the_holder(&cast).await?,
            _ => self.strike_the_server(&cast, outage).await?,
        };
        if !after.holder.is_stuck {
            self.look_at_the_files(&cast, &files, folder, &mut after).await?;
        }
        match after.broken_promise(outage, cast.times, self.settings.mount.vers.is_v4()) {
            _ if after.wrong_data.is_some() => Ok((after.sample(step, outage), true)),
            Some(words) => {
                let failure = self.cluster.failure(cast.holder, FailureKind::Error, words);
                Ok((sample::failed(step, failure, self.run.measure), true))
            }
            None => self.empty_export().await.map(|()| (after.sample(step, outage), false)),
        }
    }

    async fn tell(&mut self, node: NodeId, step: RecoveryStep) -> Result<Option<RecoveryReply>, Stop> {
        let answer = self.cluster.call(vec![(node, Request::Recovery(step))]).await?.pop();
        Ok(answer
            .and_then(|answer| if let Reply::Recovery(reply) = answer.reply { Some(reply) } else { None }))
    }

    async fn begin(&mut self, cast: &Cast<'_>, files: &RecoveryFiles, folder: &str) -> Result<(), Stop> {
        jobs::run(&mut self.cluster, vec![(cast.server, files.jobs_to_make(EXPORT))]).await?;
        self.cluster.call(vec![(cast.server, Request::DropCaches)]).await?;
        self.tell(cast.holder, RecoveryStep::Hold(files.held(folder))).await?;
        if let Some(rival) = cast.rival {
            self.tell(rival, RecoveryStep::Contend(files.held(folder).locked)).await?;
        }
        if !self.is_locked(cast, files).await? || self.await_rival(cast, Duration::ZERO).await?.is_some() {
            let why = "even before the fault, the server did not have the holder's lock";
            return Err(Stop::Test(
                Box::new(self.cluster.failure(cast.holder, FailureKind::Error, why)),
                String::new(),
            ));
        }
        self.tell(cast.holder, RecoveryStep::Work).await.map(drop)
    }

    async fn strike_the_server(&mut self, cast: &Cast<'_>, outage: Outage) -> Result<Aftermath, Stop> {
        let comeback = self.comeback(cast, cast.server).await?;
        self.cluster.pass_time(LEAD_TIME.mul_f64(self.dice.f64())).await?;
        match outage {
            Outage::NfsdRestart => drop(self.tell(cast.server, RecoveryStep::RestartNfsd(comeback)).await?),
            Outage::ServerReset => {
                self.cluster.reset(cast.server).await?;
                self.set_up_again(cast.server, comeback).await?;
            }
            _ => drop(self.tell(cast.server, RecoveryStep::Cut(cast.times.cut)).await?),
        }
        let holder = self.settle(cast).await?;
        // The rival may be the last to notice that the server is back.
        let rival_waited = self.await_rival(cast, Duration::from_secs(10)).await?;
        Ok(Aftermath { holder, rival_waited, ..Aftermath::default() })
    }

    /// An NFSv4 holder stays down until its lease has run out. That of NFSv3 has no lease, and must tell the server.
    async fn reset_the_holder(&mut self, cast: &Cast<'_>) -> Result<Aftermath, Stop> {
        let (holder, comeback) = (self.settle(cast).await?, self.comeback(cast, cast.holder).await?);
        let (is_v4, start) = (self.settings.mount.vers.is_v4(), self.meter.time(&mut self.cluster).await?);
        self.cluster.reset(cast.holder).await?;
        if !is_v4 {
            self.set_up_again(cast.holder, comeback.clone()).await?;
        }
        let down = self.meter.time(&mut self.cluster).await?.saturating_sub(start);
        let rival_waited = self.await_rival(cast, cast.times.patience).await?.map(|waited| down + waited);
        if is_v4 {
            self.set_up_again(cast.holder, comeback).await?;
        }
        self.mounts.remount(&mut self.cluster).await?;
        Ok(Aftermath { holder, rival_waited, ..Aftermath::default() })
    }

    async fn look_at_the_files(
        &mut self,
        cast: &Cast<'_>,
        files: &RecoveryFiles,
        folder: &str,
        after: &mut Aftermath,
    ) -> Result<(), Stop> {
        after.is_locked = self.is_locked(cast, files).await?;
        if after.holder.error.is_some() {
            return Ok(());
        }
        let lost = verify(
            &mut self.cluster,
            vec![(cast.server, vec![files.written(EXPORT, after.holder.acknowledged)])],
        )
        .await?;
        after.wrong_data = lost.map(|what| format!("bytes that `fsync` had acknowledged are lost: {what}"));
        if after.wrong_data.is_none() && !self.settings.mount.options.iter().any(|option| option == "nocto") {
            jobs::run(&mut self.cluster, vec![(cast.server, vec![files.job_to_change(EXPORT)])]).await?;
            let stale = verify(&mut self.cluster, vec![(cast.holder, vec![files.changed(folder)])]).await?;
            after.wrong_data =
                stale.map(|what| format!("the holder does not see a change on the server: {what}"));
        }
        Ok(())
    }

    async fn is_locked(&mut self, cast: &Cast<'_>, files: &RecoveryFiles) -> Result<bool, Stop> {
        let reply = self.tell(cast.server, RecoveryStep::IsLocked(files.held(EXPORT).locked)).await?;
        Ok(reply == Some(RecoveryReply::Locked(true)))
    }

    async fn settle(&mut self, cast: &Cast<'_>) -> Result<HolderReport, Stop> {
        match self.tell(cast.holder, RecoveryStep::Settle(cast.times.patience)).await? {
            Some(RecoveryReply::Settled(report)) => Ok(report),
            _ => Err(self.cluster.out_of_turn(cast.holder)),
        }
    }

    async fn await_rival(&mut self, cast: &Cast<'_>, patience: Duration) -> Result<Option<Duration>, Stop> {
        let Some(rival) = cast.rival else { return Ok(None) };
        match self.tell(rival, RecoveryStep::AwaitLock(patience)).await? {
            Some(RecoveryReply::Waited(waited)) => Ok(waited),
            _ => Err(self.cluster.out_of_turn(rival)),
        }
    }

    async fn comeback(&mut self, cast: &Cast<'_>, node: NodeId) -> Result<Comeback, Stop> {
        let Some(RecoveryReply::Remembered(all)) = self.tell(node, RecoveryStep::Remember).await? else {
            return Err(self.cluster.out_of_turn(node));
        };
        let remembered = if cast.recovery.forget {
            Remembered { comebacks: all.comebacks, ..Remembered::default() }
        } else {
            all
        };
        Ok(Comeback { remembered, grace_seconds: cast.times.grace.as_secs() })
    }

    async fn set_up_again(&mut self, node: NodeId, comeback: Comeback) -> Result<(), Stop> {
        let setup = NodeSetup { comeback: Some(comeback), ..self.setups[node].clone() };
        self.cluster.call(vec![(node, Request::Configure(Box::new(setup)))]).await.map(drop)
    }
}
