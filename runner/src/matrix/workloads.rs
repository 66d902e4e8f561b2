//! The `workloads` section.

use super::fields::Fields;
use super::path::{workload_name, workload_parts};
use super::tree::{Node, Result};
use crate::text::suggestion;
use crate::units::{Bytes, GIB, KIB, MIB, Span};
use kmatrix_protocol::IozoneTest;
use serde::{Deserialize, Serialize};

/// The agent keeps a test's order of records in memory.
const MAX_RECORDS: u64 = 1 << 22;
const MAX_SIZES: usize = 64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    pub name: String,
    /// Whether each sample gets a mount of its own, and so a cold client.
    pub remount: bool,
    pub pause: Span,
    pub kind: Kind,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Iozone(Iozone),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Iozone {
    /// File size and record size, in the order run.
    pub points: Vec<(Bytes, Bytes)>,
    pub tests: Vec<IozoneTest>,
    pub direct: bool,
}

impl Workload {
    pub fn tests(&self) -> Vec<&str> {
        match &self.kind {
            Kind::Iozone(iozone) => iozone.tests.iter().map(|test| test.name()).collect(),
        }
    }

    /// The most that it keeps on the server at once, for each mount.
    pub fn footprint(&self) -> Bytes {
        match &self.kind {
            Kind::Iozone(iozone) => iozone.points.iter().map(|(size, _)| *size).max().unwrap_or(Bytes(0)),
        }
    }
}

/// Whether a list is one value of the setting at this path.
pub fn takes_list(path: &str) -> bool {
    ["sizes", "tests", "patches", "config", "workloads"]
        .iter()
        .any(|key| path.rsplit('.').next() == Some(key))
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

const KINDS: &[(&str, &[&str], Reader)] = &[("iozone", &["sizes", "record", "tests", "direct"], iozone)];

fn workload(item: &Node) -> Result<Workload> {
    let parts = workload_parts(item)?;
    let Some((kind, keys, read)) = KINDS.iter().find(|(kind, ..)| *kind == parts.key) else {
        let fix = suggestion(&parts.key, KINDS.iter().map(|(kind, ..)| *kind));
        return Err(parts.place.fault(format!("there is no workload `{}`", parts.key), fix));
    };
    let fields =
        Fields::of(&parts.value, &format!("`{kind}`"), &[keys, &["name", "remount", "pause"][..]].concat())?;
    if fields.text("name")?.is_some_and(|name| name.is_empty() || name.contains('.')) {
        return Err(fields
            .at("name")
            .unusable("give a name without a dot: it is part of paths like workloads.NAME.record"));
    }
    Ok(Workload {
        name: workload_name(&parts).to_owned(),
        remount: fields.flag("remount")?.unwrap_or(true),
        pause: fields.parse("pause")?.unwrap_or_default(),
        kind: read(&fields)?,
    })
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

fn iozone(fields: &Fields) -> Result<Kind> {
    let default_sizes: Vec<u64> = (0..7).map(|doublings| (64 * KIB) << doublings).collect();
    let sizes = sizes(fields, "sizes", &default_sizes, 1024 * GIB)?;
    let records = self::sizes(fields, "record", &[32 * KIB], 64 * MIB)?;
    let direct = fields.flag("direct")?.unwrap_or(false);
    let mut points = Vec::new();
    for size in sizes {
        let complain = |what: String, fix: &str| Err(fields.at("sizes").fault(what, fix));
        if size < records[0] {
            return complain(
                format!("a file of {size} is smaller than a record of {}", records[0]),
                "use a smaller `record`",
            );
        }
        // As in iozone's own sweep, records larger than the file are left out.
        for &record in records.iter().filter(|record| **record <= size) {
            if size.0 % record.0 != 0 {
                return complain(
                    format!("{size} is not a whole number of {record} records"),
                    "change `sizes` or `record`",
                );
            }
            if size.0 / record.0 > MAX_RECORDS {
                return complain(
                    format!("{size} is over {MAX_RECORDS} records of {record}"),
                    "use a larger `record`",
                );
            }
            points.push((size, record));
        }
    }
    Ok(Kind::Iozone(Iozone { points, tests: tests(fields, &IozoneTest::ALL, IozoneTest::name)?, direct }))
}

/// Whether any kind of workload has a test of this name.
pub fn is_test(name: &str) -> bool {
    IozoneTest::ALL.iter().any(|test| test.name() == name)
}
