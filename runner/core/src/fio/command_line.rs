//! A fio command line, as the job file that it stands for.

use crate::yaml::{Fault, Result};
use regex_lite::Regex;
use std::borrow::Cow;
use std::sync::LazyLock;

/// These say how fio reports, which kmatrix must choose itself. The first few take no value.
const REPORTING_SWITCHES: [&str; 2] = ["minimal", "append-terse"];
const REPORTING: [&str; 7] =
    ["output", "output-format", "terse-version", "status-interval", "eta", "eta-newline", "eta-interval"];
/// These are no options of a job, and a job file cannot hold them.
const OF_THE_PROGRAM: [&str; 9] = [
    "client",
    "server",
    "section",
    "readonly",
    "debug",
    "max-jobs",
    "aux-path",
    "alloc-size",
    "bandwidth-log",
];

pub struct Converted {
    pub job_file: String,
    /// The words that were left out.
    pub dropped: Vec<String>,
}

/// Whether what was given for a job is a command line, and not a file's name.
pub fn is_one(text: &str) -> bool {
    text.trim_start().starts_with("--") || text.contains(" --") || text.contains(" -name")
}

pub fn convert(line: &str) -> Result<Converted> {
    let words = shlex::split(line).ok_or_else(|| Fault::new("a quote is not closed", "close it"))?;
    // YAML folds a line that ends in a backslash into an escaped space.
    let words = words.iter().map(|word| word.trim()).filter(|word| !word.is_empty());
    let is_program = |word: &&str| ["$", "sudo", "fio"].contains(word) || word.ends_with("/fio");
    let mut words = words.skip_while(is_program).peekable();
    let mut converted = Converted { job_file: "[global]\n".into(), dropped: Vec::new() };
    while let Some(word) = words.next() {
        let Some(option) = word.strip_prefix('-').map(|rest| rest.trim_start_matches('-')) else {
            let fix = "give `job` either a file's name, or only options such as --name=scan --rw=read";
            return Err(Fault::new(format!("`{word}` is not an option of fio"), fix));
        };
        let (name, value) = match option.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None if REPORTING_SWITCHES.contains(&option) => (option, None),
            None => (option, words.next_if(|next| !next.starts_with('-') && !next.ends_with(".fio"))),
        };
        if OF_THE_PROGRAM.contains(&name) {
            return Err(Fault::new(format!("kmatrix cannot run fio with --{name}"), "take it out"));
        }
        if word.contains(['\n', ';', '#']) || value.is_some_and(|value| value.contains(['\n', ';', '#'])) {
            return Err(Fault::new(format!("`{word}` has a `;`, a `#` or a new line"), "take that out"));
        }
        match (name, value) {
            _ if REPORTING.contains(&name) || REPORTING_SWITCHES.contains(&name) => {
                converted.dropped.push(word.to_owned());
            }
            ("name", Some(value)) => converted.job_file += &format!("[{value}]\n"),
            (_, Some(value)) => converted.job_file += &format!("{name}={}\n", with_braces(value)),
            (_, None) => converted.job_file += &format!("{name}\n"),
        }
    }
    Ok(converted)
}

/// A shell takes `$NAME` for a variable, and a job file only `${NAME}`. fio's own words after a `$` are in lower case.
fn with_braces(value: &str) -> Cow<'_, str> {
    static VARIABLE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$([A-Z_]\w*)").expect("the pattern is sound"));
    VARIABLE.replace_all(value, "$${$1}")
}
