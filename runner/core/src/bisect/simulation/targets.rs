//! Holds the search to its targets, over many seeds: how often it is right, and what it spends.
//!
//! `CASE=text` picks the cases that have that text in their names.

use super::world::{Fault, Shape, World, headline, target};
use crate::bisect::range::Found;
use crate::bisect::{StepAnswer, Stepper};
use crate::record::bisection::{Side, Target};

const COMMITS: usize = 1024;
const CLIENT: Option<Side> = Some(Side::Client);

/// Of one bisection, or the mean of many.
#[derive(Debug, Clone, Copy)]
struct Score {
    right: f64,
    wrong: f64,
    builds: f64,
    boots: f64,
}

/// The limits of a case that has no others: it seldom blames the wrong commit.
const ANY: Score = Score { right: 0.0, wrong: 0.01, builds: f64::INFINITY, boots: f64::INFINITY };

impl Score {
    fn mean(scores: &[Self]) -> Self {
        let mean = |of: fn(&Self) -> f64| scores.iter().map(of).sum::<f64>() / scores.len() as f64;
        Self {
            right: mean(|score| score.right),
            wrong: mean(|score| score.wrong),
            builds: mean(|score| score.builds),
            boots: mean(|score| score.boots),
        }
    }

    fn is_within(self, limits: Self) -> bool {
        self.right >= limits.right
            && self.wrong <= limits.wrong
            && self.builds <= limits.builds
            && self.boots <= limits.boots
    }
}

/// It is right if it finds every fault and nothing else, or no regression where there is none. A fault that
/// cannot be run counts as found if it is in a range.
fn searched(mut world: World, target: &Target, side: Option<Side>) -> Score {
    let explored = world.search(target, side);
    let blames = |found: &Found, fault: &Fault| found.suspects.contains(&fault.commit);
    let is_wrong = explored.found.iter().any(|found| !world.faults.iter().any(|fault| blames(found, fault)));
    let is_hidden = |fault: &Fault| {
        let mut needed = world.graph.parents[fault.commit].iter().chain([&fault.commit]);
        needed.any(|commit| world.unbuildable.contains(commit) || world.unbootable.contains(commit))
    };
    let is_found = |fault: &Fault| {
        let mut blaming = explored.found.iter().filter(|found| blames(found, fault));
        blaming.any(|found| found.suspects.len() == 1 || is_hidden(fault))
    };
    let is_right = !is_wrong
        && world.faults.iter().all(is_found)
        && explored.ruled_out.is_some() == world.faults.is_empty();
    Score {
        right: is_right.into(),
        wrong: is_wrong.into(),
        builds: explored.builds as f64,
        boots: explored.boots as f64,
    }
}

fn on_client(world: World) -> Score {
    searched(world, &headline(), CLIENT)
}

/// As `git bisect run` would on a line of commits.
fn stepped(mut world: World) -> Score {
    let (graph, culprit) = (world.graph.clone(), world.faults[0].commit);
    let (mut good, mut bad, mut skipped, mut builds) = (0, graph.bad, Vec::new(), 2.0);
    if let Ok(mut stepper) = Stepper::new(&mut world, &graph, &headline(), CLIENT) {
        while let Some(next) = (good + 1..bad)
            .filter(|commit| !skipped.contains(commit))
            .min_by_key(|commit| commit.abs_diff((good + bad) / 2))
        {
            builds += 1.0;
            match stepper.judge(next).unwrap() {
                StepAnswer::Good(_) => good = next,
                StepAnswer::Bad(_) => bad = next,
                StepAnswer::Skip(_) => skipped.push(next),
            }
        }
    }
    let blames_one = good + 1 == bad;
    Score {
        right: (blames_one && bad == culprit).into(),
        wrong: (blames_one && bad != culprit).into(),
        builds,
        boots: world.boots as f64,
    }
}

struct Case {
    name: String,
    /// The least share that must be right, and the most of the rest on average.
    limits: Score,
    run: Box<dyn Fn(u64) -> Score>,
}

fn case(name: impl Into<String>, limits: Score, run: impl Fn(u64) -> Score + 'static) -> Case {
    Case { name: name.into(), limits, run: Box::new(run) }
}

