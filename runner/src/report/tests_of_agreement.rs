//! One table of stored trials, which `check`, `watch`, `bisect`, the exit code, the mail and JUnit must judge alike.

use super::*;
use crate::cli::Exit;
use crate::store::tests::new_run;
use kmatrix_core::bisect::{
    self, Built, Candidates, Conclusion, Halt, Replay, RevisionKind, SearchProgress, Setup,
};
use kmatrix_core::matrix;
use kmatrix_core::metric::{Headline, work};
use kmatrix_core::record::bisection::{Between, Question, Scope, SearchHeader};
use kmatrix_core::record::check::{Check, CheckedKernel, Evidence, Standing};
use kmatrix_core::record::watch::{NightRun, Revision, State};
use kmatrix_core::record::{
    CaseOutcome, CaseResult, CrashKind, CrashReport, Failure, FailureKind, KernelWarning, Sample, Status,
    SuiteRun, Trial,
};
use kmatrix_core::role::Role;
use kmatrix_core::watch::{self, Past, Search};

const KERNELS: [&str; 2] = ["debian-6.1", "debian-6.12"];
const ROUNDS: u32 = 7;
const TIME: &str = "metrics: [elapsed]";
const CALLS: &str = "metrics: [rpc.client.calls]";
const SUITE: &str = "workloads: [suite: {name: job, run: ls}]";

/// Changes a trial of the new kernel.
type Plant = fn(&mut Trial);

fn set(trial: &mut Trial, metric: &str, value: f64) {
    trial.samples[0].metrics.insert(metric.into(), value);
}

/// It never repeats, so it takes the ordinary test.
fn noisy_calls(trial: &mut Trial) {
    set(trial, "rpc.client.calls", f64::from(10 + 40 * (trial.round % 3)));
}

fn error(title: &str) -> Failure {
    Failure::new(FailureKind::Error, "client", "a test", title.into())
}

/// Each has the matrix's further keys, and the kind of finding, or else `clear` or `undecided`.
const TABLE: [(&str, Plant, &str); 11] = [
    (TIME, |_| {}, "clear"),
    (
        TIME,
        |trial| {
            let report = CrashReport { kind: CrashKind::Warning, lines: vec!["WARNING: planted".into()] };
            trial.warnings.push(KernelWarning { node: "client".into(), report });
        },
        "warning",
    ),
    (
        TIME,
        |trial| {
            trial.samples.clear();
            trial.failure =
                Some(Failure { kind: FailureKind::Crash(CrashKind::Oops), ..error("BUG: planted") });
        },
        "crash",
    ),
    (
        TIME,
        |trial| (trial.samples[0].has_wrong_data, trial.samples[0].status) = (true, Status::Invalid),
        "wrong-data",
    ),
    (
        TIME,
        |trial| {
            let sample = &mut trial.samples[0];
            (sample.failure, sample.status) = (Some(Box::new(error("exit status 1"))), Status::Invalid);
            sample.metrics.clear();
        },
        "fails",
    ),
    (SUITE, |trial| trial.samples[0].suite.as_mut().unwrap().cases[0].outcome = CaseOutcome::Failed, "fails"),
    (CALLS, |trial| set(trial, "rpc.client.calls", 153.0), "more-calls"),
    (TIME, |trial| set(trial, "elapsed", 1.06), "slower"),
    (TIME, |trial| set(trial, "elapsed", 1.02), "clear"),
    // Seven rounds are enough at an alpha of 5 %, and it takes eight at 1 %.
    (CALLS, noisy_calls, "more-calls"),
    ("metrics: [rpc.client.calls]\nthresholds: {alpha: 1%}", noisy_calls, "undecided"),
];

/// The two kernels of a check, and the rounds that it stored. A bisection of them gets the same rounds.
struct Stored {
    run: Run,
    rounds: Vec<[Trial; 2]>,
    booted: usize,
    folder: tempfile::TempDir,
}

