//! Each kind of output, as printed and as people pass it on. The figures are made up.

mod bonnie_and_dd;
mod counts;
mod fio;
mod iozone;

use super::*;
use kmatrix_core::metric::work;
use kmatrix_core::record::Sample;

/// Each table as `test size/record=KiB/s` words. A rate in their place has `op/s` after it.
fn tables(text: &str) -> Vec<String> {
    let size = |size: Option<Bytes>| size.map(|size| size.to_string()).unwrap_or_default();
    let word = |one: &Sample| {
        let figure = match one.metrics.get(&work::THROUGHPUT.metric()) {
            Some(speed) => format!("{}", (speed / 1024.0 * 100.0).round() / 100.0),
            None => format!("{} op/s", one.metrics[&work::RATE.metric()]),
        };
        format!("{} {}/{}={figure}", one.test, size(one.size), size(one.record)).replace(" /=", "=")
    };
    let tables = read(text.as_bytes()).unwrap().tables;
    tables.iter().map(|table| Vec::from_iter(table.samples.iter().map(word)).join(", ")).collect()
}

/// The same, of a text that must give no remark, also when quoted in a mail and without its spacing.
#[track_caller]
fn clean(text: &str) -> Vec<String> {
    assert_eq!([remarks(text), remarks(&squeezed(text))], [[""; 0]; 2]);
    assert_eq!(tables(&squeezed(text)), tables(text));
    tables(text)
}

fn remarks(text: &str) -> Vec<String> {
    read(text.as_bytes()).unwrap().remarks
}

fn titles(text: &str) -> Vec<String> {
    read(text.as_bytes()).unwrap().tables.into_iter().map(|table| table.title.unwrap_or_default()).collect()
}

/// Of the first sample of each table.
fn metric(text: &str, name: &str) -> Vec<f64> {
    let tables = read(text.as_bytes()).unwrap().tables;
    tables.iter().map(|table| table.samples[0].metrics[&name.into()]).collect()
}

fn refusal(text: &str) -> String {
    read(text.as_bytes()).unwrap_err()
}

fn squeezed(text: &str) -> String {
    text.lines().map(|line| format!("> > {}\n", Vec::from_iter(line.split_whitespace()).join(" "))).collect()
}

const CHILDREN: &str = "Each process writes a 64 kByte file in 4 kByte records\nChildren see throughput for 2 readers = 30.00 kB/sec\n";

#[test]
fn mail_is_decoded_by_its_header_and_refused_without_one() {
    let encoded = CHILDREN.replace("= 30", "=3D 3=\n0");
    let plain = format!("Subject: slow\nContent-Transfer-Encoding: Quoted-Printable\n\n{encoded}");
    let attached = "Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/html\n\n<p>1 2 3 4 MB/s\n--b\n\
        Content-Type: application/octet-stream\nContent-Transfer-Encoding: base64\n\n\
        Q2hpbGRyZW4gc2VlIHRocm91Z2hwdXQgZm9yIDIgcmVhZGVycyA9IDMwLjAwIGtCL3NlYw0K\n--b--\n";
    assert_eq!([tables(&plain), tables(&plain.replace('\n', "\r\n"))], [["read 64K/4K=30"]; 2]);
    assert_eq!((tables(attached), remarks(attached)), (vec!["read=30".to_owned()], vec![]));
    let latin = [b"Content-Type: text/plain; charset=iso-8859-1\n\nVoil\xe0\n", CHILDREN.as_bytes()].concat();
    assert_eq!(read(&latin).unwrap().tables[0].samples.len(), 1);
    assert!(refusal(&encoded).starts_with("line 2 is still in mail's quoted-printable"));
}

#[test]
fn line_that_looks_like_data_and_is_not_used_is_named() {
    let text = format!("On 3 of our 4 hosts:\n{CHILDREN}ours: 12 MB/s\n{}", "1 2 3\n".repeat(11));
    let remarks = remarks(&text);
    assert_eq!(remarks[0], "line 4: `ours: 12 MB/s` looks like data, and is not used");
    assert_eq!((remarks.len(), &*remarks[10]), (11, "and 2 more lines, from line 14 on"));
    assert!(refusal("nothing\n").starts_with("it holds no results of iozone, fio"));
}

#[test]
fn tools_may_share_a_file() {
    let text = format!("dd if=a of=/dev/null\n2048 bytes (2.0 kB) copied, 0.5 s, 4.1 kB/s\n{CHILDREN}");
    assert_eq!(clean(&text), ["read 2K/=4", "read 64K/4K=30"]);
}

#[test]
fn reads_far_faster_than_writes_look_cached() {
    let flag = |speed: u32| {
        let text = format!("kB reclen write rewrite read reread\n64 4 100 100 {speed} {speed}\n");
        read(text.as_bytes()).unwrap().tables[0].flag_cached()
    };
    assert_eq!(
        [flag(200), flag(2500)],
        [None, Some("sequential reads look cached: they are 25 times as fast as writes".into())]
    );
    assert!(flag(10).unwrap().starts_with("sequential writes look cached"));
}

#[test]
fn words_that_may_stand_below_their_tables_name_none() {
    let table = "kB reclen write rewrite read reread\n64 4 100 100 100 100\n";
    let text = format!("{table}\nthat was with 6.1\n\n{table}\nand that with 6.6\n");
    assert_eq!(titles(&text), ["", ""]);
    assert!(remarks(&text)[0].contains("`that was with 6.1` may name the table above it or this one"));
}
