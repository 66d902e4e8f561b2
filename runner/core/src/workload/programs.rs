//! The workloads that run the user's own job: `fio` and `command`.

use super::Kind;
use crate::matrix::fields::Fields;
use crate::matrix::kernels::package_word;
use crate::matrix::tree::{Entry, Node, Result};
use crate::units::Bytes;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fio {
    /// The job file first.
    pub files: Vec<PathBuf>,
    pub env: Vec<(String, String)>,
}

impl Fio {
    pub const TEST: &str = "job";
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub run: String,
    /// Untimed, and before the remount.
    pub setup: Option<String>,
    /// The same, on the server, in the export.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server_setup: Option<String>,
    pub files: Vec<PathBuf>,
    /// Debian's, as `NAME` or `COMPONENT/NAME`.
    pub packages: Vec<String>,
    pub env: Vec<(String, String)>,
    pub metric: Option<Metric>,
    /// What the user says must cross the link.
    pub reads: Option<Bytes>,
    pub writes: Option<Bytes>,
    pub warm_up: bool,
}

impl Command {
    pub const TEST: &str = "run";
}

/// A number in a command's output.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    /// Its first group is the number.
    pub pattern: String,
    pub unit: String,
    pub lower_is_better: bool,
}

fn required<'a>(fields: &'a Fields, key: &str, example: &str) -> Result<&'a Node> {
    fields
        .get(key)
        .ok_or_else(|| fields.node.fault(format!("`{key}` is missing"), format!("add `{key}: {example}`")))
}

/// They go side by side in one folder.
fn files(fields: &Fields, first: Option<PathBuf>) -> Result<Vec<PathBuf>> {
    let files: Vec<PathBuf> = first.into_iter().chain(fields.list("files", Node::path)?).collect();
    let mut names = std::collections::HashSet::new();
    match files.iter().find(|file| file.file_name().is_none_or(|name| !names.insert(name))) {
        Some(twin) => Err(fields
            .at("files")
            .fault(format!("{} has no name of its own", twin.display()), "give each file a different name")),
        None => Ok(files),
    }
}

fn env(fields: &Fields) -> Result<Vec<(String, String)>> {
    let variable = |Entry { key, place, value }: &Entry| match key.is_empty() || key.contains(['=', '\0']) {
        true => Err(place.fault(format!("`{key}` cannot name a variable"), "write `NAME: value`")),
        false => Ok((key.clone(), value.text()?.to_owned())),
    };
    fields.get("env").map_or(Ok(&[][..]), |node| node.entries("`env`"))?.iter().map(variable).collect()
}

pub fn fio(fields: &Fields) -> Result<Kind> {
    Ok(Kind::Fio(Fio {
        files: files(fields, Some(required(fields, "job", "my.fio")?.path()?))?,
        env: env(fields)?,
    }))
}

fn package(node: &Node) -> Result<String> {
    match node.text()?.split_once('/') {
        Some((component @ ("contrib" | "non-free"), name)) => {
            let name = Node::new(crate::matrix::tree::Value::Scalar(name.to_owned()), &node.place);
            Ok(format!("{component}/{}", package_word(&name)?))
        }
        _ => package_word(node),
    }
}

fn metric(node: &Node) -> Result<Metric> {
    let fields = Fields::of(node, "`metric`", &["pattern", "unit", "better"])?;
    let pattern = required(&fields, "pattern", "'([0-9.]+) MB/s'")?;
    let compiled = regex_lite::Regex::new(pattern.text()?)
        .map_err(|error| pattern.unusable(format!("mend the regular expression: {error}")))?;
    if compiled.captures_len() < 2 {
        return Err(pattern.unusable("put the number in parentheses, as in '([0-9.]+) MB/s'"));
    }
    Ok(Metric {
        pattern: pattern.text()?.to_owned(),
        unit: fields.text("unit")?.unwrap_or_default(),
        // Not defaulted: a guess here would turn a regression into an improvement.
        lower_is_better: required(&fields, "better", "higher")?
            .choice(&[("higher", false), ("lower", true)])?,
    })
}

pub fn command(fields: &Fields) -> Result<Kind> {
    Ok(Kind::Command(Command {
        run: required(fields, "run", "./reproduce.sh")?.text()?.to_owned(),
        setup: fields.text("setup")?,
        server_setup: fields.text("server_setup")?,
        files: files(fields, None)?,
        packages: fields.list("packages", package)?,
        env: env(fields)?,
        metric: fields.read("metric", metric)?,
        reads: fields.parse("reads")?,
        writes: fields.parse("writes")?,
        warm_up: fields.flag("warm_up")?.unwrap_or(true),
    }))
}
