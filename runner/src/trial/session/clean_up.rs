//! Gets a cell ready to go on after one of its tests has failed.

use super::{CellSession, output};
use crate::trial::cluster::Stop;
use kmatrix_core::schedule::Step;
use kmatrix_protocol::{EXPORT, Request};

impl CellSession<'_> {
    /// Nobody knows what the test left, so its programs are ended and the export is emptied. A later test then has its
    /// files made anew.
    pub async fn recover(&mut self, step: &Step<'_>, node: &str, printed: &str) -> Result<(), Stop> {
        if !printed.is_empty() {
            output::keep(&self.cluster, &self.logs, node, step, printed)?;
        }
        let cluster = &mut self.cluster;
        cluster.during = format!("the clean-up after {step}");
        cluster.end_programs(&Vec::from_iter(cluster.nodes())).await?;
        cluster.call(cluster.to_everyone(&Request::EndObserving)).await?;
        self.empty_export().await
    }

    /// Our own nfsd's guest does it itself. That is sooner, and works even if a client cannot remove files.
    pub(super) async fn empty_export(&mut self) -> Result<(), Stop> {
        self.export.forget();
        let Some(server) = self.own_nfsd() else { return self.mounts.empty_folder(&mut self.cluster).await };
        self.mounts.unmount(&mut self.cluster).await?;
        self.cluster
            .call(vec![(server, Request::Clear { folder: EXPORT.into(), remove: false })])
            .await
            .map(drop)
    }
}
