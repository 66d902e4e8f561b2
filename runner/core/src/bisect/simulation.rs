//! Drives the real search through models of a noisy host and of a history, and holds it to its targets.

use super::graph::Graph;
use super::probe::{Bench, Halt, News, Setup, Side};
use super::search::{Findings, bisect};
use super::signal::{Aim, Scope};
use super::step::{Answer, Stepper};
use crate::stats::noise::{Host, MODELS};
use crate::stats::verdict::Thresholds;
use crate::record::{Failure, FailureKind, Sample, Trial};
use fastrand::Rng;
use std::collections::BTreeMap;

const COMMITS: usize = 1024;

/// Topic branches of up to 24 commits fork from some way back, and are merged one after another.
fn merge_heavy(dice: &mut Rng) -> Graph {
    let (mut parents, mut mainline) = (vec![vec![]], vec![0]);
    while parents.len() < COMMITS {
        let mut tip = mainline[mainline.len() - 1 - dice.usize(..mainline.len().min(20))];
        for _ in 0..dice.usize(1..=24) {
            parents.push(vec![tip]);
            tip = parents.len() - 1;
        }
        parents.push(vec![mainline[mainline.len() - 1], tip]);
        mainline.push(parents.len() - 1);
    }
    Graph { parents: parents.clone(), ..Graph::line(parents.len()) }
}

struct Fault {
    commit: usize,
    has: Vec<bool>,
    /// `Both` shows only when the client and the server have it.
    side: Side,
    /// On the speed, or else the share of boots that fail.
    factor: f64,
}

struct World {
    graph: Graph,
    host: Host,
    faults: Vec<Fault>,
    fails: bool,
    unbuildable: std::ops::Range<usize>,
    unbootable: std::ops::Range<usize>,
    /// The share of any kernel's boots that hang.
    hangs: f64,
    bias: f64,
    layouts: BTreeMap<Setup, f64>,
}

impl World {
    fn new(model: &str, seed: u64, merges: bool) -> Self {
        let mut host = Host::new(MODELS.into_iter().find(|known| known.name == model).unwrap(), seed);
        let graph = if merges { merge_heavy(&mut host.dice) } else { Graph::line(COMMITS + 1) };
        let (faults, layouts) = Default::default();
        Self {
            graph,
            host,
            faults,
            fails: false,
            unbuildable: 0..0,
            unbootable: 0..0,
            hangs: 0.0,
            bias: 0.0,
            layouts,
        }
    }

    fn plant_at(mut self, commit: usize, side: Side, factor: f64) -> Self {
        self.faults.push(Fault { commit, has: self.graph.descent(commit), side, factor });
        self
    }

    fn plant(mut self, side: Side, factor: f64) -> Self {
        let commit = self.host.dice.usize(1..=self.graph.bad);
        self.plant_at(commit, side, factor)
    }

    fn stretch(&mut self, length: usize) -> std::ops::Range<usize> {
        let start = self.host.dice.usize(1..self.graph.bad - length);
        start..start + length
    }

    fn search(&mut self, aim: &Aim, side: Option<Side>) -> Findings {
        let graph = self.graph.clone();
        bisect(self, &graph, aim, side).unwrap()
    }

    fn trial(&mut self, setup: Setup) -> Trial {
        let shows = |fault: &&Fault| {
            let [client, server] = setup.map(|revision| revision.is_some_and(|revision| fault.has[revision]));
            [client, server, client && server][fault.side as usize]
        };
        let (faults, factor) = (
            self.faults.iter().filter(shows).count(),
            self.faults.iter().filter(shows).map(|fault| fault.factor).product::<f64>(),
        );
        let failed = |kind, title: &str| {
            let (node, during, excerpt) = Default::default();
            Trial {
                failure: Some(Failure { kind, node, during, title: title.into(), excerpt }),
                ..Trial::default()
            }
        };
        if setup.iter().flatten().any(|revision| self.unbootable.contains(revision))
            || self.host.dice.f64() < self.hangs
        {
            return failed(FailureKind::Hang, "");
        }
        if self.fails && faults > 0 && self.host.dice.f64() < factor {
            return failed(FailureKind::Vanished, "planted");
        }
        let factor = if self.fails { 1.0 } else { factor };
        let layout = self.bias * self.host.normal();
        let noise = *self.layouts.entry(setup).or_insert(layout) + self.host.boot() + self.host.sample();
        let metrics = [
            ("throughput".into(), factor * noise.exp()),
            ("rpc.client.READ".into(), 128.0 / factor + f64::from(self.host.dice.u8(..2))),
        ];
        Trial { samples: vec![Sample { metrics: metrics.into(), ..Sample::default() }], ..Trial::default() }
    }
}

