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
        let own_nfsd = self.own_nfsd();
        let Self { cluster, mounts, .. } = self;
        cluster.during = format!("the clean-up after {step}");
        cluster.end_programs(&Vec::from_iter(cluster.nodes())).await?;
        cluster.call(cluster.to_everyone(&Request::EndObserving)).await?;
        self.export.forget();
        // The client may be unable to remove files, if that is what failed.
        let Some(server) = own_nfsd else { return mounts.empty_folder(cluster).await };
        mounts.unmount(cluster).await?;
        cluster.call(vec![(server, Request::Clear { folder: EXPORT.into(), remove: false })]).await.map(drop)
    }
}
