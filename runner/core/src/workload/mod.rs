//! The `workloads` section. Each kind has a file of its own, and a line in [`KINDS`].

mod files;
mod metadata;
mod programs;
mod stream;

pub use files::{FileTest, IOZONE, Suite};
pub use metadata::{Metadata, operation_name};
pub use programs::{Command, Fio};
pub use stream::{Stream, StreamTest, Tcp};

use super::fields::Fields;
use super::path::{workload_name, workload_parts};
use super::tree::{Node, Result};
use crate::text::suggestion;
use crate::units::{Bytes, Span};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

const MAX_SIZES: usize = 64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    pub name: String,
    /// Whether each sample gets a mount of its own, and so a cold client.
    pub remount: bool,
    pub pause: Span,
    /// Other files that each client keeps open during a sample.
    pub held_open: u32,
    pub kind: Kind,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// iozone, bonnie and records.
    Files(Suite),
    Stream(Stream),
    Metadata(Metadata),
    Tcp(Tcp),
    Fio(Fio),
    Command(Command),
}

impl Kind {
    pub fn server_setup(&self) -> Option<&str> {
        if let Self::Command(command) = self { command.server_setup.as_deref() } else { None }
    }
}

impl Workload {
    pub fn tests(&self) -> Vec<&'static str> {
        match &self.kind {
            Kind::Files(suite) => {
                suite.sweeps.iter().flat_map(|sweep| &sweep.tests).map(|test| test.name()).collect()
            }
            Kind::Stream(stream) => stream.tests.iter().map(|test| test.name()).collect(),
            Kind::Metadata(metadata) => metadata.tests.iter().copied().map(operation_name).collect(),
            Kind::Tcp(tcp) => tcp.sends.iter().copied().map(Tcp::test_name).collect(),
            Kind::Fio(_) => vec![Fio::TEST],
            Kind::Command(_) => vec![Command::TEST],
        }
    }

    /// The most that it keeps on the server at once, as far as that can be known.
    pub fn footprint(&self, clients: u32, mounts_each: u32) -> u64 {
        let mounts = u64::from(clients * mounts_each);
        let largest = |points: &[(Bytes, Bytes)]| points.iter().map(|(size, _)| size.0).max().unwrap_or(0);
        match &self.kind {
            Kind::Files(suite) => {
                suite.sweeps.iter().map(|sweep| largest(&sweep.points)).max().unwrap_or(0) * mounts
            }
            Kind::Stream(stream) => {
                largest(&stream.points)
                    * u64::from(stream.shared.unwrap_or(clients * stream.threads(mounts_each)))
            }
            Kind::Metadata(metadata) => {
                metadata.size.0.next_multiple_of(4096) * u64::from(metadata.files) * mounts
            }
            Kind::Tcp(_) | Kind::Fio(_) | Kind::Command(_) => 0,
        }
    }

    /// The user's files that go into the clients.
    pub fn files(&self) -> &[PathBuf] {
        match &self.kind {
            Kind::Fio(fio) => &fio.files,
            Kind::Command(command) => &command.files,
            _ => &[],
        }
    }
}

/// Whether a list is one value of the setting at this path.
pub fn takes_list(path: &str) -> bool {
    ["sizes", "tests", "patches", "config", "workloads"]
        .iter()
        .any(|key| path.rsplit('.').next() == Some(key))
}

/// Whether any kind of workload has a test of this name.
pub fn is_test(name: &str) -> bool {
    let mut all = (files::IOZONE.iter().chain(&files::BONNIE).map(|test| test.name()))
        .chain(StreamTest::ALL.map(StreamTest::name))
        .chain(metadata::ALL.map(operation_name))
        .chain([true, false].map(Tcp::test_name));
    all.any(|test| test == name)
}

pub fn workloads(root: &Fields) -> Result<Vec<Workload>> {
    let mut all: Vec<Workload> = Vec::new();
    for item in root.get("workloads").map_or(&[][..], Node::items) {
        let workload = workload(item)?;
        if all.iter().any(|earlier| earlier.name == workload.name) {
            return Err(
                item.fault(format!("two workloads are named `{}`", workload.name), "give each a `name`")
            );
        }
        all.push(workload);
    }
    if all.is_empty() {
        return Err(root
            .at("workloads")
            .fault("there is no workload", "add `workloads: [iozone: { sizes: 64K..4M }]`"));
    }
    Ok(all)
}

type Reader = fn(&Fields) -> Result<Kind>;

