//! Which cells are booted together: those that are compared, as far as memory allows.

use crate::matrix::{Guest, Plan, Settings, Until};
use crate::stats::Paired;
use crate::units::MIB;
use std::collections::{BTreeMap, BTreeSet};

/// Idle guests cost little, but not nothing.
const MAX_GUESTS: u32 = 32;

/// A guest takes from the host only the memory that it touches: its kernel, and a few copies of its files.
/// Huge pages it takes whole.
fn memory_needed(settings: &Settings, is_whole: bool) -> u64 {
    let of = |guest: &Guest, files: u64| {
        if is_whole {
            return guest.memory.0;
        }
        guest.memory.0.min(guest.memory.0 / 32 + 256 * MIB + 3 * files) + 128 * MIB
    };
    let (files, clients) = (settings.footprint().0, u64::from(settings.client.count));
    of(&settings.client.guest, files / clients) * clients
        + settings.server.own().map_or(0, |server| of(&server.guest, files))
}

/// How many of these cells can run side by side on the simulated clock, if the cores have room for so many `jobs`.
pub fn cells_at_once(
    plan: &Plan,
    cells: &BTreeSet<usize>,
    jobs: usize,
    free_memory: u64,
    huge_pages: bool,
) -> usize {
    let largest = cells.iter().map(|cell| memory_needed(&plan.cells[*cell].settings, huge_pages)).max();
    let fitting = usize::try_from(free_memory / 5 * 4 / largest.unwrap_or(1)).unwrap_or(usize::MAX);
    jobs.min(fitting).min(cells.len()).max(1)
}

pub fn batches(plan: &Plan, cells: &BTreeSet<usize>, free_memory: u64, huge_pages: bool) -> Vec<Vec<usize>> {
    let mut partners: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    let compared = plan.pairs().map(|(pair, baseline)| Paired { baseline, cell: pair.cell });
    let ranked = cells.iter().zip(cells.iter().skip(1)).filter(|_| plan.until == Until::Best);
    let pairs = compared
        .chain(plan.upgrade_pairs())
        .chain(ranked.map(|(&baseline, &cell)| Paired { baseline, cell }));
    for Paired { baseline, cell } in
        pairs.filter(|it| cells.contains(&it.cell) && cells.contains(&it.baseline))
    {
        partners.entry(cell).or_default().push(baseline);
        partners.entry(baseline).or_default().push(cell);
    }
    let mut waiting = cells.clone();
    let mut batches: Vec<Vec<usize>> = Vec::new();
    while let Some(first) = waiting.pop_first() {
        // Depth first, so that a group which must be split still keeps pairs together.
        let (mut stack, mut memory, mut guests) = (vec![first], 0, 0);
        let mut batch = Vec::new();
        while let Some(cell) = stack.pop() {
            let settings = &plan.cells[cell].settings;
            let is_outside = |cell: &usize| plan.cells[*cell].settings.link.is_real();
            let clashes = is_outside(&cell) && batch.iter().any(is_outside);
            (memory, guests) =
                (memory + memory_needed(settings, huge_pages), guests + settings.client.count + 1);
            if !batch.is_empty() && (clashes || memory > free_memory / 5 * 4 || guests > MAX_GUESTS) {
                batches.push(std::mem::take(&mut batch));
                (memory, guests) = (memory_needed(settings, huge_pages), settings.client.count + 1);
            }
            batch.push(cell);
            stack.extend(partners.get(&cell).into_iter().flatten().rev().filter(|next| waiting.remove(next)));
        }
        batches.push(batch);
    }
    batches
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grouped(free_memory: u64) -> Vec<Vec<usize>> {
        let plan = crate::matrix::tests::plan(
            "matrix: {client.kernel: [debian-6.1, debian-6.12], mount.vers: [3, 4.2], link.ip: [4, 6]}\ncompare: [client.kernel, link.ip]",
        );
        let mut batches = batches(&plan, &(0..8).collect(), free_memory, false);
        batches.iter_mut().for_each(|batch| batch.sort_unstable());
        batches
    }

    #[test]
    fn compared_cells_are_booted_together_and_others_apart() {
        assert_eq!(grouped(u64::MAX), [[0, 1, 4, 5], [2, 3, 6, 7]]);
    }

    #[test]
    fn small_host_runs_a_group_back_to_back() {
        assert_eq!(grouped(2500 * MIB), [[0, 4], [1, 5], [2, 6], [3, 7]]);
        assert_eq!(grouped(0).len(), 8);
    }
}
