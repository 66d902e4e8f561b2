//! Rows and answers without noise, and what must be said of their parts.

use super::judgement::{Judgement, Levels, judge};
use super::row::RowValues;
use super::verdict::{Thresholds, Verdict, Verdict::*};

const HALVED: f64 = 0.69;

fn row(rounds: u32, sizes: &[f64]) -> RowValues<usize> {
    let sizes = sizes.iter().map(|d| (1..=rounds).map(|round| (round, *d)).collect());
    RowValues {
        precision_of_sizes: None,
        sizes: sizes.enumerate().collect(),
        thresholds: Thresholds::TIME,
        is_exact: false,
        is_cut_short: false,
    }
}

fn at_the_largest(rest: f64, largest: f64) -> [f64; 7] {
    [rest, rest, rest, rest, rest, rest, largest]
}

/// The verdict, with the pair and the size that it is about.
fn said(judgement: &Judgement<usize>) -> (Verdict, Option<usize>, Option<usize>) {
    let part = judgement.decisive_part();
    (judgement.verdict, part.and_then(|part| part.row), part.and_then(|part| part.size))
}

fn answer(rows: &[RowValues<usize>]) -> Judgement<usize> {
    judge(rows, &[(0..rows.len()).collect()], &Thresholds::TIME).answers.remove(0)
}

#[test]
fn size_that_is_far_from_its_pool_holds_it_open_and_then_has_its_own_verdict() {
    for (rest, largest, verdict) in
        [(0.0, 2.3, Regression), (-0.22, HALVED, Regression), (0.0, -HALVED, Improvement)]
    {
        for (rounds, verdict) in [(11, Undecided), (13, verdict)] {
            let rows = vec![row(rounds, &at_the_largest(rest, largest)); 4];
            let judged = judge(&rows, &[], &Thresholds::TIME).rows;
            assert_eq!(Vec::from_iter(judged.iter().map(said)), [(verdict, None, Some(6)); 4]);
        }
    }
}

#[test]
fn regression_stands_at_once_and_a_size_that_goes_the_other_way_is_still_followed() {
    let [early, late] = [7, 14].map(|rounds| answer(&[row(rounds, &at_the_largest(0.4, -HALVED))]));
    assert_eq!([said(&early), said(&late)], [(Regression, None, None); 2]);
    assert_eq!((early.is_open(), late.is_open(), late.parts[0].estimate.verdict), (true, false, Improvement));
}

#[test]
fn on_the_simulated_clock_a_size_is_followed_from_the_same_loss_whatever_the_others_gain() {
    let is_followed = |rest: f64, largest: f64| {
        let mut rows = vec![row(2, &[rest; 7]); 4];
        rows[3] = row(2, &at_the_largest(rest, largest));
        super::row::give_precision(&mut rows, &[(0, 0); 4], &[vec![0, 1, 2, 3]], 0.05);
        answer(&rows).wants(3)
    };
    for rest in [0.0, -0.07, -0.2] {
        assert_eq!([is_followed(rest, 0.06), is_followed(rest, 0.12)], [false, true], "{rest}");
    }
}

#[test]
fn on_the_simulated_clock_a_size_that_flips_is_let_go_unless_its_loss_is_large() {
    let is_followed = |values: &[f64]| {
        let mut rows = vec![row(values.len().try_into().unwrap(), &[0.0; 7]); 4];
        rows[3].sizes.insert(6, (1..).zip(values.iter().copied()).collect());
        super::row::give_precision(&mut rows, &[(0, 0); 4], &[vec![0, 1, 2, 3]], 0.05);
        answer(&rows).wants(3)
    };
    let all = [&[0.14, 0.14][..], &[0.14, 0.14, 0.0], &[0.14, 0.14, 0.14, 0.0], &[HALVED, HALVED, 0.0]];
    assert_eq!(all.map(is_followed), [true, false, true, true]);
}

#[test]
fn four_pairs_answer_long_before_any_one_of_them_can() {
    for (d, rounds, verdict) in [(0.0, 2, Same), (0.4, 2, Regression), (-0.4, 2, Improvement)] {
        let after = |rounds| judge(&vec![row(rounds, &[d]); 4], &[vec![0, 1, 2, 3]], &Thresholds::TIME);
        assert_eq!(after(rounds - 1).answers[0].verdict, Undecided);
        assert_eq!([after(rounds).answers[0].verdict, after(rounds).rows[0].verdict], [verdict, Undecided]);
    }
}

#[test]
fn one_round_answers_nothing_however_many_pairs_there_are() {
    assert_eq!([1, 2].map(|rounds| answer(&vec![row(rounds, &[0.0]); 40]).verdict), [Undecided, Same]);
}

#[test]
fn answer_names_the_pair_or_the_size_that_its_pool_would_hide() {
    let (same, at_one_size) = ([0.0; 7], at_the_largest(0.0, HALVED));
    for (others, last, rounds, pair, size) in [
        (same, [HALVED; 7], 8, Some(3), None),
        (same, at_one_size, 14, Some(3), Some(6)),
        (at_one_size, at_one_size, 4, None, Some(6)),
    ] {
        let after = |rounds| answer(&[others, others, others, last].map(|sizes| row(rounds, &sizes)));
        let early = after(rounds - 1);
        let suspects = early.parts.iter().filter(|part| part.is_suspect).map(|part| (part.row, part.size));
        assert_eq!((early.verdict, Vec::from_iter(suspects)), (Undecided, vec![(pair, size)]));
        assert_eq!((said(&after(rounds)), after(rounds).pool.typical()), ((Regression, pair, size), 0.0));
    }
}

