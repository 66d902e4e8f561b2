//! Which cells of a plan run the same programs.

use crate::matrix::Plan;
use crate::role::Role;
use crate::stats::Paired;
use crate::topology::Topology;
use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy)]
pub struct SearchedPair {
    pub cells: Paired<usize>,
    /// The side whose kernel differs.
    pub side: Role,
}

/// Cells that differ only in their kernels.
#[derive(Debug, Default)]
pub struct CellGroup {
    pub cells: Vec<usize>,
    pub pairs: Vec<SearchedPair>,
    /// Their `mount.vers`.
    pub version: &'static str,
    pub mount_options: Vec<String>,
    /// Whether their servers have an XFS beside the export.
    pub has_xfs: bool,
}

fn role_of(axis: &str) -> Option<Role> {
    Role::ALL.into_iter().find(|role| axis == format!("{role}.kernel"))
}

impl CellGroup {
    /// Where both sides are compared: twice two cells that differ in both kernels, so that a change on either side shows
    /// between them.
    pub(super) fn diagonals(&self) -> Option<[[usize; 2]; 2]> {
        let [first, others @ ..]: [usize; 4] = self.cells[..].try_into().ok()?;
        let is_paired =
            |cell: &usize| self.pairs.iter().any(|it| it.cells.before_and_after() == [first, *cell]);
        let (paired, opposite): (Vec<usize>, Vec<usize>) = others.into_iter().partition(is_paired);
        Some([[first, *opposite.first()?], paired.try_into().ok()?])
    }

    pub fn all(plan: &Plan) -> Vec<Self> {
        let mut groups: BTreeMap<Vec<&String>, Self> = BTreeMap::new();
        for (comparison, baseline) in plan.pairs().filter(|(it, _)| it.obstacle.is_none()) {
            let (Some(side), cell) = (role_of(&comparison.axis), &plan.cells[comparison.cell]) else {
                continue;
            };
            let others = plan.axes.iter().zip(&cell.values).filter(|(axis, _)| role_of(axis).is_none());
            let group = groups.entry(others.map(|(_, value)| value).collect()).or_default();
            group.pairs.push(SearchedPair { cells: Paired { baseline, cell: comparison.cell }, side });
            group.cells.extend([baseline, comparison.cell]);
            group.cells.sort_unstable();
            group.cells.dedup();
            group.version = cell.settings.mount.vers.name();
            group.has_xfs = Topology::of(&cell.settings, "").nodes.iter().any(|node| node.has_spare_disk);
            group.mount_options.clone_from(&cell.settings.mount.options);
        }
        groups.into_values().collect()
    }
}
