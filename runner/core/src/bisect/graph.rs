//! The shape of what is searched: revisions as numbers, each after its parents.

/// How many culprits are drawn from a belief to stand for it.
const DRAWS: usize = 512;

#[derive(Debug, Clone, Default)]
pub struct Graph {
    pub parents: Vec<Vec<usize>>,
    /// Whether it may be blamed: it is in the bad end's history and not the good one's, and within any path limit.
    pub is_candidate: Vec<bool>,
    /// The nodes before this one are in the good end's history, and their own parents are left out.
    pub first_in_range: usize,
    pub good: usize,
    pub bad: usize,
    /// Where the good end is no ancestor of the bad one.
    pub merge_bases: Vec<usize>,
}

impl Graph {
    /// The good end, and then one revision after another.
    pub fn line(revisions: usize) -> Self {
        Self {
            parents: (0..revisions).map(|node| Vec::from_iter(node.checked_sub(1))).collect(),
            is_candidate: (0..revisions).map(|node| node > 0).collect(),
            first_in_range: 1,
            bad: revisions - 1,
            ..Self::default()
        }
    }

    /// The good one, and then the bad one.
    pub fn ends(&self) -> [usize; 2] {
        [self.good, self.bad]
    }

    pub fn nodes(&self) -> std::ops::Range<usize> {
        0..self.parents.len()
    }

    /// For each node, whether it is `tip` or one of its ancestors.
    pub fn ancestry(&self, tip: usize) -> Vec<bool> {
        let mut marks = vec![false; self.parents.len()];
        marks[tip] = true;
        for node in (0..=tip).rev() {
            if marks[node] {
                self.parents[node].iter().for_each(|parent| marks[*parent] = true);
            }
        }
        marks
    }

    /// For each node, whether it is `root` or descends from it.
    pub fn descent(&self, root: usize) -> Vec<bool> {
        let mut marks = vec![false; self.parents.len()];
        for node in root..marks.len() {
            marks[node] = node == root || self.parents[node].iter().any(|parent| marks[*parent]);
        }
        marks
    }

    /// For each node, the chance that it or an ancestor is the culprit. The exact sums would take a walk
    /// for every merge, so evenly spaced draws from the belief are handed down the graph as bits.
    pub fn shares(&self, chances: &[f64]) -> Vec<f64> {
        let mut held: Vec<[u64; DRAWS / 64]> = Vec::with_capacity(chances.len());
        let (mut covered, mut drawn) = (0.0, 0);
        for (parents, chance) in self.parents.iter().zip(chances) {
            let mut bits = [0; DRAWS / 64];
            for parent in parents {
                bits.iter_mut().zip(held[*parent]).for_each(|(own, inherited)| *own |= inherited);
            }
            covered += chance;
            while drawn < DRAWS && (drawn as f64 + 0.5) / (DRAWS as f64) < covered {
                bits[drawn / 64] |= 1 << (drawn % 64);
                drawn += 1;
            }
            held.push(bits);
        }
        let share = |bits: &[u64; DRAWS / 64]| bits.iter().map(|word| word.count_ones()).sum::<u32>();
        held.iter().map(|bits| f64::from(share(bits)) / DRAWS as f64).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merge_counts_what_both_parents_have_once() {
        let graph = Graph { parents: vec![vec![], vec![0], vec![0], vec![1, 2]], ..Graph::default() };
        assert_eq!(graph.shares(&[0.25; 4]), [0.25, 0.5, 0.5, 1.0]);
        assert_eq!(
            (graph.ancestry(2), graph.descent(2)),
            (vec![true, false, true, false], vec![false, false, true, true])
        );
    }
}
