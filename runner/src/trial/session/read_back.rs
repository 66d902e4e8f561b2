//! Asks a cell's guests which settings they really have.

use super::CellSession;
use crate::trial::cluster::{NodeReply, Stop};
use kmatrix_core::read_back;
use kmatrix_core::record::ReadBack;
use kmatrix_protocol::{Reply, Request};

impl CellSession<'_> {
    /// Call it with the export mounted. It asks only once.
    pub(super) async fn read_settings_back(&mut self) -> Result<(), Stop> {
        if !self.read_backs.is_empty() {
            return Ok(());
        }
        let checks =
            Vec::from_iter(self.topology.nodes.iter().map(|node| read_back::checks(self.settings, node)));
        let requests =
            checks.iter().map(|own| Request::Read(own.iter().map(|it| it.source.clone()).collect()));
        let texts =
            |answer: NodeReply| if let Reply::Readings(it) = answer.reply { Some(it.texts) } else { None };
        let shown = self.cluster.ask(requests.enumerate().collect(), texts).await?;
        for (node, (checks, texts)) in checks.iter().zip(shown).enumerate() {
            ReadBack::gather(
                &mut self.read_backs,
                checks.iter().zip(texts).map(|(it, text)| it.against(&text)),
            );
            for facts in self.mounts.facts_of(node) {
                ReadBack::gather(&mut self.read_backs, read_back::of_mount(&self.settings.mount, &facts));
            }
        }
        let complaints = self.read_backs.iter().filter_map(|(name, it)| it.complaint(name));
        complaints.for_each(|complaint| self.run.warn_once(complaint));
        Ok(())
    }
}
