//! `kmatrix import`, from the files to the verdict. The readers have their own tests.

use crate::sandbox::Sandbox;

fn with_runs(sides: &[(&str, &[u32])]) -> Sandbox {
    let sandbox = Sandbox::without_guests("");
    for (side, speeds) in sides {
        for (run, speed) in speeds.iter().enumerate() {
            let table = format!("kB reclen write rewrite\n64 4 {speed} {}\n", 500 + run);
            sandbox.write(&format!("{side}/{run}.txt"), table);
        }
    }
    sandbox
}

#[test]
fn several_files_for_each_side_get_a_verdict_that_is_marked_as_unpaired() {
    let sandbox = with_runs(&[("old", &[1000, 1020, 990]), ("new", &[500, 510, 495, 505])]);
    let by_flags = "--before old/0.txt old/1.txt old/2.txt --after new/0.txt new/1.txt new/2.txt new/3.txt";
    let as_cells = by_flags.replace("--before", "").replace("--after", "");
    sandbox
        .kmatrix(&format!("import {as_cells} --out cells"))
        .exits(0)
        .says("--before and --after give a verdict");
    for (files, out) in [("old new", "by-folders"), (by_flags, "by-flags")] {
        sandbox
            .kmatrix(&format!("import {files} --out {out}"))
            .exits(0)
            .says("The imported runs are unpaired");
        let json = sandbox.kmatrix(&format!("compare {out} --json")).exits(1).json();
        let [write, rewrite] = [0, 1].map(|row| &json["answers"][row]);
        assert_eq!(
            (&json["paired"], &write["verdict"], &rewrite["verdict"]),
            (&false.into(), &"regression".into(), &"same".into())
        );
        let [change, low, high] =
            [&write["change"], &write["interval"][0], &write["interval"][1]].map(|it| it.as_f64().unwrap());
        assert!(
            (change + 0.499).abs() < 0.001 && -0.53 < low && low < change && change < high && high < -0.47,
            "{write}"
        );
    }
}

#[test]
fn two_files_for_a_side_are_too_few_for_a_verdict() {
    let sandbox = with_runs(&[("old", &[1000, 1020, 990]), ("new", &[500, 510])]);
    sandbox.kmatrix("import old new --out run").exits(0).says("2 undecided").says("at least 3 runs of each");
}

#[test]
fn failed_job_and_unused_lines_are_told_and_kept_and_the_import_succeeds() {
    let sandbox = Sandbox::without_guests("");
    sandbox.write("a.json", "{\"jobs\": [{\"jobname\": \"fill\", \"error\": 5}]}\nsum: 7 MB/s\n");
    let warning = "warning: a.json, line 2: `sum: 7 MB/s` looks like data, and is not used";
    sandbox
        .kmatrix("import a.json --out run")
        .exits(0)
        .says(warning)
        .says("`fill` failed: Input/output error (5)");
    sandbox.kmatrix("report run --format text").exits(0).says("looks like data");
    assert_eq!(sandbox.export().rows("valid=false").len(), 1);
}

#[test]
fn name_that_xml_cannot_hold_does_not_break_junit() {
    let sandbox = Sandbox::without_guests("");
    sandbox.write("a.txt", "a\u{ffff}\u{fffe}\u{1}b\nkB reclen write\n64 4 9\n");
    sandbox.kmatrix("import a.txt --out run").exits(0);
    let xml = sandbox.kmatrix("report run --format junit").exits(0).says("1 a\u{fffd}\u{fffd}").stdout;
    assert!(!xml.contains(['\u{ffff}', '\u{fffe}', '\u{1}']));
}
