//! A bisection's result as text for a mailing list, and as a page with the metric along history.

use super::grid::paragraph;
use super::verdicts::{amount, percent, reason};
use crate::bisect::{Change, Conclusion, Named, Outcome, Track};
use kmatrix_core::error::Result;
use kmatrix_core::stats::median;
use kmatrix_core::text::counted;
use kmatrix_core::units::Span;
use serde_json::{Value, json};
use std::time::Duration;

const WIDTH: usize = 72;
/// A longer list of revisions is cut short; the JSON has them all.
const MOST_LISTED: usize = 25;

/// As the kernel's mail refers to a commit.
fn cited(revision: &Named) -> String {
    format!("{} (\"{}\")", revision.name, revision.subject)
}

fn size_of(change: &Change) -> String {
    let pairs = format!("over {} of boots", counted(change.pairs, "pair"));
    match (change.failures, change.counts, change.change) {
        (Some([before, after]), ..) => {
            format!("from {before} to {after} failures in {}", counted(change.pairs, "boot"))
        }
        (_, Some([before, after]), None) => format!("from {before:.0} to {after:.0} {pairs}"),
        (_, Some([before, after]), _) => {
            format!("from {before:.0} to {after:.0}, {} {pairs}", amount(change.change, change.interval))
        }
        _ => format!("{} {pairs}", amount(change.change, change.interval)),
    }
}

fn listed(lines: impl ExactSizeIterator<Item = String>) -> String {
    let more = lines.len().saturating_sub(MOST_LISTED);
    lines
        .take(MOST_LISTED)
        .chain((more > 0).then(|| format!("and {more} more")))
        .map(|line| format!("  {line}\n"))
        .collect()
}

fn headline(conclusion: &Conclusion) -> String {
    let sought = match (&conclusion.failure, conclusion.seeks_gain) {
        (Some(_), true) => "fix",
        (Some(_), false) => "failure",
        (None, true) => "improvement",
        (None, false) => "regression",
    };
    let names: Vec<&str> = conclusion.culprits.iter().map(|culprit| culprit.revision.name.as_str()).collect();
    match conclusion.outcome {
        Outcome::Found => format!("NFS {sought} bisected to {}", names.join(" and ")),
        Outcome::NoRegression => {
            format!("No {sought} from {} to {}", conclusion.good.name, conclusion.bad.name)
        }
        Outcome::Undecided if conclusion.ranges.is_empty() => "The bisection is undecided".into(),
        Outcome::Undecided => format!("NFS {sought} narrowed down to a range"),
    }
}