impl Stored {
    fn new(keys: &str, plant: Plant, rounds: u32) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("m.yaml");
        let command = if keys == SUITE { "" } else { "workloads: [command: {name: job, run: ls}]" };
        std::fs::write(&file, format!("server.kernel: debian-6.1\n{command}\n{keys}")).unwrap();
        let kernels = KERNELS.map(|name| CheckedKernel { name: name.into(), definition: None });
        let (matrix, between) = (file.display().to_string(), Between::Kernels(Vec::new()));
        let check = Check { matrix, sets: Vec::new(), roles: vec![Role::Client], kernels, between };
        let plan =
            matrix::load(&file, &[format!("matrix.client.kernel=[{}]", KERNELS.join(", "))]).unwrap().plan;
        let trial = |cell: usize, round: u32| {
            let sample = Sample {
                workload: "job".into(),
                test: "run".into(),
                metrics: [("elapsed".into(), 1.0), ("rpc.client.calls".into(), 0.0)].into(),
                headline: Some(Headline::of(work::ELAPSED.metric()).into()),
                ..Sample::default()
            };
            let cases =
                vec![CaseResult { name: "a".into(), outcome: CaseOutcome::Passed, output: String::new() }];
            let suite = Some(Box::new(SuiteRun { cases, ..SuiteRun::default() }));
            let sample = match keys {
                SUITE => Sample { workload: "job".into(), test: "suite".into(), suite, ..Sample::default() },
                _ => sample,
            };
            let mut trial = Trial { cell, round, samples: vec![sample], ..Trial::default() };
            if cell == 1 {
                plant(&mut trial);
            }
            trial
        };
        let rounds = Vec::from_iter((1..=rounds).map(|round| [0, 1].map(|cell| trial(cell, round))));
        let mut writer = new_run(&folder.path().join("run"), plan);
        writer.add_trials(rounds.as_flattened()).unwrap();
        writer.run.header.check = Some(check);
        Self { run: writer.run, rounds, booted: 0, folder }
    }

    fn evidence(&self) -> Vec<Evidence> {
        Report::within(&self.run, &self.run.summary().unwrap()).unwrap().outcome.evidence
    }

    /// The status of a night whose pin and tip are the two kernels.
    fn night(&mut self) -> String {
        let [pin, tip] = KERNELS.map(|name| Revision {
            commit: name.into(),
            name: name.into(),
            subject: String::new(),
            author: None,
        });
        let past = Past {
            state: Some(State { pin, reference: None, regressions: Vec::new(), told: 0 }),
            ..Past::default()
        };
        watch::night(self, &past, tip, String::new()).unwrap().0.status.to_string()
    }

    /// As the command that the check prints would.
    fn bisect(&mut self, evidence: &Evidence) -> Conclusion {
        let (check, run) = (self.run.header.check.clone().unwrap(), &self.run);
        let question =
            Question::new(check.matrix.as_ref(), &check.request(evidence), check.between, drop).unwrap();
        let header = serde_json::json!({
            "format": 1, "question": question, "host": run.header.host, "inputs": {}, "tag": "",
            "invocation": run.invocations().unwrap()[0],
        });
        let header: SearchHeader = serde_json::from_value(header).unwrap();
        let revisions = KERNELS.map(|name| bisect::Candidate::new(name.into(), String::new()));
        let candidates = Candidates::line(RevisionKind::Kernel, revisions.into());
        self.booted = 0;
        let explored = bisect::bisect(self, &candidates.graph, &question.target, question.side).unwrap();
        Conclusion::new(&explored, &candidates, &header, &Replay::default(), &|_| None, &|_, _| None)
    }
}

impl bisect::SearchBackend for Stored {
    fn build(&mut self, _: Setup) -> Result<Built, Halt> {
        Ok(Ok(()))
    }

    fn boot(&mut self, setups: &[Setup], _: &Scope) -> Result<Vec<Trial>, Halt> {
        let round = self.rounds.get(self.booted).ok_or(Halt::Undecided("the table has no more".into()))?;
        self.booted += 1;
        Ok(setups.iter().map(|setup| round[setup.client.unwrap()].clone()).collect())
    }

    fn report(&mut self, _: SearchProgress) {}
}

impl watch::NightBackend for Stored {
    fn build(&mut self, _: &Revision) -> Result<Result<(), String>> {
        Ok(Ok(()))
    }

    fn fallbacks(&mut self, _: &Revision, _: &Revision) -> Result<Vec<Revision>> {
        Ok(Vec::new())
    }

    fn compare(&mut self, old: &Revision, _: &Revision, _: u32) -> Result<NightRun> {
        let (run, host, troubles) = Default::default();
        Ok(NightRun { baseline: old.clone(), run, host, readings: self.evidence(), troubles })
    }

    fn search(&mut self, _: &[Revision; 2], symptom: &Evidence) -> Result<Search> {
        Ok(Search::of(&self.bisect(symptom), false, Default::default()))
    }