const KINDS: &[(&str, &[&str], Reader)] = &[
    ("iozone", &["sizes", "record", "tests", "direct"], files::iozone),
    ("bonnie", &["sizes", "record", "tests", "char_size", "byte_size"], files::bonnie),
    ("records", &["sizes", "record", "tests"], files::records),
    ("stream", &["sizes", "record", "tests", "duration", "io", "threads", "shared", "reads"], stream::stream),
    ("metadata", &["files", "size", "tests"], metadata::metadata),
    ("tcp-stream", &["tests", "duration", "streams"], stream::tcp),
    ("fio", &["job", "files", "env"], programs::fio),
    (
        "command",
        &["run", "setup", "server_setup", "files", "packages", "env", "metric", "reads", "writes", "warm_up"],
        programs::command,
    ),
];

fn workload(item: &Node) -> Result<Workload> {
    let parts = workload_parts(item)?;
    let Some((kind, keys, read)) = KINDS.iter().find(|(kind, ..)| *kind == parts.key) else {
        let fix = suggestion(&parts.key, KINDS.iter().map(|(kind, ..)| *kind));
        return Err(parts.place.fault(format!("there is no workload `{}`", parts.key), fix));
    };
    let fields = Fields::of(
        &parts.value,
        &format!("`{kind}`"),
        &[keys, &["name", "remount", "pause", "held_open"][..]].concat(),
    )?;
    if fields.text("name")?.is_some_and(|name| name.is_empty() || name.contains('.')) {
        return Err(fields
            .at("name")
            .unusable("give a name without a dot: it is part of paths like workloads.NAME.record"));
    }
    Ok(Workload {
        name: workload_name(&parts).to_owned(),
        remount: fields.flag("remount")?.unwrap_or(true),
        pause: fields.parse("pause")?.unwrap_or_default(),
        held_open: fields.number("held_open", 0..=1_000_000)?.unwrap_or(0),
        kind: read(&fields)?,
    })
}

/// Each file size with each record size that fits in it.
fn points(
    fields: &Fields,
    sizes: &[Bytes],
    records: &[Bytes],
    whole_records: bool,
    most_records: u64,
) -> Result<Vec<(Bytes, Bytes)>> {
    let complain = |what: String, fix: &str| Err(fields.at("sizes").fault(what, fix));
    let mut points = Vec::new();
    for &size in sizes {
        if size < records[0] {
            return complain(
                format!("a file of {size} is smaller than a record of {}", records[0]),
                "use a smaller `record`",
            );
        }
        // As in iozone's own sweep, records larger than the file are left out.
        for &record in records.iter().filter(|record| **record <= size) {
            if whole_records && size.0 % record.0 != 0 {
                return complain(
                    format!("{size} is not a whole number of {record} records"),
                    "change `sizes` or `record`",
                );
            }
            if size.0 / record.0 > most_records {
                return complain(
                    format!("{size} is over {most_records} records of {record}"),
                    "use a larger `record`",
                );
            }
            points.push((size, record));
        }
    }
    Ok(points)
}

/// One size, a list, or a range that doubles; in rising order.
fn sizes(fields: &Fields, key: &str, default: &[u64], largest: u64) -> Result<Vec<Bytes>> {
    let Some(node) = fields.get(key) else { return Ok(default.iter().copied().map(Bytes).collect()) };
    let one = |item: &Node| -> Result<Vec<Bytes>> {
        let text = item.text()?;
        let (from, to) = text.split_once("..").unwrap_or((text, text));
        let [from, to] = [from, to].map(|end| end.parse::<Bytes>().map_err(|fix| item.unusable(fix)));
        let (from, to) = (from?.0, to?.0);
        if from == 0 || to > largest {
            return Err(item.unusable(format!("give sizes from 1B to {}", Bytes(largest))));
        }
        let doubling = std::iter::successors(Some(from), |size| size.checked_mul(2));
        let range: Vec<Bytes> = doubling.take_while(|size| *size <= to).map(Bytes).collect();
        if range.last() != Some(&Bytes(to)) {
            return Err(item.unusable(
                "a range doubles from its start and must land on its end, as 64K..4M does; or give a list",
            ));
        }
        Ok(range)
    };
    let mut sizes = fields.list(key, one)?.concat();
    sizes.sort();
    sizes.dedup();
    if !(1..=MAX_SIZES).contains(&sizes.len()) {
        return Err(node.unusable(format!("give from 1 to {MAX_SIZES} sizes")));
    }
    Ok(sizes)
}

/// The chosen tests in their usual order, or all of them.
fn tests<T: Copy + PartialEq>(fields: &Fields, all: &[T], name: fn(T) -> &'static str) -> Result<Vec<T>> {
    let choices: Vec<(&str, T)> = all.iter().map(|test| (name(*test), *test)).collect();
    let chosen = fields.list("tests", |node| node.choice(&choices))?;
    match fields.get("tests") {
        None => Ok(all.to_vec()),
        Some(node) if chosen.is_empty() => Err(node.unusable("name a test, or leave `tests` out to run all")),
        Some(_) => Ok(all.iter().copied().filter(|test| chosen.contains(test)).collect()),
    }
}
