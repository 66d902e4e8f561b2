//! Scripted nights on a quiet host, each with what it must tell.

use super::world::{Patch, World};
use crate::record::watch::{HistoryEntry, Regression};
use crate::stats::noise::MODELS;
use std::time::Duration;

const SLOW_WRITES: Patch = Patch::Scales([0.6, 1.0]);
const SLOW_READS: Patch = Patch::Scales([1.0, 0.6]);

/// After its first night.
fn world() -> World {
    let mut world = World::new(MODELS[0], 1, "[write, read]");
    world.budget = Duration::from_secs(3600);
    assert_eq!(said(&mut world), "first");
    world
}

/// The night's status, and its news by the subjects of their culprits.
fn said(world: &mut World) -> String {
    let Some(night) = world.night() else { return "killed".into() };
    let subject =
        |it: &Regression| it.culprit.as_ref().map_or("?".into(), |culprit| culprit.revision.subject.clone());
    let news = night.news.iter().map(|(news, it)| format!(", {news} {}", subject(it)));
    night.status.to_string() + &String::from_iter(news)
}

/// Of a night with these commits, among harmless ones.
fn after(world: &mut World, commits: &[(&'static str, Patch)]) -> String {
    world.add_harmless(2);
    for (subject, patch) in commits {
        world.commit(subject, *patch);
        world.add_harmless(2);
    }
    said(world)
}

/// Gives the new pin.
fn accept(world: &mut World, typed: &str) -> String {
    let (state, numbers) = world.past.accepting(typed).unwrap();
    let pin = state.pin.commit.clone();
    world.past.add(HistoryEntry::Accepted { date: String::new(), numbers, state: Box::new(state) });
    pin
}

fn last_remarks(world: &World) -> String {
    world.past.nights.last().unwrap().remarks.join(" ")
}

fn with_regression() -> World {
    let mut world = world();
    assert_eq!(after(&mut world, &[("a", SLOW_WRITES)]), "regression, regression a");
    world
}

#[test]
fn each_regression_is_told_once_through_a_rebase_and_a_broken_tip_and_so_is_its_fix() {
    let mut world = world();
    assert_eq!([after(&mut world, &[]), said(&mut world)], ["ok", "unchanged"]);
    assert_eq!(after(&mut world, &[("a", SLOW_WRITES)]), "regression, regression a");
    assert_eq!([said(&mut world), after(&mut world, &[])], ["unchanged", "known"]);
    world.rebase(("base", Patch::Harmless), "");
    assert_eq!(said(&mut world), "known");
    let culprit = world.past.state.as_ref().unwrap().regressions[0].culprit.clone().unwrap();
    assert!(world.is_on_the_branch(&culprit.revision) && culprit.found_as.is_some());
    world.commit("broken", Patch::Unbuildable);
    assert_eq!([said(&mut world), said(&mut world)], ["undecided", "undecided"]);
    let second = after(&mut world, &[("mend", Patch::Reverts("broken")), ("b", SLOW_WRITES)]);
    assert_eq!(second, "regression, regression b");
    assert_eq!(after(&mut world, &[("fix", Patch::Reverts("a"))]), "fixed, fixed a");
    assert_eq!(after(&mut world, &[]), "known");
    assert_eq!(after(&mut world, &[("fix", Patch::Reverts("b"))]), "fixed, fixed b");
    assert_eq!(after(&mut world, &[]), "ok");
}

#[test]
fn night_that_is_killed_at_any_point_is_finished_by_the_next_call_and_repeats_one_round_at_most() {
    let whole = with_regression().trials;
    for trials in (0..whole).step_by(7) {
        let mut world = world();
        world.killed_after = Some(trials);
        assert_eq!(
            [after(&mut world, &[("a", SLOW_WRITES)]), said(&mut world)],
            ["killed", "regression, regression a"]
        );
        assert!(world.trials < whole + whole / 3, "{} of {whole}", world.trials);
        assert_eq!(said(&mut world), "unchanged");
    }
}

#[test]
fn search_that_outlasts_the_budget_goes_on_the_next_night_while_the_branch_moves() {
    let mut world = world();
    world.add_harmless(200);
    world.commit("a", SLOW_WRITES);
    world.add_harmless(200);
    world.budget = Duration::from_secs(170);
    assert_eq!(said(&mut world), "regression, regression ?");
    world.budget = Duration::from_secs(3600);
    assert_eq!([after(&mut world, &[]), after(&mut world, &[])], ["known, culprit a", "known"]);
}

#[test]
fn budget_for_one_round_is_undecided_and_the_next_call_goes_on() {
    let mut world = world();
    world.budget = Duration::from_secs(1);
    assert_eq!(after(&mut world, &[("a", Patch::Scales([0.07, 0.07]))]), "undecided");
    world.budget = Duration::from_secs(3600);
    assert_eq!(said(&mut world), "regression, regression a");
}

#[test]
fn false_alarm_that_fresh_boots_do_not_bear_out_is_not_told() {
    let mut world = world();
    world.bad_luck = 7;
    assert_eq!(after(&mut world, &[]), "ok");
    assert!(world.past.nights[1].remarks[0].ends_with("and fresh boots ruled that out."));
}

#[test]
fn two_culprits_of_one_night_are_both_told_and_one_with_two_symptoms_is_told_once() {
    for (commits, told) in [
        (&[("a", SLOW_WRITES), ("b", Patch::Scales([1.0, 0.7]))][..], &["a", "b"][..]),
        (&[("a", SLOW_WRITES), ("b", SLOW_WRITES)], &["a", "b"]),
        (&[("a", Patch::Scales([0.6, 0.7]))], &["a"]),
    ] {
        let mut world = world();
        let night = after(&mut world, commits);
        let mut news = Vec::from_iter(night.split(", regression "));
        news[1..].sort_unstable();
        assert_eq!((news[0], &news[1..], after(&mut world, &[]).as_str()), ("regression", told, "known"));
    }
}

#[test]
fn new_culprit_that_a_rebase_puts_before_a_known_one_is_found() {
    let mut world = with_regression();
    world.rebase(("b", SLOW_WRITES), "");
    assert_eq!(said(&mut world), "regression, regression b");
}

#[test]
fn culprit_that_is_dropped_is_fixed_and_one_that_comes_back_is_told_again() {
    let mut world = with_regression();
    world.rebase(("base", Patch::Harmless), "a");
    assert_eq!(said(&mut world), "fixed, fixed a");
    assert_eq!(after(&mut world, &[("a", SLOW_WRITES)]), "regression, regression a");
}

#[test]
fn gain_is_put_down_to_one_of_two_regressions_only_if_its_size_tells_which() {
    for (second, gain, expected) in [(0.3, 0.3, "fixed, fixed b"), (0.6, 0.6, "known")] {
        let mut world = with_regression();
        assert_eq!(after(&mut world, &[("b", Patch::Scales([second, 1.0]))]), "regression, regression b");
        assert_eq!(after(&mut world, &[("remedy", Patch::Scales([1.0 / gain, 1.0]))]), expected);
    }
}

#[test]
fn part_of_a_loss_that_goes_is_no_fix_and_its_return_is_seen() {
    let mut world = with_regression();
    assert_eq!(after(&mut world, &[("remedy", Patch::Scales([1.3, 1.0]))]), "known");
    assert_eq!(after(&mut world, &[("b", Patch::Reverts("remedy"))]), "regression, regression b");
}

#[test]
fn regression_behind_a_tip_that_does_not_build_is_found() {
    let mut world = world();
    world.commit("a", SLOW_READS);
    world.commit("broken", Patch::Unbuildable);
    assert_eq!(said(&mut world), "regression, regression a");
}

#[test]
fn crash_is_a_regression_that_is_told_once_and_then_fixed() {
    let mut world = world();
    assert_eq!(after(&mut world, &[("a", Patch::Crashes)]), "regression, regression a");
    assert_eq!(after(&mut world, &[]), "known");
    assert_eq!(
        after(&mut world, &[("fix", Patch::Reverts("a")), ("b", SLOW_READS)]),
        "regression, fixed a, regression b"
    );
}

#[test]
fn accepting_a_culprit_moves_the_pin_and_leaves_the_others_open() {
    let mut world = with_regression();
    let first_tip = world.tip.to_string();
    assert_eq!(after(&mut world, &[("b", SLOW_READS)]), "regression, regression b");
    assert!(
        world.past.accepting("9").unwrap_err().to_string().ends_with("the choices are: 1 or 3, 2 or 8, all")
    );
    assert_eq!([accept(&mut world, "1"), after(&mut world, &[])], [first_tip, "known".into()]);
    assert_eq!([accept(&mut world, "all"), after(&mut world, &[])], ["12", "ok"]);
}

#[test]
fn rebase_onto_a_base_that_does_not_build_fixes_nothing() {
    let mut world = with_regression();
    let tip = world.tip;
    world.tip = 0;
    world.add_harmless(1);
    world.commit("broken", Patch::Unbuildable);
    world.commit("a", SLOW_WRITES);
    assert_eq!(said(&mut world), "undecided");
    world.tip = tip;
    assert_eq!(after(&mut world, &[]), "known");
}

#[test]
fn pin_that_crashes_is_named_and_can_be_moved() {
    let mut world = World::new(MODELS[0], 1, "[read]");
    world.commit("a", Patch::Crashes);
    assert_eq!(
        [said(&mut world), after(&mut world, &[("fix", Patch::Reverts("a"))])],
        ["first", "undecided"]
    );
    assert!(last_remarks(&world).starts_with("Only the pin had the failure \"planted\"."));
    assert_eq!([world.tip.to_string(), "ok".into()], [accept(&mut world, "all"), after(&mut world, &[])]);
}

#[test]
fn tip_that_crashes_once_by_chance_is_measured_again() {
    let mut world = world();
    world.chance_crashes = 1;
    assert_eq!(
        [after(&mut world, &[("a", SLOW_READS)]), said(&mut world)],
        ["undecided", "regression, regression a"]
    );
}

#[test]
fn crash_that_spares_a_few_boots_is_not_fixed() {
    let mut world = world();
    assert_eq!(after(&mut world, &[("a", Patch::Crashes)]), "regression, regression a");
    // So many boots of the tip are needed to compare it with the pin, and then with the reference.
    world.chance_survivals = 10;
    assert_eq!(after(&mut world, &[]), "known");
    assert_eq!(world.past.nights[2].comparison.as_ref().unwrap().readings.len(), 2);
}

#[test]
fn second_culprit_is_found_whenever_the_budget_ends() {
    for seconds in (100..700).step_by(40) {
        let mut world = world();
        world.budget = Duration::from_secs(seconds);
        let mut nights = after(&mut world, &[("a", SLOW_WRITES), ("b", SLOW_WRITES)]);
        world.budget = Duration::from_secs(3600);
        nights += &format!(", {},", said(&mut world));
        assert_eq!(
            [" a,", " b,"].map(|culprit| nights.matches(culprit).count()),
            [1, 1],
            "{seconds}: {nights}"
        );
    }
}

#[test]
fn accepted_culprit_is_not_told_again_by_a_search_that_was_left_over() {
    let mut world = with_regression();
    let regressions = &mut world.past.state.as_mut().unwrap().regressions;
    regressions.push(regressions[0].leaving(regressions[0].symptoms.clone()));
    accept(&mut world, "1");
    assert_eq!(after(&mut world, &[]), "ok");
}

#[test]
fn regression_that_an_accepted_one_has_taken_into_the_pin_is_fixed_only_by_a_gain() {
    let mut world = with_regression();
    assert_eq!(after(&mut world, &[("b", SLOW_READS)]), "regression, regression b");
    accept(&mut world, "2");
    assert_eq!(after(&mut world, &[("rewrite", Patch::Reverts("a")), ("c", SLOW_WRITES)]), "known");
    assert_eq!(after(&mut world, &[("fix", Patch::Reverts("c"))]), "fixed, fixed a");
}

#[test]
fn loss_that_outlives_its_culprit_is_said_to() {
    let mut world = with_regression();
    assert_eq!(after(&mut world, &[("rewrite", Patch::Reverts("a")), ("c", SLOW_WRITES)]), "known");
    assert!(last_remarks(&world).ends_with("Another commit may now be its cause."));
}

#[test]
fn late_symptom_of_a_known_build_is_not_put_down_to_a_newer_one() {
    let mut world = world();
    world.has_only_ends = true;
    world.commit("a", Patch::Scales([0.6, 0.7]));
    assert_eq!(said(&mut world), "regression, regression a");
    world.past.state.as_mut().unwrap().regressions[0].symptoms.truncate(1);
    assert_eq!(after(&mut world, &[]), "known");
    assert_eq!(world.past.state.unwrap().regressions[0].symptoms.len(), 2);
}

#[test]
fn pin_follows_a_gain_so_that_giving_it_back_is_a_regression() {
    let mut world = world();
    assert_eq!(after(&mut world, &[("gain", Patch::Scales([1.3, 1.0]))]), "ok");
    assert_eq!(world.past.state.as_ref().unwrap().pin.commit, world.tip.to_string());
    assert_eq!(after(&mut world, &[("a", Patch::Scales([0.77, 1.0]))]), "regression, regression a");
}

#[test]
fn gain_beside_an_open_regression_is_followed_too() {
    let mut world = with_regression();
    assert_eq!(after(&mut world, &[("gain", Patch::Scales([1.0, 1.3]))]), "known");
    assert_eq!(after(&mut world, &[("b", Patch::Scales([1.0, 0.77]))]), "regression, regression b");
}

#[test]
fn branch_that_is_reset_behind_the_pin_takes_the_pin_back() {
    let mut world = world();
    assert_eq!(after(&mut world, &[("gain", Patch::Scales([1.3, 1.0]))]), "ok");
    world.tip = 1;
    assert_eq!([said(&mut world), after(&mut world, &[])], ["first", "ok"]);
    assert_eq!(after(&mut world, &[("a", SLOW_WRITES)]), "regression, regression a");
    world.tip = 0;
    assert_eq!(said(&mut world), "fixed, fixed a");
}

#[test]
fn pin_that_gives_no_kernel_any_more_makes_an_undecided_night_and_can_be_moved() {
    let mut world = world();
    world.lost_kernels.push(0);
    assert_eq!(after(&mut world, &[]), "undecided");
    assert!(last_remarks(&world).starts_with("The pin gives no kernel any more"));
    assert_eq!(accept(&mut world, "all"), world.tip.to_string());
    assert_eq!(after(&mut world, &[]), "ok");
}

#[test]
fn crash_is_not_fixed_until_fresh_boots_have_confirmed_that() {
    let mut world = world();
    assert_eq!(after(&mut world, &[("a", Patch::Crashes)]), "regression, regression a");
    world.refuses_searches = true;
    assert_eq!(after(&mut world, &[("fix", Patch::Reverts("a"))]), "undecided");
    world.refuses_searches = false;
    assert_eq!(said(&mut world), "fixed, fixed a");
}
