//! The single lines of fio's normal output, before and since version 2.17 changed them.

use kmatrix_core::fio::Transfer;
use std::borrow::Cow;

pub enum Line<'a> {
    /// One of those that fio prints as it starts. Most name a job, its group and its pattern.
    Start(Option<(&'a str, u64, &'a str)>),
    /// A job has failed with this errno. One that did no I/O before that is not listed.
    Failure(i32),
    Job(JobLine<'a>),
    /// A job's figures for `read`, `write` or `mixed`. `None` if they are damaged.
    Way(&'a str, Option<Transfer>),
    /// The same behind words of the writer's own, as in `8K read: IOPS=…`. They come first, with the direction.
    Labelled(&'a str, &'a str, Transfer),
    /// The percentiles that follow are in seconds ÷ this, if they are of the job's I/O.
    Percentiles(Option<f64>),
    Latencies(Vec<(f64, f64)>),
    Group(u64),
    /// All of a group's jobs, in one direction.
    Total(String, Transfer),
    /// One of fio's with nothing that is kept.
    Detail,
}

pub struct JobLine<'a> {
    pub name: &'a str,
    pub group: u64,
    pub members: u64,
    pub error: i32,
    pub pid: Option<u64>,
    /// Of the day.
    pub second: Option<u64>,
}

const DETAILS: [&str; 20] = [
    "slat",
    "clat",
    "lat ",
    "bw (",
    "bw(",
    "iops ",
    "cpu ",
    "IO depths",
    "submit ",
    "complete ",
    "issued",
    "latency ",
    "sync ",
    "Jobs:",
    "Disk stats",
    "trim",
    "steadystate",
    "fsync/",
    "errors ",
    "Description ",
];

/// The text after `key`, up to the next separator.
fn after<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.split_once(key)?.1.trim_start().split([',', ')', '(', ':', ' ']).next()
}

/// Such as `75.0MiB/s`, `78.6MB/s`, `629Mbit/s` or `12.3k`. In the old format a K is 1024 however it is written.
fn amount(word: &str, is_binary: bool) -> Option<f64> {
    let (digits, unit) = word.split_at(word.find(char::is_alphabetic).unwrap_or(word.len()));
    let power =
        unit.chars().next().and_then(|first| "kmgtp".find(first.to_ascii_lowercase())).map_or(0, |at| at + 1);
    let base: f64 = if is_binary || unit.get(1..2) == Some("i") { 1024.0 } else { 1000.0 };
    let bytes = digits.parse::<f64>().ok()? * base.powi(power.try_into().ok()?);
    Some(if unit.contains("bit") { bytes / 8.0 } else { bytes }).filter(|bytes| (0.0..1e18).contains(bytes))
}

fn milliseconds(word: &str) -> Option<u64> {
    word.strip_suffix("msec")?.rsplit(['-', '/']).next()?.parse().ok()
}

/// The speed has as many digits as the bytes, and the time is exact, so the bytes are taken from those two.
fn transfer(speed: f64, rate: f64, milliseconds: u64) -> Transfer {
    let seconds = milliseconds as f64 / 1e3;
    #[expect(
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "it is rounded, and not negative"
    )]
    let bytes = (speed * seconds).round() as u64;
    Transfer { bytes, operations: rate * seconds, milliseconds, ..Transfer::default() }
}

/// Such as `75.0MiB/s (78.6MB/s)`, with the speed that the bytes and the time give. Some versions drop a carry,
/// and print 10.97 as 10.0.
fn speed(text: &str, by_bytes: f64) -> Option<f64> {
    let first = amount(after(text, "")?, false)?;
    let second = after(text, "(").and_then(|word| amount(word, false)).unwrap_or(first);
    let is_off = (first / second - 1.0).abs() > 0.015 && (second - by_bytes).abs() < (first - by_bytes).abs();
    Some(if is_off { second } else { first })
}

fn way(figures: &str) -> Option<Transfer> {
    let Some((_, speeds)) = figures.split_once("BW=") else {
        let rate = after(figures, "iops=").and_then(|word| amount(word, false)).unwrap_or(0.0);
        return Some(transfer(
            amount(after(figures, "bw=")?, true)?,
            rate,
            milliseconds(after(figures, "runt=")?)?,
        ));
    };
    let both = after(speeds, ")(")?;
    let (bytes, time) = (amount(both.split('/').next()?, false)?, milliseconds(both)?);
    Some(transfer(speed(speeds, bytes * 1e3 / time as f64)?, amount(after(figures, "IOPS=")?, false)?, time))
}

fn total(figures: &str) -> Option<Transfer> {
    if let Some(speed) = after(figures, "aggrb=") {
        return Some(transfer(amount(speed, true)?, 0.0, milliseconds(after(figures, "maxt=")?)?));
    }
    let (bytes, time) = (amount(after(figures, " io=")?, false)?, milliseconds(after(figures, "run=")?)?);
    Some(transfer(speed(figures.split_once("bw=")?.1, bytes * 1e3 / time as f64)?, 0.0, time))
}