impl Bench for World {
    fn build(&mut self, setup: Setup) -> Result<Result<(), String>, Halt> {
        Ok(if setup.iter().flatten().any(|revision| self.unbuildable.contains(revision)) {
            Err(String::new())
        } else {
            Ok(())
        })
    }

    fn boot(&mut self, setups: &[Setup], _: &Scope) -> Result<Vec<Trial>, Halt> {
        let mut order: Vec<usize> = (0..setups.len()).collect();
        self.host.dice.shuffle(&mut order);
        let trials: BTreeMap<usize, Trial> =
            order.into_iter().map(|index| (index, self.trial(setups[index]))).collect();
        Ok(trials.into_values().collect())
    }

    fn tell(&mut self, _: News) {}
}

fn aim(metric: &str) -> Aim {
    Aim {
        metric: Some(metric.to_owned()).filter(|metric| !metric.is_empty()),
        title: None,
        seeks_gain: false,
        thresholds: Thresholds::TIME,
    }
}

#[derive(Debug, Default)]
struct Score {
    right: f64,
    wrong: f64,
    builds: f64,
    boots: f64,
}

/// Right is every fault and nothing else, a fault that cannot be run being in a range; or no regression where there is none.
fn searched(mut world: World, metric: &str, side: Option<Side>) -> Score {
    let findings = world.search(&aim(metric), side);
    let blames = |found: &super::range::Found, fault: &Fault| found.suspects.contains(&fault.commit);
    let is_wrong = findings.found.iter().any(|found| !world.faults.iter().any(|fault| blames(found, fault)));
    let is_hidden = |fault: &Fault| {
        let mut needed = world.graph.parents[fault.commit].iter().chain([&fault.commit]);
        needed.any(|commit| world.unbuildable.contains(commit) || world.unbootable.contains(commit))
    };
    let is_found = |fault: &Fault| {
        findings
            .found
            .iter()
            .any(|found| blames(found, fault) && (found.suspects.len() == 1 || is_hidden(fault)))
    };
    let is_right = !is_wrong
        && world.faults.iter().all(is_found)
        && findings.ruled_out.is_some() == world.faults.is_empty();
    Score {
        right: is_right.into(),
        wrong: is_wrong.into(),
        builds: findings.builds as f64,
        boots: findings.boots as f64,
    }
}

/// As `git bisect run` would on a line of commits.
fn driven(mut world: World) -> Score {
    struct Counting<'a>(&'a mut World, f64);
    impl Bench for Counting<'_> {
        fn build(&mut self, setup: Setup) -> Result<Result<(), String>, Halt> {
            self.0.build(setup)
        }
        fn boot(&mut self, setups: &[Setup], scope: &Scope) -> Result<Vec<Trial>, Halt> {
            self.1 += setups.len() as f64;
            self.0.boot(setups, scope)
        }
        fn tell(&mut self, _: News) {}
    }
    let (graph, culprit) = (world.graph.clone(), world.faults[0].commit);
    let (mut good, mut bad, mut skipped, mut builds) = (0, graph.bad, Vec::new(), 2.0);
    let mut bench = Counting(&mut world, 0.0);
    if let Ok(Ok(mut stepper)) = Stepper::new(&mut bench, &graph, &aim(""), Some(Side::Client)) {
        while let Some(next) = (good + 1..bad)
            .filter(|commit| !skipped.contains(commit))
            .min_by_key(|commit| commit.abs_diff((good + bad) / 2))
        {
            builds += 1.0;
            match stepper.judge(next).unwrap() {
                Answer::Good(_) => good = next,
                Answer::Bad(_) => bad = next,
                Answer::Skip(_) => skipped.push(next),
            }
        }
    }
    let blames_one = good + 1 == bad;
    Score {
        right: (blames_one && bad == culprit).into(),
        wrong: (blames_one && bad != culprit).into(),
        builds,
        boots: bench.1,
    }
}

/// What is simulated, the least share that must be right, and the most builds, boots and wrong blame on average.
struct Case(String, Box<dyn Fn(u64) -> Score + Sync>, f64, [f64; 3]);

