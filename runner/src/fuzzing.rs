//! The parsers that are our own, each behind one call, for the targets in `fuzz/`.
//!
//! Each says whether it made anything of its input. None may panic.

use crate::context::Context;
use crate::provision::archive::{Body, Member};
use crate::provision::{debian, kernel, rpm};
use kmatrix_core::crash::Scanner;
use kmatrix_core::fio::job_file::{JobFile, Surroundings};
use kmatrix_core::fio::{command_line, json};
use kmatrix_core::listing::Listing;
use kmatrix_core::metric::collector::{Probes, SampledNode};
use kmatrix_core::metric::counters::Counters;
use kmatrix_core::record::{Failure, FailureKind};
use kmatrix_core::role::Role;
use kmatrix_core::suite_output::{self, Printed};
use kmatrix_core::text::{decode, decode_anyhow};
use kmatrix_core::workload::suite::SuiteFormat;
use kmatrix_core::yaml::SourceText;
use kmatrix_protocol::Reply;
use std::sync::Arc;

pub fn matrix(bytes: &[u8]) -> bool {
    decode(bytes).is_ok_and(|text| kmatrix_core::matrix::from_text(&text).is_ok())
}

pub fn import(bytes: &[u8]) -> bool {
    crate::import::read(bytes).is_ok()
}

/// A fio job, as a file and as a command line.
pub fn job(bytes: &[u8]) -> bool {
    let is_job = |text: String| {
        let source = Arc::new(SourceText { name: "input".into(), folder: "/".into(), text });
        let mut include = |_: &str, _: &_| Ok(source.clone());
        let variables = &[("SIZE".to_owned(), "4m".to_owned())];
        JobFile::parse(&source, &mut Surroundings { include: &mut include, variables })
            .and_then(|job| job.phases())
            .is_ok()
    };
    let text = decode_anyhow(bytes).0;
    command_line::convert(&text).is_ok_and(|converted| is_job(converted.job_file)) | is_job(text)
}

pub fn patches(bytes: &[u8]) -> bool {
    kmatrix_core::explore::changed_functions(&String::from_utf8_lossy(bytes));
    let series = kernel::patches_in(bytes, "input")
        .and_then(|all| kernel::as_series(&Context::silent(), all, "input"));
    series.is_ok_and(|found| !found.is_empty())
}

/// What comes from a mirror: an index, an RPM package, a kernel's config, and the head of its image.
pub fn archive(bytes: &[u8]) -> bool {
    let has_options = !kernel::config_options(&String::from_utf8_lossy(bytes)).is_empty();
    let has_packages = debian::packages(bytes, "", "", &|_| true).is_ok_and(|found| !found.is_empty());
    let mut read = |Member { body, .. }: Member| match body {
        Body::File(content) => std::io::copy(content, &mut std::io::sink()).map(drop),
        _ => Ok(()),
    };
    has_options
        | has_packages
        | rpm::walk(bytes, &mut read).is_ok()
        | kernel::BootHeader::parse(bytes).is_some()
}

/// What comes from a guest: its console, its counters, fio's report, and a frame.
pub fn guest(bytes: &[u8]) -> bool {
    let (text, mut scanner) = (String::from_utf8_lossy(bytes).into_owned(), Scanner::default());
    text.lines().for_each(|line| _ = scanner.feed(line));
    let titles: Vec<String> =
        scanner.fatal.iter().chain(&scanner.warnings).map(|report| report.title()).collect();
    let mut counters = Counters::default();
    for role in Role::ALL {
        let probes = Probes::of(SampledNode { role, is_long: true, has_tls: true, has_rdma: true });
        probes.parse(&vec![text.clone(); probes.sources().len()], &mut counters);
    }
    let is_report = json::reports(&text).iter().any(|found| found.report.whole().distinct_bytes() != [0; 2]);
    let is_frame = kmatrix_protocol::receive::<Reply>(&mut &*bytes).is_ok();
    !titles.is_empty() | counters.get("rpc.READ").is_some() | is_report | is_frame
}

/// What a test suite prints, or writes to `$RESULTS`.
pub fn suite(bytes: &[u8]) -> bool {
    let mut printed = Printed::default();
    printed.add(false, bytes);
    printed.add_results(bytes);
    printed.close(str::to_owned);
    let bailed = |title| Failure::new(FailureKind::Error, "client", "a suite", title);
    let formats = [
        SuiteFormat::Tap,
        SuiteFormat::Junit,
        SuiteFormat::Pynfs,
        SuiteFormat::Fstests,
        SuiteFormat::Pjdfstest,
    ];
    formats.map(|format| suite_output::read(format, &printed, &[], None, bailed).is_ok()).contains(&true)
}

/// A program of file-system calls. One that is read must read back the same from its own text.
pub fn program(bytes: &[u8]) -> bool {
    let Ok(listing) = String::from_utf8_lossy(bytes).parse::<Listing>() else { return false };
    assert_eq!(listing.to_string().parse(), Ok(listing.clone()));
    !listing.to_c(&[]).is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_parser_takes_its_seeds_and_survives_damage_to_them() {
        let targets = [
            ("matrix", matrix as fn(&[u8]) -> bool),
            ("import", import),
            ("job", job),
            ("patches", patches),
            ("archive", archive),
            ("guest", guest),
            ("suite", suite),
            ("program", program),
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for (name, target) in targets {
            let seeds =
                std::fs::read_dir(format!("{}/../fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
            for path in seeds.map(|entry| entry.unwrap().path()) {
                let seed = std::fs::read(&path).unwrap();
                assert!(target(&seed), "{path:?}");
                for _ in 0..100 {
                    let start = random.usize(..seed.len());
                    let end = random.usize(start..seed.len().min(start + 9));
                    let filler = random.choice([
                        "",
                        "é",
                        "\n",
                        "-",
                        "0",
                        "99999999999999999999",
                        "18446744073709551615",
                    ]);
                    target(&[&seed[..start], filler.unwrap().as_bytes(), &seed[end..]].concat());
                }
            }
            assert!(!target(b"\xff"), "{name}");
        }
    }
}
