//! Counts of NFS calls, from nfsstat and from mountstats. Neither says how long anything took in all.

use super::document::Marks;
use super::table::{Table, sample, title, with_headline};
use kmatrix_core::metric::collector::{mount, rpc};
use kmatrix_core::metric::counters::{Counters, numbers};
use kmatrix_core::metric::{Metric, Metrics};
use kmatrix_core::role::Role;

fn table(tool: &str, line: usize, title: Option<String>, metrics: Metrics) -> Option<Table> {
    let calls = Role::ALL.map(|role| rpc::CALLS.of(role, "calls"));
    let made = calls.iter().find(|it| metrics.get(it) > Some(&0.0));
    let headline: Metric = made.or(calls.iter().find(|it| metrics.contains_key(it)))?.clone();
    Some(Table {
        title,
        line,
        samples: vec![with_headline(sample(tool, "counts", [None; 2], metrics), headline)],
    })
}

/// `/proc/self/mountstats`, or what the program of that name makes of it. Each NFS mount is a table.
pub fn mountstats(lines: &[String], marks: &mut Marks) -> Vec<Table> {
    let is_start = |line: &str| {
        ["device ", "Stats for "].iter().any(|start| line.trim_start().starts_with(start))
            && line.contains(" mounted on ")
    };
    let mut starts = Vec::from_iter((0..lines.len()).filter(|at| is_start(&lines[*at])));
    // Often only the operations are quoted.
    starts.extend([0, lines.len()]);
    starts.sort_unstable();
    starts.dedup();
    let of_mount = |span: &[usize]| {
        let mut raw = String::new();
        (span[0]..span[1]).for_each(|at| raw.extend(as_in_proc(lines, at, marks).map(|line| line + "\n")));
        let mut counters = Counters::default();
        rpc::mountstats(&raw, &mut counters);
        let mut metrics = rpc::metrics_of(Role::Client, &counters);
        let options = raw.lines().find_map(|line| line.strip_prefix("opts:")).unwrap_or_default();
        let sizes = mount::negotiated(options.trim(), None).into_iter();
        metrics.extend(sizes.map(|(name, size)| (mount::SIZE.with(name), size.0 as f64)));
        let place = lines[span[0]].split_once(" mounted on ").and_then(|(_, rest)| rest.split(' ').next());
        table("mountstats", span[0], place.map(|place| title(place.trim_end_matches(':'))), metrics)
    };
    starts.windows(2).filter_map(of_mount).collect()
}

/// The line of `/proc` that this one is, or begins to say in words. It marks all that it understands.
fn as_in_proc(lines: &[String], at: usize, marks: &mut Marks) -> Option<String> {
    let (label, rest) = lines[at].trim().split_once(':')?;
    let line = match label {
        "NFS mount options" => format!("opts:{rest}"),
        "opts" | "events" | "bytes" | "xprt" | "fsc" => format!("{label}:{rest}"),
        _ if !rpc::is_operation(label) => return None,
        _ if numbers(rest).len() >= 8 => format!("{label}:{rest}"),
        _ => {
            let words =
                Vec::from_iter(lines.get(at + 1..at + 4)?.iter().flat_map(|line| line.split_whitespace()));
            let beside = |word: &str, offset: isize| {
                let place = words.iter().position(|it| *it == word)?.checked_add_signed(offset)?;
                words.get(place)?.parse::<f64>().ok()
            };
            let (calls, again) = (beside("ops", -1)?, beside("retrans", -1).unwrap_or(0.0));
            let means = [beside("sent", 3)?, beside("received", 3)?, beside("wait:", 1)?, beside("RTT:", 1)?];
            let [sent, received, queued, round_trips] = means.map(|mean| mean * calls);
            (at + 1..at + 4).for_each(|line| marks.take(line));
            format!(
                "{label}: {calls} {} 0 {sent:.0} {received:.0} {queued:.0} {round_trips:.0}",
                calls + again
            )
        }
    };
    marks.take(at);
    Some(line)
}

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
    /// Its headings so far. One that comes again begins the next call.
    headings: Vec<String>,
    metrics: Metrics,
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
    fn into_table(mut self, procedures: [u64; 2]) -> Option<Table> {
        for (role, count) in Role::ALL.into_iter().zip(procedures).filter(|(_, count)| *count > 0) {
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

pub fn nfsstat(lines: &[String], marks: &mut Marks) -> Vec<Table> {
    let (mut tables, mut snapshot, mut procedures) = (Vec::new(), Snapshot::default(), [0u64; 2]);
    let mut current = None;
    for (at, line) in lines.iter().enumerate() {
        let words = Vec::from_iter(line.split_whitespace());
        let listed = words.split_last_chunk().and_then(|(start, [name, count])| {
            Some((section(start)?, name.strip_suffix(':')?, count.parse::<u64>().ok()?))
        });
        let heading = section(&words);
        if heading.is_some() || listed.is_some() {
            let title = words[..words.len().min(4)].join(" ");
            if snapshot.headings.is_empty() || snapshot.headings.contains(&title) {
                let next = Snapshot { line: at, ..Snapshot::default() };
                tables.extend(
                    std::mem::replace(&mut snapshot, next).into_table(std::mem::take(&mut procedures)),
                );
            }
            snapshot.headings.push(title);
            current = heading;
            marks.take(at);
        }
        let ((role, section), counts) = match (listed, current) {
            (Some((section, name, count)), _) => (section, vec![(name, count)]),
            (None, Some(section)) => (section, counts_under_names(lines, at, marks)),
            (None, None) => continue,
        };
        for (name, count) in counts.into_iter().filter(|(name, _)| *name != "total") {
            let is_call = section == Section::Procedures;
            procedures[role as usize] =
                procedures[role as usize].saturating_add(if is_call { count } else { 0 });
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
    tables.extend(snapshot.into_table(procedures));
    tables
}

/// Those of this line, if it has one for each name on the line before. Each may have its percentage after it.
fn counts_under_names<'a>(lines: &'a [String], at: usize, marks: &mut Marks) -> Vec<(&'a str, u64)> {
    let counts =
        lines[at].split_whitespace().filter(|word| !word.ends_with('%')).map(|word| word.parse().ok());
    let names = Vec::from_iter(lines[at.saturating_sub(1)].split_whitespace());
    let are_names = names.iter().all(|name| name.starts_with(|c: char| c.is_ascii_lowercase()));
    match counts.collect::<Option<Vec<u64>>>() {
        Some(counts) if are_names && !counts.is_empty() && counts.len() == names.len() => {
            marks.take(at);
            names.into_iter().zip(counts).collect()
        }
        _ => Vec::new(),
    }
}
