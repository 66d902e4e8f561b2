//! Drives the real verdict code through models of a noisy host, and holds it to its targets.

mod answers;
mod rows;
mod shaken;

/// Where `rounds: auto` gives up.
const MAX_ROUNDS: u32 = 40;
const SIZES: usize = 7;
/// A cell's number has a bit for each axis. These are the cells with their baselines, four on each compared axis.
const PAIRS: [(usize, usize); 8] = [(1, 0), (3, 2), (5, 4), (7, 6), (2, 0), (3, 1), (6, 4), (7, 5)];

fn empty_row() -> super::row::RowValues<usize> {
    let sizes = (0..SIZES).map(|size| (size, Default::default())).collect();
    super::row::RowValues {
        sizes,
        thresholds: super::verdict::Thresholds::TIME,
        precision_of_sizes: None,
        is_exact: false,
        is_cut_short: false,
    }
}
