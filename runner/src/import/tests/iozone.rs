use super::*;

const HEADING: &str = "              KB  reclen   write rewrite    read    reread    read   write    read rewrite    read   fwrite frewrite   fread  freread";
const SHORT: &str = "kB reclen write rewrite read reread";
const RANDOM_ROW: &str = "              64       4     100     200                         500     600";
const RANDOM: &str = "write 64K/4K=100, rewrite 64K/4K=200, random-read 64K/4K=500, random-write 64K/4K=600";

#[test]
fn blank_columns_keep_values_under_their_own_tests() {
    let table = format!("{HEADING}\n{RANDOM_ROW}\n");
    assert_eq!(tables(&table), [RANDOM]);
    assert_eq!(tables(&table.replace("\n        ", "\n\t")), [RANDOM]);
    assert_eq!(clean(&format!("Command line used: iozone -ai 0 -i2\n{table}")), [RANDOM]);
    assert_eq!(clean("$ iozone -i0 -i2\nkB reclen write rewrite read write\n64 4 100 200 500 600"), [RANDOM]);
    assert!(refusal(&squeezed(&table)).starts_with("line 2: a row has 4 of 13 values"));
}

#[test]
fn command_names_the_columns_of_its_own_table_only() {
    let text = format!(
        "Command line used: iozone -i0 -i1\n{HEADING}\n64 4 1 2 3 4\n\nAlso\n{HEADING}\n{RANDOM_ROW}"
    );
    assert_eq!((&*tables(&text)[1], remarks(&text).len()), (RANDOM, 0));
    assert!(remarks(&squeezed(&text))[0].starts_with("line 7: this row has lost its spacing"));
}

#[test]
fn table_that_a_spreadsheet_saved_keeps_its_blanks() {
    let saved =
        format!("{}\n64,4,100,200,,,500,600,,,,,,,", Vec::from_iter(HEADING.split_whitespace()).join(","));
    for separator in [",", ";", "\t"] {
        assert_eq!(tables(&saved.replace(',', separator)), [RANDOM]);
        let report = "Reader report,,\n,4,8\n64,,20\n".replace(',', separator);
        assert_eq!(tables(&report), ["read 64K/8K=20"]);
    }
    assert!(refusal(&saved.replace("100", "\"1,100\"")).contains("not a whole number"));
}

#[test]
fn values_that_ran_together_are_parted() {
    let table = format!("{HEADING}\n            1024      161000000120000002     300\n");
    assert_eq!(tables(&table), ["write 1M/16K=10000001, rewrite 1M/16K=20000002, read 1M/16K=300"]);
}

#[test]
fn rows_that_mail_wrapped_are_joined() {
    let (start, end) = HEADING.split_at(66);
    let whole = tables(&format!("{HEADING}\n64 4 9 8 7 6 5 4 3 2 1 11 12 13 14"));
    assert_eq!(clean(&format!("{start}\n{end}\n64 4 9 8 7 6 5\n4 3 2 1 11 12 13 14")), whole);
    assert_eq!(clean(&format!("{HEADING}\n64 4 9 8 7 6 5 4 3 2 1 11\n12 13 14")), whole);
}

#[test]
fn times_and_counts_of_operations_become_speeds() {
    let table = format!("{SHORT}\n1024 8 500 250 0 0\n");
    for preamble in [
        "Microseconds/op Mode. Output is in microseconds per operation.\nCommand line used: iozone -a",
        "# iozone -aN",
    ] {
        let text = format!("{preamble}\n{table}Command line used: iozone -+N -f ON\n{table}");
        assert_eq!(
            tables(&text),
            ["write 1M/8K=16000, rewrite 1M/8K=32000", "write 1M/8K=500, rewrite 1M/8K=250"]
        );
        assert!(remarks(&text)[0].ends_with("`read` took under a microsecond, which gives no speed"));
    }
    let counted = format!("OPS Mode. Output is in operations per second.\n{table}");
    assert_eq!((metric(&counted, "rate"), metric(&counted, "throughput")), (vec![500.0], vec![4_096_000.0]));
    assert_eq!(clean(&CHILDREN.replace("kB/sec", "ops/sec")), ["read 64K/4K=120"]);
    assert!(refusal("Children see throughput for 1 readers = 9 ops/sec").contains("the record size"));
    assert!(refusal(&format!("Output is in MB/sec\n{table}")).contains("a unit that iozone does not have"));
}

#[test]
fn stray_lines_do_not_end_a_table_and_a_broken_row_is_named() {
    let text = format!(
        "{SHORT}\n64 4 1 0 0 0\n[snip]\n128 4 2 0 0 0\n256 4 3Error writing\n512 4 4 0 0 0\n1 90 2 3 4 5"
    );
    assert_eq!(tables(&text), ["write 64K/4K=1, write 128K/4K=2, write 512K/4K=4"]);
    assert_eq!(Vec::from_iter(remarks(&text).iter().map(|it| &it[..7])), ["line 5:", "line 7:"]);
}