fn cases() -> Vec<Case> {
    const CLIENT: Option<Side> = Some(Side::Client);
    const ANY: [f64; 3] = [f64::INFINITY, f64::INFINITY, 0.01];
    let drop = |model, seed, merges, factor| World::new(model, seed, merges).plant(Side::Client, factor);
    let mut cases = Vec::new();
    let mut add = |name: &str, right, most, run: Box<dyn Fn(u64) -> Score + Sync>| {
        cases.push(Case(name.into(), run, right, most))
    };
    for (model, boots) in [("L8", 100.0), ("UGLY", 170.0)] {
        for (shape, merges) in [("a line", false), ("merges", true)] {
            add(
                &format!("−20 %, {model}, {shape}"),
                0.98,
                [15.0, boots, 0.01],
                Box::new(move |seed| searched(drop(model, seed, merges, 0.8), "", CLIENT)),
            );
        }
        add(
            &format!("no regression, {model}"),
            0.7,
            ANY,
            Box::new(move |seed| searched(World::new(model, seed, true), "", CLIENT)),
        );
    }
    for model in ["Q3", "L15", "AR", "STEP", "OUT", "BI"] {
        let right = if model == "L15" { 0.0 } else { 0.95 };
        add(
            &format!("−20 %, {model}, merges"),
            right,
            ANY,
            Box::new(move |seed| searched(drop(model, seed, true, 0.8), "", CLIENT)),
        );
    }
    for (percent, wrong) in [(1.0, 0.01), (2.0, 0.06)] {
        let run =
            move |seed| searched(World { bias: percent / 100.0, ..drop("Q3", seed, true, 0.9) }, "", CLIENT);
        add(
            &format!("−10 %, Q3, each build off by {percent} %"),
            0.0,
            [f64::INFINITY, f64::INFINITY, wrong],
            Box::new(run),
        );
    }
    add(
        "−20 %, L8, 60 commits do not build and 20 do not boot",
        0.95,
        ANY,
        Box::new(move |seed| {
            let mut world = drop("L8", seed, seed % 2 == 0, 0.8);
            (world.unbuildable, world.unbootable) = (world.stretch(60), world.stretch(20));
            searched(world, "", CLIENT)
        }),
    );
    add(
        "−20 % twice, L8",
        0.7,
        ANY,
        Box::new(move |seed| {
            searched(drop("L8", seed, seed % 2 == 0, 0.8).plant(Side::Client, 0.8), "", CLIENT)
        }),
    );
    add(
        "−20 %, L8, side unknown",
        0.95,
        ANY,
        Box::new(|seed| {
            let side = [Side::Client, Side::Server, Side::Both][usize::try_from(seed % 3).unwrap()];
            searched(World::new("L8", seed, true).plant(side, 0.8), "", None)
        }),
    );
    add(
        "twice the READ calls",
        0.99,
        [15.0, 30.0, 0.01],
        Box::new(move |seed| searched(drop("UGLY", seed, true, 0.5), "rpc.client.READ", CLIENT)),
    );
    add(
        "a failure in 30 % of boots",
        0.95,
        ANY,
        Box::new(move |seed| {
            searched(World { fails: true, ..drop("L8", seed, true, 0.3) }, "failure", CLIENT)
        }),
    );
    add("git's driver, −20 %, L8", 0.97, ANY, Box::new(move |seed| driven(drop("L8", seed, false, 0.8))));
    cases
}

/// `slack` widens each target by what chance alone can do with few seeds. `CASE=word` picks some cases.
fn check(seeds: u32, slack: f64) {
    println!("| Case | right | wrong | builds | boots |\n|---|---|---|---|---|");
    let is_wanted = |case: &Case| case.0.contains(&std::env::var("CASE").unwrap_or_default());
    let (mut misses, mut wrong) = (Vec::new(), 0.0);
    for Case(name, run, least_right, [most_builds, most_boots, most_wrong]) in
        cases().into_iter().filter(is_wanted)
    {
        let scores: Vec<Score> = (0..seeds.into()).map(run).collect();
        let mean = |of: fn(&Score) -> f64| scores.iter().map(of).sum::<f64>() / f64::from(seeds);
        let score = Score {
            right: mean(|s| s.right),
            wrong: mean(|s| s.wrong),
            builds: mean(|s| s.builds),
            boots: mean(|s| s.boots),
        };
        println!(
            "| {name} | {:.1} % | {:.2} % | {:.1} | {:.0} |",
            score.right * 100.0,
            score.wrong * 100.0,
            score.builds,
            score.boots
        );
        let is_thrifty =
            score.builds <= most_builds * (1.0 + slack) && score.boots <= most_boots * (1.0 + slack);
        misses.extend(
            (score.right < least_right - slack || score.wrong > most_wrong + slack || !is_thrifty)
                .then_some(name),
        );
        wrong += score.wrong / cases().len() as f64;
    }
    assert!(misses.is_empty() && wrong <= 0.01 + slack / 20.0, "{misses:?}, {wrong}");
}

#[test]
fn bisection_meets_its_targets_on_a_few_seeds() {
    check(3, 0.5);
}

