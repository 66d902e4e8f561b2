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
    let csv = "1.98,2.00a,boxes,1,17,2G,,8192,5,60,99,1600000,15,409700,9,,,,,,";
    assert_eq!(clean(&format!("{newest}{csv}")), tables(csv));
    assert_eq!(tables(&format!("{newest}{}", csv.replace("409700", "309700"))).len(), 2);
}

#[test]
fn wrapped_row_is_joined_and_a_damaged_line_is_not_taken_for_another_format() {
    let row = "box 2G 60 99 700 15 400 9 80 98 900 7 210.5 1";
    for cut in [" 900", " 210.5"] {
        assert_eq!(clean(&text("1.96", &row.replace(cut, &format!("\n{cut}")))), tables(&text("1.96", row)));
    }
    let damaged = format!("n/a,2.00a,h,1,17,2G,,8192,5,60,99,700,15,,,,,900,7,5.5,1{}", ",".repeat(29));
    assert!(refusal(&damaged).contains("looks like data"));
    assert!(refusal("1.98,2.00a,h,1,17,2G,,8192,5,,,+++++,+++,,,,,,,,").contains("too fast for bonnie++"));
}

#[test]
fn each_dd_goes_by_its_own_command() {
    let result = "1+0 records in\n1+0 records out\n1024 bytes (1.0 kB) copied, 0.5 s, 2.0 kB/s\n";
    for commands in [
        "$ dd if=/dev/zero of=x; sync; dd if=x of=/dev/null\nRESULTRESULT",
        "dd if=/dev/zero\nof=x\ndd < x > /dev/null\nRESULTRESULT",
        "I ran dd if=a of=b.\ntar c . | dd of=x\nRESULTreal 0m1s\ncat x | /bin/dd of=/dev/null\nRESULT",
    ] {
        assert_eq!(clean(&commands.replace("RESULT", result)), ["write 1K/1K=2, read 1K/1K=2"], "{commands}");
    }
    let text = format!("dd if=/dev/zero of=x\n{result}And back\n{}", result.replace("1024", "2048"));
    assert_eq!(tables(&text), ["write 1K/1K=2, write 2K/2K=4"]);
    assert_eq!(remarks(&text), ["line 8: this has no command of its own, and is taken as another `write`"]);
}

#[test]
fn dd_is_read_in_each_dialect() {
    for summary in [
        "4194304 bytes (4.2 MB, 4.0 MiB) copied, 0.5 s, 8.4 MB/s",
        "4194304 bytes (4.2 MB) copied, 5e-01 seconds, 8.4 MB/s",
        "4194304 Bytes (4,2 MB, 4,0 MiB) kopiert, 0,5 s, 8,4 MB/s",
        "4194304 octets (4,2 MB) copiés, 0,500 s, 8,4 Mo/s",
        "4194304字节（4.2 MB，4.0 MiB）已复制，0.5 s，8.4 MB/s",
        "скопировано 4194304 байта (4,2 MB), 0,5 c, 8,4 MB/c",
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
    assert_eq!(tables(&text), ["read 8M/1M=2048", "read 8M/1M=1024"]);
    assert!(matches!(&remarks(&text)[..], [only] if only.starts_with("line 6: this is taken as an interim")));
    assert_eq!(
        tables(&summary(8, 4.0).replace("8+0 records", "记录了8+0 的").repeat(2)),
        ["copy 8M/1M=2048"; 2]
    );
    assert_eq!(tables(&format!("{progress}{}", summary(8, 4.0))), ["copy 8M/1M=2048"]);
    assert!(refusal(&format!("{command}{progress}")).starts_with("line 3: this is dd's progress"));
    assert!(refusal(&format!("dd if=/dev/zero of=/dev/null\n{}", summary(1, 1.0))).contains("moved nothing"));
    let full = format!("dd of=x\ndd: error writing 'x': No space left on device\n{}", summary(1, 1.0));
    let sample = &read(full.as_bytes()).unwrap().tables[0].samples[0];
    assert!(!sample.status.counts() && sample.note.ends_with("No space left on device"));
}
