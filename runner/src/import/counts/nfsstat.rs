//! What nfsstat prints, in columns or as a list. Each call of it is a table.

use super::table;
use crate::import::document::Marks;
use crate::import::table::Table;
use kmatrix_core::metric::Metrics;
use kmatrix_core::metric::collector::rpc;
use kmatrix_core::role::Role;
use std::collections::HashSet;

/// nfsstat cuts names short, and has a few of its own. The rest are those of the protocol, in lower case.
const NFSSTAT_NAMES: [(&str, &str); 16] = [
    ("open_conf", "OPEN_CONFIRM"),
    ("open_noat", "OPEN_NOATTR"),
    ("open_dgrd", "OPEN_DOWNGRADE"),
    ("confirm", "SETCLIENTID_CONFIRM"),
    ("setclntid", "SETCLIENTID"),
    ("setcltid", "SETCLIENTID"),
    ("setcltidconf", "SETCLIENTID_CONFIRM"),
    ("rel_lkowner", "RELEASE_LOCKOWNER"),
    ("rellockowner", "RELEASE_LOCKOWNER"),
    ("create_ses", "CREATE_SESSION"),
    ("destroy_ses", "DESTROY_SESSION"),
    ("reclaim_comp", "RECLAIM_COMPLETE"),
    ("getdevinfo", "GETDEVICEINFO"),
    ("readplus", "READ_PLUS"),
    ("calls", "calls"),
    ("retrans", "retrans"),
];

/// What one call of nfsstat printed.
#[derive(Default)]
struct Snapshot {
    line: usize,
    /// The names that it has had, with their sections. One that comes again begins the next call.
    names: HashSet<(String, String)>,
    metrics: Metrics,
    /// By role.
    procedures: [u64; 2],
}

impl Snapshot {
    fn add(&mut self, role: Role, name: &str, count: u64) {
        let known = NFSSTAT_NAMES.iter().find(|(short, _)| *short == name);
        let metric = rpc::CALLS.of(role, &known.map_or(name.to_uppercase(), |(_, name)| (*name).to_owned()));
        if count > 0 || known.is_some_and(|(short, name)| short == name) {
            *self.metrics.entry(metric).or_default() += count as f64;
        }
    }

    /// Where the count of all calls was left out, it is that of the procedures.
    fn into_table(mut self) -> Option<Table> {
        for (role, count) in Role::ALL.into_iter().zip(self.procedures).filter(|(_, count)| *count > 0) {
            self.metrics.entry(rpc::CALLS.of(role, "calls")).or_insert(count as f64);
        }
        table("nfsstat", self.line, None, self.metrics)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Rpc,
    Procedures,
    /// Those within NFSv4's compounds, which are no calls of their own.
    Operations,
    Other,
}

/// Such as `Client nfs v3:`, or the start of a line of `nfsstat -l`, such as `nfs v3 client`.
fn section(words: &[&str]) -> Option<(Role, Section)> {
    let role = |word: &str| Role::ALL.into_iter().find(|role| word.eq_ignore_ascii_case(&role.to_string()));
    let is_version = |word: &str| ["v2", "v3", "v4"].contains(&word.trim_end_matches(':'));
    match *words {
        [side, "rpc", "stats:"] => Some((role(side)?, Section::Rpc)),
        [side, "nfs", version] | ["nfs", version, side] if is_version(version) && role(side).is_some() => {
            Some((role(side)?, Section::Procedures))
        }
        ["Server", "nfs", "v4", "operations:"] | ["nfs", "v4", "servop"] => {
            Some((Role::Server, Section::Operations))
        }
        [side, _, "stats:" | "cache:" | "v3:" | "v2:"] | [side, _, _, "cache:"] => {
            Some((role(side)?, Section::Other))
        }
        _ => None,
    }
}

pub fn tables(lines: &[String], marks: &mut Marks) -> Vec<Table> {
    let (mut snapshots, mut current, mut has_caption) = (Vec::<Snapshot>::new(), None, false);
    for (at, line) in lines.iter().enumerate() {
        let words = Vec::from_iter(line.split_whitespace());
        let listed = words.split_last_chunk().and_then(|(start, [name, count])| {
            Some((
                (section(start)?, start.join(" ")),
                vec![(name.strip_suffix(':')?, count.parse::<u64>().ok()?)],
            ))
        });
        match section(&words) {
            Some(section) => {
                current = Some((section, words.join(" ")));
                marks.take(at);
            }
            None => has_caption |= line.ends_with(':'),
        }
        let in_columns = || Some((current.clone()?, counts_under_names(lines, at)?));
        let Some((((role, section), heading), counts)) = listed.or_else(in_columns) else { continue };
        marks.take(at);
        let first = (heading, counts[0].0.to_owned());
        if std::mem::take(&mut has_caption) || snapshots.last().is_none_or(|last| last.names.contains(&first))
        {
            snapshots.push(Snapshot { line: at, ..Snapshot::default() });
        }
        let Some(snapshot) = snapshots.last_mut() else { continue };
        snapshot.names.insert(first);
        for (name, count) in counts.into_iter().filter(|(name, _)| *name != "total") {
            let procedures = &mut snapshot.procedures[role as usize];
            *procedures = procedures.saturating_add(if section == Section::Procedures { count } else { 0 });
            let is_wanted = match section {
                Section::Rpc => ["calls", "retrans"].contains(&name),
                Section::Procedures | Section::Operations => name != "compound",
                Section::Other => false,
            };
            if is_wanted {
                snapshot.add(role, name, count);
            }
        }
    }
    snapshots.into_iter().filter_map(Snapshot::into_table).collect()
}

/// Those of this line, if it has one for each name on the line before. Each may have its percentage after it.
fn counts_under_names(lines: &[String], at: usize) -> Option<Vec<(&str, u64)>> {
    let counts = lines[at].split_whitespace().filter(|word| !word.ends_with('%'));
    let counts: Vec<u64> = counts.map(|word| word.parse().ok()).collect::<Option<_>>()?;
    let names = Vec::from_iter(lines[at.checked_sub(1)?].split_whitespace());
    let are_names = names.iter().all(|name| name.starts_with(|c: char| c.is_ascii_lowercase()));
    (are_names && !counts.is_empty() && counts.len() == names.len())
        .then(|| names.into_iter().zip(counts).collect())
}