#[test]
fn run_that_comes_again_is_another_table_under_its_own_caption() {
    let result =
        |speed: u32| format!("\tChildren see throughput for 2 mixed workload \t= {speed}.00 kB/sec\n");
    let text = format!(
        "\tCommand line used: iozone -s 2m -r32 -t2\n\nStock:\n{}\nOurs:\n{}{}",
        result(8),
        result(4),
        result(5)
    );
    assert_eq!(clean(&text), ["mixed 2M/32K=8", "mixed 2M/32K=4", "mixed 2M/32K=5"]);
    assert_eq!(titles(&text), ["Stock:", "Ours:", ""]);
    assert_eq!(clean(&format!("{SHORT}\n64 4 1 0 0 0\n64 4 2 0 0 0")), ["write 64K/4K=1", "write 64K/4K=2"]);
    let run =
        format!("\tAuto Mode\n\tCommand line used: iozone -a\n\tSomething enabled\n{SHORT}\n64 4 1 1 1 1\n");
    assert_eq!(titles(&format!("I ran\nCommand line used:\niozone -a\n\nv3\n{run}v4\n{run}")), ["v3", "v4"]);
}

#[test]
fn excel_report_is_read_alone_and_not_twice_after_its_table() {
    let report = "\"Re-Reader report\"\n        \"4\"  \"8\"\n\"64\"   10  0\n\"128\"   30  40\n";
    let usage = "\"Reader CPU utilization report (Zero values should be ignored)\"\n\"4\" \"8\" \"16\"\n\"64\" 1.5 2.5 3\n";
    assert_eq!(
        clean(&format!("{report}{usage}")),
        ["reread 64K/4K=10, reread 128K/4K=30, reread 128K/8K=40"]
    );
    let both = format!("{HEADING}\n64 4 1 2 3 10 5 6 7 8 9 10 11 12 13\niozone test complete.\n{report}");
    assert_eq!(clean(&both).join("|").matches('=').count(), 13 + 2);
    assert_eq!(clean(&format!("{report}{}", report.replace("10", "11"))).len(), 2);
}

#[test]
fn throughput_mode_takes_what_the_children_saw_or_else_its_report() {
    let report = "\"Throughput report Y-axis is type of test X-axis is number of processes\"\n\"Record size = 8 kBytes \"\n\
                  \"Output is in ops/sec\"\n\n\"  Initial write \"   10.50    20.00 \n\n\"   Reverse Read \"   3.00   4.00 \n";
    assert_eq!(clean(report), ["write /8K=84, backward-read /8K=24", "write /8K=160, backward-read /8K=32"]);
    let text =
        format!("{CHILDREN}Parent sees throughput for 2 readers = 9.00 kB/sec\nMin xfer = 4.00 kB\n{report}");
    assert_eq!(clean(&text), ["read 64K/4K=30"]);
    assert!(read(b"Children see throughput for 4 re-readers = 1e308 kB/sec").is_err());
}

#[test]
fn extension_tests_and_version_2_are_read() {
    let extended = format!("{HEADING} pwrite repwrite pread repread\n64 4{} 7 0 8 0", " 0".repeat(13));
    assert_eq!(clean(&extended), ["pwrite 64K/4K=7, pread 64K/4K=8"]);
    let old = "Writing the 16 Megabyte file, 'x'...8.0 seconds\n\t2097152 bytes/second for writing the file\n\
               \t4096 bytes/second for reading the file\n\tMB reclen bytes/sec written bytes/sec read\n\t1 512 1024 2048\n";
    assert_eq!(clean(old), ["write 16M/=2048, read 16M/=4", "write 1M/512B=1, read 1M/512B=2"]);
    assert!(refusal(&format!("{HEADING} other\n64 4 1\n")).contains("heading"));
}

#[test]
fn command_counts_after_any_prompt_and_when_it_is_wrapped() {
    let text = format!("[me@box a b]# time ./iozone -O -i 0 -i\n2\n{HEADING}\n{RANDOM_ROW}");
    assert_eq!(metric(&text, "rate"), [100.0]);
    assert_eq!(clean(&format!("Command line used: iozone -i 0\n-i 2\n{HEADING}\n{RANDOM_ROW}")), [RANDOM]);
}

#[test]
fn report_without_its_record_sizes_is_not_guessed_at() {
    assert!(
        refusal("\"Reader report\"\n\"1024\" 512\n\"2048\" 7\n").starts_with("line 2: this does not fit")
    );
}

#[test]
fn number_within_which_the_file_ends_is_left_out_and_named() {
    let whole =
        "  kB  reclen    write  rewrite\n  64       4    31000    32000\n 128       4    33000    34000";
    let cut = &whole[..whole.len() - 2];
    assert_eq!(tables(cut), ["write 64K/4K=31000, rewrite 64K/4K=32000, write 128K/4K=33000"]);
    assert_eq!(remarks(cut), ["line 3: the file ends within this row's last number, which is not used"]);
    assert!(clean(&whole.replace("34000", "  340"))[0].ends_with("rewrite 128K/4K=340"));
}
