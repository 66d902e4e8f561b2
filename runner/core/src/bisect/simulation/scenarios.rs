//! Small histories, each with one awkward feature, and what the search must make of them.

use super::world::{Shape, World, headline, target};
use crate::bisect::backend::Focus;
use crate::bisect::{Explored, Graph, Halt, bisect};
use crate::matrix::Clock;
use crate::record::bisection::{Side, Target};

fn line(commits: usize) -> World {
    World::new("Q3", 1, Shape::Line, commits)
}

fn blamed(explored: &Explored) -> Vec<(Side, Vec<usize>)> {
    explored.found.iter().map(|found| (found.focus.side, found.suspects.clone())).collect()
}

#[test]
fn culprit_among_commits_that_do_not_build_is_a_range_up_to_the_next_that_does() {
    let mut world = World { unbuildable: 20..24, ..line(64).plant_at(21, Side::Server, 0.5) };
    assert_eq!(blamed(&world.search(&headline(), None)), [(Side::Server, vec![20, 21, 22, 23, 24])]);
}

#[test]
fn each_side_gets_its_own_culprit_and_a_fault_of_both_together_is_searched_on_both() {
    let mut apart = line(64).plant_at(9, Side::Client, 0.7).plant_at(40, Side::Server, 0.7);
    assert_eq!(blamed(&apart.search(&headline(), None)), [(Side::Client, vec![9]), (Side::Server, vec![40])]);
    assert_eq!(
        blamed(&line(64).plant_at(64, Side::Both, 0.7).search(&headline(), None)),
        [(Side::Both, vec![64])]
    );
}

#[test]
fn on_the_simulated_clock_72_commits_take_at_most_30_boots_and_harmless_ones_blame_nobody() {
    let target = headline().on(Clock::Simulated);
    for seed in 0..20 {
        let world = || World::new("shaken", seed, Shape::Line, 72);
        let mut planted = world().plant(Side::Server, 0.7);
        assert_eq!(blamed(&planted.search(&target, None)), [(Side::Server, vec![planted.faults[0].commit])]);
        assert!(planted.boots <= 30, "{} boots with the seed {seed}", planted.boots);
        let mut slight = world().plant(Side::Client, 0.9);
        assert_eq!(blamed(&slight.search(&target, None)), [(Side::Client, vec![slight.faults[0].commit])]);
        assert!(world().search(&target, None).ruled_out.is_some());
    }
}

#[test]
fn improvement_is_no_regression_and_is_found_when_asked_for() {
    let mut world = line(64).plant_at(1, Side::Client, 1.5);
    assert!(world.search(&headline(), None).ruled_out.unwrap().contains("--find improvement"));
    assert_eq!(
        blamed(&world.search(&Target { seeks_gain: true, ..headline() }, None)),
        [(Side::Client, vec![1])]
    );
}

#[test]
fn bad_end_that_always_fails_is_bisected_on_that_failure() {
    let explored =
        World { fails: true, ..line(64).plant_at(30, Side::Server, 1.0) }.search(&headline(), None);
    assert_eq!(blamed(&explored), [(Side::Server, vec![30])]);
    assert_eq!(explored.signal.unwrap().0.to_string(), "the failure \"planted\"");
}

#[test]
fn culprit_outside_a_path_limit_is_not_blamed_on_its_neighbour() {
    let mut world = line(64).plant_at(31, Side::Client, 0.5);
    world.graph.is_candidate = (0..=64).map(|commit| commit > 0 && commit % 4 == 0).collect();
    let explored = world.search(&headline(), Some(Side::Client));
    assert!(explored.found.is_empty() && explored.unfinished.unwrap().contains("path limit"));
}

#[test]
fn host_that_hangs_now_and_then_changes_nothing_and_one_that_always_does_blames_nobody() {
    let mut world = World { hangs: 0.05, ..line(64).plant_at(17, Side::Client, 0.7) };
    assert_eq!(blamed(&world.search(&headline(), None)), [(Side::Client, vec![17])]);
    world.hangs = 1.0;
    assert!(matches!(bisect(&mut world, &Graph::line(65), &headline(), None), Err(Halt::Broken(_))));
}

#[test]
fn slow_merge_base_ends_the_search_before_any_commit_is_blamed() {
    // The good end is 0, and has been cured of what the merge base, 1, passed on to the rest.
    let mut world = line(20).plant_at(1, Side::Client, 0.5);
    world.graph.parents[1].clear();
    (world.graph.is_candidate[1], world.graph.first_in_range, world.graph.merge_bases) = (false, 2, vec![1]);
    let explored = world.search(&headline(), Some(Side::Client));
    assert!(explored.found.is_empty() && explored.unfinished.unwrap().contains("merge base"));
}

#[test]
fn lesser_regression_on_the_other_side_is_found_too() {
    let mut world = line(64).plant_at(9, Side::Client, 0.6).plant_at(40, Side::Server, 0.85);
    assert_eq!(blamed(&world.search(&headline(), None)), [(Side::Client, vec![9]), (Side::Server, vec![40])]);
}

#[test]
fn bad_end_that_is_as_fast_but_crashes_now_and_then_is_not_cleared() {
    let mut world = World { fails: true, ..line(64).plant_at(30, Side::Client, 0.3) };
    assert_eq!(blamed(&world.search(&headline(), Some(Side::Client))), [(Side::Client, vec![30])]);
    assert!(
        world
            .search(&target("throughput"), Some(Side::Client))
            .ruled_out
            .unwrap()
            .contains("alone had \"planted\"")
    );
}

/// With no fault. The first builds from commit 30 on are a tenth slower, by their layout alone.
fn unluckily_laid_out() -> World {
    let first_build = |commit: usize| Focus { side: Side::Client, other: None }.setup(commit);
    World { layouts: (30..=64).map(|commit| (first_build(commit), -0.1)).collect(), ..line(64) }
}

#[test]
fn layout_is_not_blamed_on_a_commit_unless_there_can_be_no_second_builds() {
    let explored = unluckily_laid_out().search(&headline(), Some(Side::Client));
    assert!(explored.found.is_empty() && explored.unfinished.unwrap().contains("laid out"));

    let explored =
        World { has_second_builds: false, ..unluckily_laid_out() }.search(&headline(), Some(Side::Client));
    assert_eq!(blamed(&explored), [(Side::Client, vec![30])]);
    assert!(matches!(explored.found[0].parents[0].second_builds, Some(Err(_))));
}

#[test]
fn only_a_small_change_in_time_gets_second_builds() {
    let has_them = |factor: f64, target: Target| {
        let explored = line(64).plant_at(30, Side::Client, factor).search(&target, Some(Side::Client));
        assert_eq!(blamed(&explored), [(Side::Client, vec![30])]);
        matches!(explored.found[0].parents[0].second_builds, Some(Ok(_)))
    };
    assert!(has_them(0.9, headline()));
    assert!(!has_them(0.7, headline()) && !has_them(0.9, target("rpc.client.READ")));
}