#[test]
fn pair_that_goes_on_alone_does_not_take_over_the_pool_and_a_failed_one_does_not_hold_it_up() {
    let judged = answer(&[row(3, &[0.0]), row(3, &[0.0]), row(3, &[0.0]), row(20, &[HALVED])]);
    assert_eq!((said(&judged), judged.pool.typical()), ((Regression, Some(3), None), 0.0));
    for (is_cut_short, verdict) in [(false, Undecided), (true, Same)] {
        let judged = answer(&[row(3, &[0.0]), row(3, &[0.0]), RowValues { is_cut_short, ..row(1, &[0.0]) }]);
        assert_eq!(judged.verdict, verdict);
    }
}

#[test]
fn pair_that_is_far_worse_is_not_hidden_by_a_small_regression_of_the_others() {
    let exact = |d: f64| RowValues { is_exact: true, thresholds: Thresholds::COST, ..row(2, &[d]) };
    let told = |losses: [f64; 4]| said(&answer(&losses.map(exact)));
    assert_eq!(told([0.18, 0.18, 5.2, 0.18]), (Regression, Some(2), None));
    assert_eq!(told([0.18, 0.0, 0.0, 5.2]), (Regression, Some(3), None));
    assert_eq!(told([0.18, 0.18, 0.4, 0.18]), (Regression, None, None));
}

#[test]
fn pairs_that_differ_and_are_all_decided_settle_their_answer() {
    let judged = answer(&[row(9, &[0.04]), row(9, &[-0.14])]);
    assert_eq!((judged.pool.verdict, said(&judged)), (Undecided, (Improvement, Some(1), None)));
}

#[test]
fn exact_count_needs_no_evidence_and_no_size_of_it_is_pooled_away() {
    let exact = |sizes: &[f64]| RowValues { is_exact: true, thresholds: Thresholds::COST, ..row(2, sizes) };
    assert_eq!(said(&answer(&[exact(&[0.02]), exact(&[0.03])])), (Regression, None, None));
    assert_eq!(said(&answer(&[exact(&[0.0]), exact(&[0.0])])), (Same, None, None));
    assert_eq!(said(&answer(&[exact(&[0.0]), exact(&[0.5])])), (Regression, Some(1), None));
    assert_eq!(said(&answer(&[exact(&at_the_largest(0.0, 0.02))])), (Regression, None, Some(6)));
}

#[test]
fn chances_of_a_false_regression_add_up_to_alpha_and_a_rows_level_does_not_depend_on_the_answers() {
    for (rows, answers) in [(2, 1), (16, 4), (52, 26), (52, 0)] {
        let levels = Levels::of(&Thresholds::TIME, rows, answers, 7 * rows);
        let of_answers = if answers > 0 { answers as f64 / levels.answer } else { 0.0 };
        let sizes = (7 * (rows + answers)) as f64;
        assert!(rows as f64 / levels.row + of_answers + sizes / levels.far_size + 0.05 / 4.0 <= 0.05 + 1e-12);
        assert_eq!(levels.row, (2 * rows - 1) as f64 / 0.05);
    }
}

#[test]
fn one_wild_round_of_two_does_not_clear_a_halved_size() {
    let mut rows = vec![row(2, &[0.0; 7]); 4];
    rows[3].sizes.insert(6, [(1, HALVED), (2, -0.3)].into());
    assert_eq!(said(&answer(&rows)), (Undecided, Some(3), Some(6)));
}

/// The answer on the simulated clock, with the pairs that go on.
fn shaken(pairs: [&[f64]; 4]) -> (Verdict, Vec<usize>) {
    let sizes = |d: &[f64]| [(0, (1..).zip(d.iter().copied()).collect())].into();
    let mut rows = pairs.map(|d| RowValues { sizes: sizes(d), ..row(0, &[]) });
    super::row::give_precision(&mut rows, &[(0, 0); 4], &[vec![0, 1, 2, 3]], 0.05);
    let judged = answer(&rows);
    (judged.verdict, (0..4).filter(|pair| judged.wants(*pair)).collect())
}

#[test]
fn on_the_simulated_clock_only_pairs_that_could_change_their_answer_go_on() {
    let (same, gain, loss): (&[f64], &[f64], &[f64]) = (&[0.0; 3], &[-0.3; 3], &[0.2; 3]);
    let (near_a_gain, near_a_loss): (&[f64], &[f64]) = (&[-0.04, -0.052, -0.06], &[0.04, 0.052, 0.06]);
    assert_eq!(shaken([near_a_gain, same, gain, gain]), (Improvement, vec![]));
    assert_eq!(shaken([near_a_loss, same, gain, gain]), (Undecided, vec![0]));
    assert_eq!(shaken([near_a_loss, same, same, loss]), (Regression, vec![]));
    assert_eq!(shaken([&[0.6, 0.2, 1.0], gain, gain, loss]), (Regression, vec![0]));
}