    fn has_time(&self) -> bool {
        true
    }

    fn find_again(&mut self, culprit: &Revision, _: &Revision) -> Result<Option<Revision>> {
        Ok(Some(culprit.clone()))
    }

    fn is_behind(&mut self, _: &Revision, _: &Revision) -> Result<bool> {
        Ok(false)
    }

    fn is_undone(&mut self, _: &Revision, _: &Revision) -> Result<bool> {
        Ok(false)
    }

    fn keep(&mut self, _: &State) -> Result<()> {
        Ok(())
    }
}

#[test]
fn every_command_and_output_gives_the_same_judgement_of_the_same_trials() {
    for (row, (keys, plant, expected)) in TABLE.into_iter().enumerate() {
        let mut stored = Stored::new(keys, plant, if [TIME, SUITE].contains(&keys) { 20 } else { ROUNDS });
        let (status, exit, night, subject) = match expected {
            "clear" => ("clear", Exit::Success, "ok", "1 same"),
            "undecided" => ("undecided", Exit::Undecided, "undecided", "1 undecided"),
            _ => ("regression", Exit::Regression, "regression", "1 regression"),
        };
        let is_worse = status == "regression";

        let summary = stored.run.summary().unwrap();
        let report = Report::within(&stored.run, &summary).unwrap();
        let json = serde_json::to_value(&report).unwrap();
        let kinds = Vec::from_iter(report.findings.iter().map(|finding| finding.kind.to_string()));
        assert_eq!(
            (json["status"].as_str().unwrap(), kinds.join(" ")),
            (status, if is_worse { expected } else { "" }.into()),
            "row {row}"
        );
        assert_eq!(Exit::of(&report.outcome, true), exit, "row {row}");
        save(&report).unwrap();
        let mail = std::fs::read_to_string(stored.folder.path().join("run/mail.txt")).unwrap();
        assert!(
            mail.starts_with(&format!("Subject: NFS with debian-6.12 against debian-6.1: {subject}")),
            "row {row}: {mail}"
        );
        let junit = render(&report, Format::Junit, 0).unwrap();
        assert_eq!(
            [junit.contains("<failure"), junit.contains("<error")],
            [is_worse, false],
            "row {row}: {junit}"
        );

        let evidence = stored.evidence().into_iter().min_by_key(|it| it.standing).unwrap();
        assert_eq!(evidence.standing == Standing::Worse, is_worse, "row {row}");
        let conclusion = stored.bisect(&evidence);
        let of_ends = match conclusion.outcome {
            bisect::Ending::NoRegression => "clear",
            _ if conclusion.endpoints.is_some() => "regression",
            _ => "undecided",
        };
        assert_eq!(of_ends, status, "row {row}");

        assert_eq!(stored.night(), night, "row {row}");
    }
}

#[test]
fn accepted_finding_is_shown_and_fails_nothing() {
    for (keys, plant, expected) in TABLE.into_iter().filter(|row| !["clear", "undecided"].contains(&row.2)) {
        let stored = Stored::new(keys, plant, 20);
        let summary = stored.run.summary().unwrap();
        let id = Report::within(&stored.run, &summary).unwrap().findings[0].id.clone();
        stored.run.accept(&[id].into()).unwrap();
        let report = Report::within(&stored.run, &summary).unwrap();
        assert!(report.findings[0].accepted && report.tally.starts_with("1 accepted finding"), "{expected}");
        assert_eq!(Exit::of(&report.outcome, false), Exit::Success, "{expected}");
        let junit = render(&report, Format::Junit, 0).unwrap();
        assert!(!junit.contains("<failure") && !junit.contains("<error"), "{junit}");
    }
}

#[test]
fn culprit_of_a_loss_of_6_per_cent_is_found_with_an_interval_that_leaves_out_zero() {
    let mut stored =
        Stored::new(TIME, |trial| set(trial, "elapsed", 1.06 + 0.01 * f64::from(trial.round % 3)), 80);
    let conclusion = stored.bisect(&stored.evidence()[0]);
    let [culprit] = &conclusion.culprits[..] else { panic!("{conclusion:?}") };
    assert!(culprit.revision.name == "debian-6.12" && culprit.change.interval.unwrap()[0] >= 0.0);
}

#[test]
fn night_of_a_suite_in_which_no_case_differs_is_ok() {
    assert_eq!(Stored::new(SUITE, |_| {}, 1).night(), "ok");
}