fn job<'a>(name: &'a str, rest: &str) -> Option<JobLine<'a>> {
    let second = |word: &str| {
        let [hours, minutes, seconds] = Vec::from_iter(word.split(':').map(|it| it.parse::<u8>().ok()))[..]
        else {
            return None;
        };
        Some(u64::from(hours?) * 3600 + u64::from(minutes?) * 60 + u64::from(seconds?))
    };
    Some(JobLine {
        name,
        group: after(rest, "")?.parse().ok()?,
        members: after(rest, "jobs=")?.parse().ok()?,
        error: after(rest, "err=")?.parse().ok()?,
        pid: after(rest, "pid=").and_then(|pid| pid.parse().ok()),
        second: rest.split(' ').find_map(second),
    })
}

/// Such as `| 1.00th=[  149],  5.00th=[  167]`.
fn latencies(text: &str) -> Vec<(f64, f64)> {
    let one = |item: &str| {
        let (percentile, value) = item.trim_matches([' ', '|', ']']).split_once("th=[")?;
        Some((percentile.parse().ok()?, value.trim().parse().ok()?))
    };
    text.split(',').filter_map(one).collect()
}

/// The lines, with each that mail has wrapped made whole again. What was the rest of one is left empty.
pub fn unwrapped(lines: &[String]) -> Vec<Cow<'_, str>> {
    let is_whole = |text: &str| match Line::parse(text) {
        Some(Line::Job(job)) => job.second.is_some(),
        Some(Line::Way(_, transfer)) => transfer.is_some(),
        other => other.is_some(),
    };
    let mut whole = Vec::from_iter(lines.iter().map(|line| Cow::from(line.trim())));
    for at in 0..lines.len() {
        let may_be_cut = ["bw=", "BW=", "io=", "(groupid="].iter().any(|sign| whole[at].contains(sign));
        let rest =
            whole[at + 1..].iter().take(2).take_while(|line| may_be_cut && Line::parse(line).is_none());
        let joined =
            (1..=rest.count()).map(|more| (more, whole[at..=at + more].join(" "))).find(|it| is_whole(&it.1));
        if let Some((more, joined)) = joined.filter(|_| !is_whole(&whole[at])) {
            whole[at..=at + more].fill("".into());
            whole[at] = joined.into();
        }
    }
    whole
}

impl<'a> Line<'a> {
    fn labelled(text: &'a str) -> Option<Self> {
        let (label, _) = text.split_once("IOPS=")?;
        let figures = &text[label.len()..];
        let label = label.trim_end().strip_suffix(':')?.trim_matches(['-', '*', ' ', '\t']);
        let direction =
            ["read", "write"].into_iter().find(|it| label.to_lowercase().ends_with(it) && label != *it)?;
        Some(Self::Labelled(label, direction, way(figures)?))
    }

    /// `None` for any other text.
    pub fn parse(text: &'a str) -> Option<Self> {
        if let Some((name, rest)) = text.split_once(": (groupid=") {
            return job(name, rest).map(Self::Job);
        }
        if let Some((name, rest)) = text.split_once(": (g=") {
            // A client puts its server's name before it.
            let name = name.split_once("> ").filter(|_| name.starts_with('<')).map_or(name, |(_, name)| name);
            let group = after(rest, "").and_then(|group| group.parse().ok());
            return Some(Self::Start(
                group.zip(after(rest, "rw=")).map(|(group, pattern)| (name, group, pattern)),
            ));
        }
        if text.contains("Starting ") && (text.contains(" process") || text.contains(" thread")) {
            return Some(Self::Start(None));
        }
        if let Some(error) = after(text, "err=").filter(|_| text.contains("fio: pid=")) {
            return error.split('/').next()?.parse().ok().map(Self::Failure);
        }
        if let Some(group) = after(text, "Run status group ") {
            return group.parse().ok().map(Self::Group);
        }
        if let Some((kind, unit)) = text.split_once(" percentiles (") {
            let scale =
                [("nsec", 1e9), ("usec", 1e6), ("msec", 1e3)].into_iter().find(|it| unit.starts_with(it.0));
            return Some(Self::Percentiles(scale.map(|it| it.1).filter(|_| ["clat", "lat"].contains(&kind))));
        }
        if let Some(line) = Self::labelled(text) {
            return Some(line);
        }
        // A list's dash, or that of a line which a patch removes, is no label.
        match text
            .split_once(':')
            .map(|(label, figures)| (label.trim_matches(['-', '*', ' ', '\t']), figures))
        {
            Some((label @ ("read" | "write" | "mixed"), figures))
                if figures.contains("IOPS=") || figures.contains("io=") =>
            {
                Some(Self::Way(label, way(figures)))
            }
            Some((label @ ("READ" | "WRITE" | "MIXED"), figures)) => {
                Some(Self::Total(label.to_lowercase(), total(figures)?))
            }
            _ if text.starts_with('|') && text.contains("th=[") => Some(Self::Latencies(latencies(text))),
            _ => DETAILS.iter().any(|start| text.starts_with(start)).then_some(Self::Detail),
        }
    }
}
