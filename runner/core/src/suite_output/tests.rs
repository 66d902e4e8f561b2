use super::*;
use crate::record::FailureKind;

fn failure(kind: FailureKind, title: String) -> Failure {
    Failure::new(kind, "client", "a suite", title)
}

/// A line that starts with `2>` goes to standard error.
fn run(format: SuiteFormat, text: &str, asked: &[&str], has_crashed: bool) -> Result<SuiteRun, String> {
    let mut printed = Printed::default();
    for line in text.split_inclusive('\n') {
        let (is_error, line) = line.strip_prefix("2>").map_or((false, line), |rest| (true, rest));
        line.as_bytes().chunks(3).for_each(|bytes| printed.add(is_error, bytes));
    }
    printed.add_results(text.as_bytes());
    printed.close(|text| text.replace("hunter2", "<secret>"));
    let asked = Vec::from_iter(asked.iter().map(|name| name.to_string()));
    let crash = has_crashed.then(|| failure(FailureKind::Vanished, "gone".into()));
    read(format, &printed, &asked, crash, |title| failure(FailureKind::Error, title))
}

fn cases(format: SuiteFormat, text: &str) -> Vec<String> {
    let told = |it: &CaseResult| format!("{:?} {}: {}", it.outcome, it.name, it.output);
    run(format, text, &[], false).unwrap().cases.iter().map(told).collect()
}

#[test]
fn tap_gives_each_case_its_description_and_its_own_output() {
    let text = "\u{feff}TAP version 14\r\n1..8\r\nok 1 - plain\r\n2>rm: hunter2 is busy\nnot ok 2 - remove\n# got 1\n  ---\n\
                okay then\n2>ok 9 - on the wrong stream\nok 3 no dash # SKIP no xattrs\n    not ok 1 - subtest\nok 4 - issue #5 \\# six\n\
                not ok 5 - later # TODO one day\nok 6\nok - 7 dwarfs\nok 8 - <b>&\u{1b}[1m";
    assert_eq!(
        cases(SuiteFormat::Tap, text),
        [
            "Passed plain: ",
            "Failed remove: rm: <secret> is busy\n# got 1\n---",
            "Skipped no dash: SKIP no xattrs\nokay then\nok 9 - on the wrong stream",
            "Passed issue #5 # six: ",
            "Failed later: TODO one day",
            "Passed 6: ",
            "Passed 7 dwarfs: ",
            "Passed <b>&\\u{1b}[1m: ",
        ]
    );
}

#[test]
fn junit_names_a_case_by_its_class_only_where_two_share_a_name() {
    let text = r#"<?xml version="1.0"?><testsuites><testsuite><testcase classname="x" name="generic/001"/>
        <testcase classname="a" name="t &amp; u"><failure message="no hunter2">1 != 2</failure></testcase>
        <testcase classname="b" name="t &amp; u"><skipped/></testcase>
        <testcase name="e"><error/><system-out><![CDATA[<oops>]]></system-out></testcase></testsuite></testsuites>"#;
    assert_eq!(
        cases(SuiteFormat::Junit, text),
        [
            "Passed generic/001: ",
            "Failed a.t & u: no <secret>\n1 != 2",
            "Skipped b.t & u: ",
            "Failed e: <oops>"
        ]
    );
    let alone = run(SuiteFormat::Junit, r#"<testcase classname="a" name="t"/>"#, &["a.t"], false).unwrap();
    assert_eq!(alone.has_failed("a.t"), Some(false));
}

#[test]
fn known_suites_are_read_from_what_they_print() {
    let pynfs = "A1 st_a.testOne : RUNNING\nA1 st_a.testOne : PASS\nB2 st_b.testTwo : RUNNING\nB2 st_b.testTwo : FAILURE\n   \
                 OP_READ should\n   work\n*****\nA1 st_a.testOne : PASS\nB2 st_b.testTwo : FAILURE\n   OP_READ should\n   work\n\
                 C3 st_c.testThree : OMIT\n   Dependency B2\nD4 st_d.testFour : UNSUPPORTED\n*****\nOf those: 1 Skipped";
    assert_eq!(
        cases(SuiteFormat::Pynfs, pynfs),
        ["Passed A1: ", "Failed B2: OP_READ should work", "Skipped C3: Dependency B2", "Warned D4: "]
    );
    let fstests = "FSTYP -- nfs\ngeneric/001        3s\ngeneric/002  1s ...  2s\ngeneric/003       [not run] no atime\n\
                   generic/004       - output mismatch\n    -yes\n    +no\nRan: generic/001\nFailures: generic/004";
    assert_eq!(
        cases(SuiteFormat::Fstests, fstests),
        [
            "Passed generic/001: ",
            "Passed generic/002: ",
            "Skipped generic/003: [not run] no atime",
            "Failed generic/004: - output mismatch\n-yes\n+no"
        ]
    );
    let pjdfstest = "a::b    ok\na::c    FAILED\n\tleft != right\na::d    skipped\n\nSummary: 1 failed\n2>Error: Some tests";
    assert_eq!(
        cases(SuiteFormat::Pjdfstest, pjdfstest),
        ["Passed a::b: ", "Failed a::c: left != right", "Skipped a::d: "]
    );
}

#[test]
fn crash_is_placed_as_closely_as_the_output_allows() {
    let place = |format, text| run(format, text, &[], true).unwrap().ending.unwrap().place;
    assert_eq!(place(SuiteFormat::Tap, "ok 1 - a\n"), EndPlace::After(Some("a".into())));
    assert_eq!(place(SuiteFormat::Tap, "# case: a\n# case: b\nok 1 - a\n"), EndPlace::In("b".into()));
    assert_eq!(
        place(SuiteFormat::Fstests, "generic/001  3s\ngeneric/002   "),
        EndPlace::In("generic/002".into())
    );
    assert_eq!(place(SuiteFormat::Pynfs, "# case: A1\n"), EndPlace::BetweenCases);
    assert_eq!(place(SuiteFormat::Junit, ""), EndPlace::Anywhere);
    let bailed = run(SuiteFormat::Tap, "ok 1 - a\nBail out! no server\nok 2 - b", &[], false).unwrap();
    assert_eq!((bailed.cases.len(), &*bailed.ending.unwrap().failure.title), (1, "it bailed out: no server"));
}

#[test]
fn useless_output_is_refused_with_its_cause() {
    let many = "ok\n".repeat(MOST_CASES + 1);
    for (format, text, why) in [
        (SuiteFormat::Tap, "", "printed nothing"),
        (SuiteFormat::Tap, "\u{0}\u{1}garbage", "no line of TAP"),
        (SuiteFormat::Tap, &many, "limit of 250000 cases"),
        (SuiteFormat::Tap, &"\n".repeat(1_100_000), "limit of 64M"),
        (SuiteFormat::Junit, " ", "wrote no JUnit"),
        (SuiteFormat::Junit, "<testsuite><testcase", "is not XML"),
        (SuiteFormat::Junit, &"<a>".repeat(100_000), "is not XML"),
        (SuiteFormat::Junit, "<testsuite/>", "no result for any case"),
    ] {
        assert!(run(format, text, &[], false).unwrap_err().contains(why), "{why}");
    }
    assert!(run(SuiteFormat::Tap, "1..0 # SKIP all", &[], false).unwrap().cases.is_empty());
}
