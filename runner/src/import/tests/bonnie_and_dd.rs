use super::*;

const TEXT: &str = "\
Version VERSION     ------Sequential Output------ --Sequential Input- --Random-
                    -Per Chr- --Block-- -Rewrite- -Per Chr- --Block-- --Seeks--
Machine        Size K/sec %CP K/sec %CP K/sec %CP K/sec %CP K/sec %CP  /sec %CP
ROW
                    ------Sequential Create------ --------Random Create--------
                    -Create-- --Read--- -Delete-- -Create-- --Read--- -Delete--
              files  /sec %CP  /sec %CP  /sec %CP  /sec %CP  /sec %CP  /sec %CP
                 16   300   2 +++++ +++ +++++ +++ +++++ +++ +++++ +++   450   3
";

fn text(version: &str, row: &str) -> String {
    TEXT.replace("VERSION", version).replace("ROW", row)
}

#[test]
fn csv_of_each_format_is_read_whatever_its_name_has_in_it() {
    let by_byte = "byte-write 2G/=60, block-write 2G/=700, block-read 2G/=900, seeks=5.5 op/s";
    for (line, expected) in [
        ("1.96,1.96,a,1,2,1,17,2G,16k,60,99,700,15,+++++,+++,,,900,7,5.5,1,,,", by_byte),
        ("1.98,2.00a,a,1,2,1,17,2G,,8192,5,60,99,700,15,,,,,900,7,5.5,1", by_byte),
        ("1,98;2.00a;a,1,2;1;1,7E+09;2G;;8192;5;60;99;700;15;#NAME?;#NAME?;;;900;7;5,5;1;;", by_byte),
        ("a,1,2,2G:8k,60,99,,,,,80,98,,,,,16,300,2,,,,,,,,,,", "putc 2G/=60, getc 2G/=80, create=300 op/s"),
        ("1.97,1.97,a,1,2,1,17,,,,,,,,,,,,,,,16,,,,,300,2,40,1,,,,,,,,,,,", "create=300 op/s, stat=40 op/s"),
    ] {
        assert_eq!(
            (tables(line), titles(line)),
            (vec![expected.to_owned()], vec!["a,1,2".to_owned()]),
            "{line}"
        );
    }
    assert_eq!(metric("1.96,1.96,h,1,17,2G,,,,700,15,,,,,900,7,5.5,1,,,", "cpu.client.workload"), [0.15]);
    assert!(refusal("1.96;1.96;h;1;17;2G;;;;70.000;15;;;;;900;7;5;1;;;").contains("`70.000` is no speed"));
}

#[test]
fn text_is_read_by_its_version_and_blanks_are_the_tests_by_the_character() {
    let files = "create=300 op/s, random-delete=450 op/s";
    assert_eq!(
        clean(&text(
            "1.03e",
            "old box          2G    60  99   700  15 +++++ +++    80  98   900   7 210.5   1"
        )),
        [format!(
            "putc 2G/=60, block-write 2G/=700, getc 2G/=80, block-read 2G/=900, seeks=210.5 op/s, {files}"
        )]
    );
    assert_eq!(
        clean(&text(
            "1.97",
            "box              2G           700000  15   400   9             900   7 +++++ +++"
        )),
        [format!("block-write 2G/=700000, block-rewrite 2G/=400, block-read 2G/=900, {files}")]
    );
    let newest =
        text("2.00a", "box    2G::8192:5   60k  99  1.5g  15  400m   9 +++++ +++ +++++ +++ +++++ +++");
    assert_eq!(tables(&newest), ["byte-write 2G/=60, block-write 2G/=1572864, block-rewrite 2G/=409600"]);
    assert!(remarks(&newest)[0].starts_with("line 8: this version of bonnie++ prints wrong figures"));
    assert_eq!(
        clean(&format!("{newest}1.98,2.00a,boxes,1,17,2G,,8192,5,61,99,,,,,,,,,,")),
        ["byte-write 2G/=61"]
    );
}

#[test]
fn dd_is_read_in_each_dialect() {
    for summary in [
        "4194304 bytes (4.2 MB, 4.0 MiB) copied, 0.5 s, 8.4 MB/s",
        "4194304 bytes (4.2 MB) copied, 5e-01 seconds, 8.4 MB/s",
        "4194304 Bytes (4,2 MB, 4,0 MiB) kopiert, 0,5 s, 8,4 MB/s",
        "4194304 octets (4,2 MB) copiés, 0,500 s, 8,4 Mo/s",
        "4194304 bytes (4.0MB) copied, 0.500000 seconds, 8.0MB/s",
        "4194304 bytes transferred in 0.500000 secs (8388608 bytes/sec)",
    ] {
        let text = format!(
            "# time dd if=/dev/zero of=/mnt/x bs=1M count=4\n4+0 records in\n4+0 records out\n{summary}"
        );
        assert_eq!([clean(&text), clean(summary)], [["write 4M/1M=8192"], ["copy 4M/=8192"]], "{summary}");
    }
}

#[test]
fn dd_counts_only_its_last_word_on_each_run() {
    let summary = |mib: u64, seconds: f64| {
        format!(
            "{mib}+0 records in\n{mib}+0 records out\n{} bytes (x) copied, {seconds} s, 1 MB/s\n",
            mib << 20
        )
    };
    let progress = "1048576 bytes (1 MB) copied, 1 s, 1 MB/s\r2097152 bytes (2 MB) copied, 2 s, 1 MB/s\n";
    let command = "$ dd if=x of=/dev/null bs=1M status=progress\n";
    let text = format!("{command}{progress}{}{}{}", summary(3, 2.5), summary(8, 4.0), summary(8, 8.0));
    assert_eq!(
        (tables(&text), remarks(&text).len()),
        (vec!["read 8M/1M=2048".into(), "read 8M/1M=1024".into()], 0)
    );
    assert!(refusal(&format!("{command}{progress}")).starts_with("line 3: this is dd's progress"));
    assert!(refusal(&format!("dd if=/dev/zero of=/dev/null\n{}", summary(1, 1.0))).contains("moved nothing"));
    let full = format!("dd of=x\ndd: error writing 'x': No space left on device\n{}", summary(1, 1.0));
    let sample = &read(full.as_bytes()).unwrap().tables[0].samples[0];
    assert!(!sample.status.counts() && sample.note.ends_with("No space left on device"));
}
