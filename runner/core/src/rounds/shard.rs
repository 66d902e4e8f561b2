//! Divides a plan's cells among hosts. Cells that are compared stay together, so that pairs remain pairs.

use crate::matrix::{Clock, Comparison, Plan, Until};
use crate::record::Shard;
use crate::stats::verdict::Thresholds;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::path::Path;

/// `I/N`, from 1.
#[derive(Debug, Clone, Copy)]
pub struct ShardNumber(pub usize, pub usize);

impl std::str::FromStr for ShardNumber {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let part = text
            .split_once('/')
            .and_then(|(index, count)| Some(Self(index.trim().parse().ok()?, count.trim().parse().ok()?)));
        part.filter(|Self(index, count)| (1..=*count).contains(index) && *count <= 100_000)
            .ok_or("write I/N with I from 1 to N, such as 2/4")
    }
}

/// The cells that comparisons tie together, the largest group first.
pub fn groups(plan: &Plan) -> Vec<Vec<usize>> {
    joined_cells(plan, plan.pairs().map(|(comparison, baseline)| [comparison.cell, baseline]))
}

/// Each cell of the plan is in one group, with all the cells that these pairs join it to. The largest group comes first.
pub(super) fn joined_cells(plan: &Plan, pairs: impl Iterator<Item = [usize; 2]>) -> Vec<Vec<usize>> {
    let mut leaders: Vec<usize> = (0..plan.cells.len()).collect();
    let leader_of = |leaders: &[usize], cell: usize| {
        std::iter::successors(Some(cell), |cell| Some(leaders[*cell]).filter(|leader| leader != cell))
            .last()
            .unwrap_or(cell)
    };
    for pair in pairs {
        let [one, other] = pair.map(|cell| leader_of(&leaders, cell));
        leaders[one.max(other)] = one.min(other);
    }
    let mut groups: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    (0..plan.cells.len()).for_each(|cell| groups.entry(leader_of(&leaders, cell)).or_default().push(cell));
    let mut groups: Vec<Vec<usize>> = groups.into_values().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    groups
}

/// A plan of this part's cells alone. `home` is the matrix's folder, which may differ from host to host.
pub fn shard(plan: &Plan, ShardNumber(index, count): ShardNumber, home: &Path) -> (Plan, Shard) {
    let (mut loads, mut cells) = (vec![0; count], Vec::new());
    for group in groups(plan) {
        let lightest = (0..count).min_by_key(|part| loads[*part]).unwrap_or(0);
        loads[lightest] += group.len();
        cells.extend(group.into_iter().filter(|_| lightest + 1 == index));
    }
    cells.sort_unstable();
    let own = |cell: usize| cells.binary_search(&cell).ok();
    let comparisons = plan.comparisons.iter().filter_map(|pair| {
        Some(Comparison { cell: own(pair.cell)?, baseline: pair.baseline.and_then(own), ..pair.clone() })
    });
    let mut part = Plan {
        cells: cells.iter().map(|cell| plan.cells[*cell].clone()).collect(),
        comparisons: comparisons.collect(),
        ..plan.clone()
    };
    // A run has one clock, whichever shard has the cell that needs the real one.
    if plan.obstacle_to_simulation().is_some() {
        part.clock = Clock::Real;
    }
    // The shards share one chance of a false alarm, and none stops on less evidence than the merged run will ask for.
    let share = part.pairs().count().max(1) as f64 / plan.pairs().count().max(1) as f64;
    part.thresholds = Thresholds {
        alpha: plan.thresholds.alpha * share,
        merged_level: Some(plan.thresholds.level(plan.rows())),
        ..plan.thresholds
    };
    // An answer from a shard's own pairs may not stand among those of the others, but a verdict on a pair does.
    if part.comparisons.len() < plan.comparisons.len() && plan.until == Until::Answers {
        part.until = Until::Cells;
    }

    // The penalty is not the matrix's own, so it is no part of the matrix's hash.
    let as_written =
        Plan { thresholds: Thresholds { small_effect_penalty: None, ..plan.thresholds }, ..plan.clone() };
    let text = serde_json::to_string(&as_written).unwrap_or_default();
    let homes = [home.canonicalize().ok(), std::path::absolute(home).ok()];
    let portable = homes
        .iter()
        .flatten()
        .fold(text, |text, home| text.replace(&format!("{}/", home.display()).replace("//", "/"), ""));
    (
        part,
        Shard {
            index,
            count,
            cells,
            alpha: plan.thresholds.alpha,
            until: plan.until,
            matrix: hex::encode(Sha256::digest(portable)),
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stats::verdict::Verdict;

    #[test]
    fn a_shard_does_not_stop_on_a_regression_that_the_merged_run_would_call_undecided() {
        let plan = crate::matrix::tests::plan(
            "matrix: {mount.vers: [3, 4.2], link.ip: [4, 6]}\ncompare: link.ip\njudge: read",
        );
        let rounds = |thresholds: Thresholds, rows| {
            (1..).find(|rounds| {
                thresholds.verdict(&vec![0.7; *rounds], thresholds.level(rows)) == Verdict::Regression
            })
        };
        let (part, _) = shard(&plan, ShardNumber(1, 2), Path::new("/m"));
        assert_eq!([rounds(part.thresholds, 1), rounds(plan.thresholds, 2)], [Some(7); 2]);
    }

    #[test]
    fn shard_with_only_some_of_the_pairs_decides_each_of_them() {
        let plan = crate::matrix::tests::plan(
            "matrix: {mount.vers: [3, 4.2], link.ip: [4, 6]}\ncompare: link.ip\nuntil: answers",
        );
        let [half, whole] = [2, 1].map(|count| shard(&plan, ShardNumber(1, count), Path::new("/m")));
        assert_eq!(
            [half.0.until, half.1.until, whole.0.until],
            [Until::Cells, Until::Answers, Until::Answers]
        );
    }

    #[test]
    fn every_cell_is_in_one_shard_with_all_that_it_is_compared_with() {
        let plan = crate::matrix::tests::plan(
            "matrix: {mount.vers: [3, 4.1, 4.2], link.ip: [4, 6], link.mtu: [1500, 9000]}\ncompare: [link.ip, link.mtu]",
        );
        let [one, two] = [1, 2].map(|index| shard(&plan, ShardNumber(index, 2), Path::new("/m")));
        assert_eq!([&one.1.cells[..], &two.1.cells[..]], [&[0, 1, 2, 3, 8, 9, 10, 11][..], &[4, 5, 6, 7]]);
        assert_eq!([one.0.pairs().count(), two.0.pairs().count()], [8, 4]);
        assert!((one.0.thresholds.alpha + two.0.thresholds.alpha - 0.05).abs() < 1e-12);
        assert!(
            shard(&plan, ShardNumber(4, 4), Path::new("/m")).0.cells.is_empty()
                && "0/2".parse::<ShardNumber>().is_err()
        );
    }
}