/// A line that names a commit is never wrapped, so that it can be pasted.
pub fn text(conclusion: &Conclusion) -> String {
    let say = |text: &str| paragraph(text, WIDTH).replace("\n  ", "\n");
    let mut parts = vec![
        say(&headline(conclusion)),
        format!("good: {}\nbad:  {}\n", cited(&conclusion.good), cited(&conclusion.bad)),
    ];
    if let Some((signal, change)) = conclusion.signal.as_ref().zip(conclusion.endpoints.as_ref()) {
        parts.push(say(&format!("Between them, {signal} changes: {}.", size_of(change))));
    }
    let evidence = |against: &str, change: &Change, confidence: f64| {
        let confidence = (confidence * 1000.0).floor().min(999.0) / 10.0;
        let moved = if change.moved.is_empty() {
            String::new()
        } else {
            format!("What moved with it:\n{}", listed(change.moved.iter().map(reason)))
        };
        say(&format!(
            "Against {against}, on fresh boots: {}. Confidence: {confidence:.1} %.",
            size_of(change)
        )) + &moved
    };
    for culprit in &conclusion.culprits {
        let author = culprit.author.as_ref().map(|author| format!("  by {author}\n")).unwrap_or_default();
        let against = if culprit.parents.len() > 1 {
            "its first parent (it differs from each)"
        } else {
            &culprit.parents[0].name
        };
        parts.push(format!(
            "On {}, the {} is\n  {}\n{author}",
            culprit.change.side.phrase(),
            conclusion.kind,
            cited(&culprit.revision)
        ));
        parts.push(evidence(against, &culprit.change, culprit.confidence));
    }
    for range in &conclusion.ranges {
        let opening =
            format!("On {}, it is one of these, which could not be told apart:", range.change.side.phrase());
        parts.push(say(&opening) + &listed(range.suspects.iter().map(cited)));
        parts.push(evidence(
            &format!("{}, {}", range.between[0].name, range.between[1].name),
            &range.change,
            range.confidence,
        ));
    }
    parts.extend(conclusion.remark.iter().map(|remark| say(remark)));
    if !conclusion.likeliest.is_empty() {
        let lines = conclusion
            .likeliest
            .iter()
            .map(|likely| format!("{:3.0} % {}", likely.chance * 100.0, cited(&likely.revision)));
        parts.push(format!("The likeliest, none of them confirmed:\n{}", listed(lines)));
    }
    if !conclusion.skipped.is_empty() {
        parts.push(format!(
            "These did not build or run:\n{}",
            listed(conclusion.skipped.iter().map(|skipped| cited(&skipped.revision)))
        ));
    }
    let [building, booting] = [conclusion.build_seconds, conclusion.boot_seconds]
        .map(|seconds| Span::about(Duration::try_from_secs_f64(seconds).unwrap_or_default()));
    let (kernels, boots) = (counted(conclusion.builds, "kernel"), counted(conclusion.boots, "boot"));
    let effort =
        format!("It took {kernels} ({building}) and {boots} ({booting}), under {}:", conclusion.machines);
    parts.push(format!("{}  {}\n", say(&effort), conclusion.command));
    if conclusion.kind == "commit" && !conclusion.seeks_gain && !conclusion.culprits.is_empty() {
        parts.push(
            conclusion
                .culprits
                .iter()
                .map(|culprit| format!("Fixes: {}\n", cited(&culprit.revision)))
                .collect(),
        );
    }
    parts.join("\n")
}

fn plot(conclusion: &Conclusion, track: &Track) -> Value {
    let values = || track.probes.iter().flat_map(|probe| probe.values.iter().copied());
    let (low, high) = (values().fold(0.0, f64::min), values().fold(0.0, f64::max));
    let step = super::plot::tick(((high - low) / 4.0).max(0.0025));
    let (bottom, top) = ((low / step).floor(), (high / step).ceil().max((low / step).floor() + 1.0));
    let x = |revision: &Named| {
        format!("{:.1}", 70.0 + 610.0 * revision.position as f64 / conclusion.revisions.max(1) as f64)
    };
    let y = |value: f64| format!("{:.1}", 220.0 - 205.0 * (value / step - bottom) / (top - bottom));
    let label = |value: f64| {
        if conclusion.failure.is_some() { format!("{:.0} %", value * 100.0) } else { percent(value) }
    };
    let ticks = (0..)
        .map(|tick| bottom + f64::from(tick))
        .take_while(|tick| *tick <= top)
        .map(|tick| json!([label(tick * step), y(tick * step)]));
    let probes = track.probes.iter().map(|probe| {
        let mean = probe.values.iter().sum::<f64>() / probe.values.len() as f64;
        let level = median(probe.values.iter().copied()).filter(|_| conclusion.failure.is_none()).unwrap_or(mean);
        let pairs: Vec<String> = probe.values.iter().copied().map(y).collect();
        json!({ "x": x(&probe.revision), "y": y(level), "pairs": pairs, "name": cited(&probe.revision), "level": label(level) })
    });
    let culprits = conclusion.culprits.iter().filter(|culprit| culprit.change.side == track.side);
    json!({
        "side": track.side.phrase(),
        "ticks": ticks.collect::<Value>(),
        "probes": probes.collect::<Value>(),
        "culprits": culprits.map(|culprit| json!([culprit.revision.name, x(&culprit.revision)])).collect::<Value>(),
        "skipped": conclusion.skipped.iter().map(|skipped| json!([cited(&skipped.revision), x(&skipped.revision)])).collect::<Value>(),
    })
}

pub fn html(conclusion: &Conclusion) -> Result<String> {
    let model = json!({
        "title": headline(conclusion),
        "text": text(conclusion),
        "result": conclusion,
        "plots": conclusion.history.iter().map(|track| plot(conclusion, track)).collect::<Value>(),
    });
    super::html::page(include_str!("bisection.html"), model)
}