fn cases() -> Vec<Case> {
    use Shape::{Line, Merges};
    let sound = |model, seed, shape| World::new(model, seed, shape, COMMITS);
    let slowed = move |model, seed, shape, factor| sound(model, seed, shape).plant(Side::Client, factor);
    let either_shape = |seed: u64| if seed.is_multiple_of(2) { Merges } else { Line };
    let right = |right| Score { right, ..ANY };

    let mut cases = Vec::new();
    for (model, boots) in [("L8", 100.0), ("UGLY", 170.0)] {
        for (name, shape) in [("a line", Line), ("merges", Merges)] {
            let run = move |seed| on_client(slowed(model, seed, shape, 0.8));
            cases.push(case(
                format!("−20 %, {model}, {name}"),
                Score { builds: 15.0, boots, ..right(0.98) },
                run,
            ));
        }
        let run = move |seed| on_client(sound(model, seed, Merges));
        cases.push(case(format!("no regression, {model}"), right(0.7), run));
    }
    for model in ["Q3", "L15", "AR", "STEP", "OUT", "BI"] {
        let run = move |seed| on_client(slowed(model, seed, Merges, 0.8));
        cases.push(case(
            format!("−20 %, {model}, merges"),
            if model == "L15" { ANY } else { right(0.95) },
            run,
        ));
    }
    for percent in [1.0, 2.0] {
        let run = move |seed| on_client(World { bias: percent / 100.0, ..slowed("Q3", seed, Merges, 0.9) });
        cases.push(case(format!("−10 %, Q3, each build off by {percent} %"), ANY, run));
    }
    cases.extend([
        case("−20 %, L8, 60 commits do not build and 20 do not boot", right(0.95), move |seed| {
            let mut world = slowed("L8", seed, either_shape(seed), 0.8);
            (world.unbuildable, world.unbootable) = (world.stretch(60), world.stretch(20));
            on_client(world)
        }),
        case("−20 % twice, L8", right(0.7), move |seed| {
            on_client(slowed("L8", seed, either_shape(seed), 0.8).plant(Side::Client, 0.8))
        }),
        case("−20 %, L8, side unknown", right(0.95), move |seed| {
            let side = [Side::Client, Side::Server, Side::Both][usize::try_from(seed % 3).unwrap()];
            searched(sound("L8", seed, Merges).plant(side, 0.8), &headline(), None)
        }),
        case("twice the READ calls", Score { builds: 15.0, boots: 30.0, ..right(0.99) }, move |seed| {
            searched(slowed("UGLY", seed, Merges, 0.5), &target("rpc.client.READ"), CLIENT)
        }),
        case("a failure in 30 % of boots", right(0.95), move |seed| {
            searched(World { fails: true, ..slowed("L8", seed, Merges, 0.3) }, &target("failure"), CLIENT)
        }),
        case("git's driver, −20 %, L8", right(0.97), move |seed| stepped(slowed("L8", seed, Line, 0.8))),
    ]);
    cases
}

/// The error lists the cases.
fn cases_with(text: &str) -> Result<Vec<Case>, String> {
    let (chosen, others): (Vec<Case>, Vec<Case>) =
        cases().into_iter().partition(|case| case.name.contains(text));
    if chosen.is_empty() {
        let names: Vec<&str> = others.iter().map(|case| case.name.as_str()).collect();
        return Err(format!("CASE={text} is in the name of no case. They are:\n  {}", names.join("\n  ")));
    }
    Ok(chosen)
}

#[test]
#[ignore = "slow: 40,000 simulated bisections"]
fn bisection_meets_its_targets_on_every_noise_model() {
    let wanted = std::env::var_os("CASE").unwrap_or_default();
    let chosen = cases_with(&wanted.to_string_lossy()).unwrap_or_else(|why| panic!("{why}"));
    println!("| Case | right | wrong | builds | boots |\n|---|---|---|---|---|");
    let (mut misses, mut wrong) = (Vec::new(), 0.0);
    for Case { name, limits, run } in chosen {
        let score = Score::mean(&(0..2000).map(run).collect::<Vec<_>>());
        println!(
            "| {name} | {:.1} % | {:.2} % | {:.1} | {:.0} |",
            score.right * 100.0,
            score.wrong * 100.0,
            score.builds,
            score.boots
        );
        if !score.is_within(limits) {
            misses.push(name);
        }
        wrong += score.wrong / cases().len() as f64;
    }
    assert!(misses.is_empty(), "these miss their targets: {misses:?}");
    assert!(wrong <= ANY.wrong, "the share of wrong blame over all cases is {wrong}");
}

#[test]
fn few_seeds_blame_no_wrong_commit_and_leave_only_these_incomplete() {
    let mut undecided = Vec::new();
    for (Case { name, run, .. }, seed) in cases().iter().flat_map(|case| (0..3).map(move |seed| (case, seed)))
    {
        let score = run(seed);
        assert_eq!(score.wrong, 0.0, "{name}, seed {seed}");
        undecided.extend((score.right == 0.0).then(|| format!("{name}, seed {seed}")));
    }
    let expected = [
        "no regression, UGLY, seed 1",
        "−10 %, Q3, each build off by 2 %, seed 1",
        "−10 %, Q3, each build off by 2 %, seed 2",
        "−20 % twice, L8, seed 1",
    ];
    assert_eq!(undecided, expected);
}

#[test]
fn mistyped_case_is_refused_with_the_list_of_cases() {
    assert_eq!(cases_with("READ").map(|chosen| chosen.len()), Ok(1));
    assert!(cases_with("RAED").is_err_and(|why| why.contains("\n  twice the READ calls\n")));
}