#[test]
#[ignore = "slow: 40,000 simulated bisections"]
fn bisection_meets_its_targets_on_every_noise_model() {
    check(2000, 0.0);
}

fn line(commits: usize) -> World {
    World { graph: Graph::line(commits + 1), ..World::new("Q3", 1, false) }
}

fn blamed(findings: &Findings) -> Vec<(Side, Vec<usize>)> {
    findings.found.iter().map(|found| (found.focus.side, found.suspects.clone())).collect()
}

#[test]
fn culprit_among_commits_that_do_not_build_is_a_range_up_to_the_next_that_does() {
    let mut world = World { unbuildable: 20..24, ..line(64).plant_at(21, Side::Server, 0.5) };
    assert_eq!(blamed(&world.search(&aim(""), None)), [(Side::Server, vec![20, 21, 22, 23, 24])]);
}

#[test]
fn each_side_gets_its_own_culprit_and_a_fault_of_both_together_is_searched_on_both() {
    let mut apart = line(64).plant_at(9, Side::Client, 0.7).plant_at(40, Side::Server, 0.7);
    assert_eq!(blamed(&apart.search(&aim(""), None)), [(Side::Client, vec![9]), (Side::Server, vec![40])]);
    assert_eq!(
        blamed(&line(64).plant_at(64, Side::Both, 0.7).search(&aim(""), None)),
        [(Side::Both, vec![64])]
    );
}

#[test]
fn improvement_is_no_regression_and_is_found_when_asked_for() {
    let mut world = line(64).plant_at(1, Side::Client, 1.5);
    assert!(world.search(&aim(""), None).ruled_out.unwrap().contains("--find improvement"));
    assert_eq!(blamed(&world.search(&Aim { seeks_gain: true, ..aim("") }, None)), [(Side::Client, vec![1])]);
}

#[test]
fn bad_end_that_always_fails_is_bisected_on_that_failure() {
    let findings = World { fails: true, ..line(64).plant_at(30, Side::Server, 1.0) }.search(&aim(""), None);
    assert_eq!(blamed(&findings), [(Side::Server, vec![30])]);
    assert_eq!(findings.signal.unwrap().0.to_string(), "the failure \"planted\"");
}

#[test]
fn culprit_outside_a_path_limit_is_not_blamed_on_its_neighbour() {
    let mut world = line(64).plant_at(31, Side::Client, 0.5);
    world.graph.is_candidate = (0..=64).map(|commit| commit > 0 && commit % 4 == 0).collect();
    let findings = world.search(&aim(""), Some(Side::Client));
    assert!(findings.found.is_empty() && findings.unfinished.unwrap().contains("path limit"));
}

#[test]
fn host_that_hangs_now_and_then_changes_nothing_and_one_that_always_does_blames_nobody() {
    let mut world = World { hangs: 0.05, ..line(64).plant_at(17, Side::Client, 0.7) };
    assert_eq!(blamed(&world.search(&aim(""), None)), [(Side::Client, vec![17])]);
    world.hangs = 1.0;
    assert!(matches!(bisect(&mut world, &Graph::line(65), &aim(""), None), Err(Halt::Broken(_))));
}

#[test]
fn slow_merge_base_ends_the_search_before_any_commit_is_blamed() {
    // The good end is 0, and has been cured of what the merge base, 1, passed on to the rest.
    let mut world = line(20).plant_at(1, Side::Client, 0.5);
    world.graph.parents[1].clear();
    (world.graph.is_candidate[1], world.graph.first_in_range, world.graph.merge_bases) = (false, 2, vec![1]);
    let findings = world.search(&aim(""), Some(Side::Client));
    assert!(findings.found.is_empty() && findings.unfinished.unwrap().contains("merge base"));
}

#[test]
fn lesser_regression_on_the_other_side_is_found_too() {
    let mut world = line(64).plant_at(9, Side::Client, 0.6).plant_at(40, Side::Server, 0.85);
    assert_eq!(blamed(&world.search(&aim(""), None)), [(Side::Client, vec![9]), (Side::Server, vec![40])]);
}

#[test]
fn bad_end_that_is_as_fast_but_crashes_now_and_then_is_not_cleared() {
    let mut world = World { fails: true, ..line(64).plant_at(30, Side::Client, 0.3) };
    assert_eq!(blamed(&world.search(&aim(""), Some(Side::Client))), [(Side::Client, vec![30])]);
    assert!(
        world
            .search(&aim("throughput"), Some(Side::Client))
            .ruled_out
            .unwrap()
            .contains("alone had \"planted\"")
    );
}
