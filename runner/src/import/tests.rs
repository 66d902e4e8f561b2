//! Each kind of output, as printed and as people pass it on.

use super::*;

const HEADING: &str = "              KB  reclen   write rewrite    read    reread    read   write    read rewrite    read   fwrite frewrite   fread  freread";

/// Each table as `test size/record=KiB/s` words.
fn read(text: &str) -> Vec<String> {
    let size = |size: Option<Bytes>| size.map(|size| size.to_string()).unwrap_or_default();
    let word = |one: &Sample| {
        format!(
            "{} {}/{}={}",
            one.test,
            size(one.size),
            size(one.record),
            one.metrics[&work::THROUGHPUT.metric()] / 1024.0
        )
    };
    tables(text)
        .unwrap()
        .iter()
        .map(|table| table.samples.iter().map(word).collect::<Vec<_>>().join(", "))
        .collect()
}

fn squeezed(text: &str) -> String {
    text.lines()
        .map(|line| format!("> > {}\n", line.split_whitespace().collect::<Vec<_>>().join(" ")))
        .collect()
}

#[test]
fn blank_columns_keep_values_under_their_own_tests() {
    let table =
        format!("{HEADING}\n              64       4     100     200                         500     600\n");
    let expected = ["write 64K/4K=100, rewrite 64K/4K=200, random-read 64K/4K=500, random-write 64K/4K=600"];
    assert_eq!(read(&table), expected);
    assert_eq!(
        read(&squeezed(&format!("Command line used: iozone -a -i 0 -i2\n{}", table.replace("KB", "kB")))),
        expected
    );
    assert!(tables(&squeezed(&table)).unwrap_err().starts_with("line 2: a row has 4 of 13 values"));
}

#[test]
fn values_that_ran_together_are_parted() {
    let table = format!("{HEADING}\n            1024      161000000120000002     300\n");
    assert_eq!(read(&table), ["write 1M/16K=10000001, rewrite 1M/16K=20000002, read 1M/16K=300"]);
}

#[test]
fn excel_report_is_read_alone_and_not_twice_after_its_table() {
    let report = "\"Re-Reader report\"\n        \"4\"  \"8\"\n\"64\"   10  0\n\"128\"   30  40\n";
    assert_eq!(read(report), ["reread 64K/4K=10, reread 128K/4K=30, reread 128K/8K=40"]);
    let both = format!("{HEADING}\n64 4 1 2 3 10 5 6 7 8 9 10 11 12 13\niozone test complete.\n{report}");
    assert_eq!(read(&both).join("|").matches('=').count(), 13 + 2);
}

#[test]
fn throughput_mode_takes_what_the_children_saw() {
    let text = "\tEach process writes a 2048 kByte file in 32 kByte records\n\tChildren see throughput for  4 initial writers \t=  123.50 kB/sec\n\
                \tParent sees throughput for  4 initial writers \t=  99.00 kB/sec\n\tChildren see throughput for 4 re-readers \t=  400.00 kB/sec\n";
    assert_eq!([read(text), read(&squeezed(text))], [["write 2M/32K=123.5, reread 2M/32K=400"]; 2]);
    assert!(
        tables(&format!("Output is in operations per second.\n{text}"))
            .unwrap_err()
            .contains("only results in kBytes/sec")
    );
}

#[test]
fn bonnie_skips_what_was_too_fast_to_measure_and_fio_its_notes() {
    assert_eq!(
        read("1.96,1.96,host,1,17,2G,,,,700,15,+++++,+++,,,900,7,5.5,1,,,\n"),
        ["block-write 2G/=700, block-read 2G/=900"]
    );
    assert_eq!(
        read("1.98,2.00a,host,1,17,2G,,8192,5,60,99,700,15,,,,,900,7,5.5,1\n"),
        ["putc 2G/=60, block-write 2G/=700, block-read 2G/=900"]
    );
    let fio = "note: x\n{\n \"fio version\": \"fio-3\",\n \"jobs\": [\n {\"read\": {\"io_bytes\": 4096, \"runtime\": 2000}}]\n}\n";
    assert_eq!([read(fio), read(&squeezed(fio))], [["job /=2"]; 2]);
}

#[test]
fn reads_far_faster_than_writes_look_cached() {
    let flag = |read: u32| {
        flag_cached(
            &mut tables(&format!("{HEADING}\n64 4 100 100 {read} {read} 1 1 1 1 1 1 1 1 1\n"))
                .unwrap()
                .remove(0),
        )
    };
    assert_eq!(
        [flag(200), flag(2500)],
        [None, Some("sequential reads look cached: they are 25 times as fast as writes".into())]
    );
    assert!(flag(10).unwrap().starts_with("sequential writes look cached"));
}

#[test]
fn fourteenth_column_and_a_rate_past_all_numbers_are_refused() {
    assert!(tables(&format!("{HEADING}   pwrite\n64 4 1\n")).unwrap_err().contains("heading"));
    assert!(tables("Children see throughput for 4 re-readers = 1e308 kB/sec").is_err());
}
