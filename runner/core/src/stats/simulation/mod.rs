//! Drives the real verdict code through models of a noisy host, and holds it to its targets.

mod answers;
mod rows;

/// Where `rounds: auto` gives up.
const MAX_ROUNDS: u32 = 40;
const SIZES: usize = 7;

fn empty_row() -> super::row::RowValues<usize> {
    let sizes = (0..SIZES).map(|size| (size, Default::default())).collect();
    super::row::RowValues {
        sizes,
        thresholds: super::verdict::Thresholds::TIME,
        is_exact: false,
        is_cut_short: false,
    }
}
