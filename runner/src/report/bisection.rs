//! A bisection's result as text for a mailing list, and as a page with the metric along history.

use super::grid::{figure, paragraph};
use super::wording::{amount, at_most, percent, reason};
use crate::store::bisection::Results;
use kmatrix_core::bisect::{Change, Conclusion, CrossChecks, Culprit, Ending, Named, RevisionKind, Track};
use kmatrix_core::error::{Blame, Result};
use kmatrix_core::kconfig::Difference;
use kmatrix_core::stats::median;
use kmatrix_core::text::{citation, counted};
use kmatrix_core::units::Span;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::time::Duration;

const WIDTH: usize = 72;
/// A longer list of revisions is cut short; the JSON has them all.
const MOST_LISTED: usize = 25;
const FEW_OPTIONS: usize = 8;

pub fn render(conclusion: &Conclusion) -> Result<Results> {
    let text = text(conclusion);
    let json = serde_json::to_string_pretty(conclusion).or_host("cannot write the result")? + "\n";
    Ok(Results { html: html(conclusion, &text)?, text, json })
}

/// As the kernel's mail refers to a commit.
fn cited(revision: &Named) -> String {
    citation(&revision.name, &revision.subject)
}

fn size_of(change: &Change) -> String {
    let pairs = format!("over {} of boots", counted(change.pairs, "pair"));
    let from_to = |[before, after]: [f64; 2]| match change.per {
        Some(unit) => format!("from {} to {} per {unit}", figure(before), figure(after)),
        None => format!("from {before:.0} to {after:.0}"),
    };
    match (change.failures, change.counts, change.change) {
        (Some([before, after]), ..) => {
            format!("from {before} to {after} failures in {}", counted(change.pairs, "boot"))
        }
        (_, Some(counts), None) => format!("{} {pairs}", from_to(counts)),
        (_, Some(counts), _) => {
            format!("{}, {} {pairs}", from_to(counts), amount(change.change, change.interval))
        }
        _ => format!("{} {pairs}", amount(change.change, change.interval)),
    }
}

fn listed(lines: impl Iterator<Item = String>) -> String {
    at_most(lines, MOST_LISTED).iter().map(|line| format!("  {line}\n")).collect()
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
        Ending::Found => format!("NFS {sought} bisected to {}", names.join(" and ")),
        Ending::NoRegression if conclusion.kind == RevisionKind::Kernel && conclusion.revisions > 1 => {
            format!(
                "No {sought} from {} to {}; the kernels between them were not booted",
                conclusion.good.name, conclusion.bad.name
            )
        }
        Ending::NoRegression => {
            format!("No {sought} from {} to {}", conclusion.good.name, conclusion.bad.name)
        }
        Ending::Undecided if conclusion.ranges.is_empty() => "The bisection is undecided".into(),
        Ending::Undecided => format!("NFS {sought} narrowed down to a range"),
    }
}

fn wrapped(text: &str) -> String {
    paragraph(text, WIDTH).replace("\n  ", "\n")
}

/// What was found, with its evidence. A line that names a commit is never wrapped, so that it can be pasted.
pub fn account(conclusion: &Conclusion) -> String {
    let mut parts = vec![format!("good: {}\nbad:  {}\n", cited(&conclusion.good), cited(&conclusion.bad))];
    parts.extend(conclusion.prebuilt.as_deref().map(releases));
    if let Some((signal, change)) = conclusion.signal.as_ref().zip(conclusion.endpoints.as_ref()) {
        parts.push(wrapped(&format!("Between them, {signal} changes: {}.", size_of(change))));
    }
    for culprit in &conclusion.culprits {
        parts.extend(blame(culprit, conclusion.kind));
        parts.extend(cross_checks(&culprit.cross_checks));
    }
    for range in &conclusion.ranges {
        let opening =
            format!("On {}, it is one of these, which could not be told apart:", range.change.side.phrase());
        parts.push(wrapped(&opening) + &listed(range.suspects.iter().map(cited)));
        let [before, after] = &range.between;
        parts.push(evidence(&format!("{}, {}", before.name, after.name), &range.change, range.confidence));
        parts.extend(cross_checks(&range.cross_checks));
    }
    parts.extend(conclusion.remark.as_deref().map(wrapped));
    if !conclusion.likeliest.is_empty() {
        let lines = conclusion
            .likeliest
            .iter()
            .map(|likely| format!("{:3.0} % {}", likely.chance * 100.0, cited(&likely.revision)));
        parts.push(format!("The likeliest, none of them confirmed:\n{}", listed(lines)));
    }
    if !conclusion.skipped.is_empty() {
        let lines = conclusion.skipped.iter().map(|skipped| cited(&skipped.revision));
        parts.push(format!("These did not build or run:\n{}", listed(lines)));
    }
    parts.extend(build_notes(conclusion));
    parts.join("\n")
}

fn text(conclusion: &Conclusion) -> String {
    let mut parts = vec![wrapped(&headline(conclusion)), account(conclusion), effort(conclusion)];
    if conclusion.kind == RevisionKind::Commit && !conclusion.seeks_gain && !conclusion.culprits.is_empty() {
        let tag = |culprit: &Culprit| format!("Fixes: {}\n", cited(&culprit.revision));
        parts.push(conclusion.culprits.iter().map(tag).collect());
    }
    parts.join("\n")
}

/// What the search among prebuilt releases came to.
fn releases(prebuilt: &Conclusion) -> String {
    let one_of =
        |suspects: &[Named]| Vec::from_iter(suspects.iter().map(|tag| tag.name.as_str())).join(" or ");
    let names = prebuilt.culprits.iter().map(|culprit| culprit.revision.name.clone());
    let names = Vec::from_iter(names.chain(prebuilt.ranges.iter().map(|range| one_of(&range.suspects))));
    let found = match prebuilt.outcome {
        _ if !names.is_empty() => format!("put the change in {}", names.join(", and in ")),
        Ending::NoRegression => "do not show the change".to_owned(),
        _ => "left it undecided".to_owned(),
    };
    let (good, bad) = (&prebuilt.good.name, &prebuilt.bad.name);
    let (kernels, boots) = (counted(prebuilt.builds, "kernel"), counted(prebuilt.boots, "boot"));
    wrapped(&format!("Ubuntu's prebuilt releases from {good} to {bad} {found} ({kernels}, {boots})."))
}

/// Each note stands once, since all the kernels of one era have the same.
fn build_notes(conclusion: &Conclusion) -> Option<String> {
    let mut by_note: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    conclusion.build_notes.iter().for_each(|(kernel, note)| by_note.entry(note).or_default().push(kernel));
    let line = |(note, kernels): (&str, Vec<&str>)| {
        let others = (kernels.len() > 1).then(|| format!(", and {} more", kernels.len() - 1));
        format!("{}{}: {note}", kernels[0], others.unwrap_or_default())
    };
    (!by_note.is_empty())
        .then(|| format!("These were not built just as they are:\n{}", listed(by_note.into_iter().map(line))))
}

fn cross_checks(checks: &CrossChecks) -> Option<String> {
    let again =
        |change: &Change| format!("Built again, with the code laid out differently: {}.", size_of(change));
    let not_again = |why: &String| {
        let why = why.lines().next().unwrap_or_default().trim_end_matches([':', '.']);
        format!(
            "The layout of the code could cause so small a change, and no second builds rule that out: {why}."
        )
    };
    let of_layout =
        checks.second_builds.iter().map(again).chain(checks.no_second_builds.iter().map(not_again));
    let text: String = of_layout
        .map(|sentence| wrapped(&sentence))
        .chain(checks.config_differences.as_deref().map(configs))
        .collect();
    (!text.is_empty()).then_some(text)
}

fn configs(differences: &[Difference]) -> String {
    let line = |Difference { option, before, after }: &Difference| match (before, after) {
        (Some(before), Some(after)) => format!("{option}: {before} -> {after}"),
        (_, Some(after)) => format!("{option}={after} is new"),
        (before, None) => format!("{option}={} is gone", before.as_deref().unwrap_or_default()),
    };
    if differences.is_empty() {
        return "The two have the same config.\n".into();
    }
    // Between two releases, dozens of options come and go with the code, and would bury the flips.
    let (flips, others): (Vec<&Difference>, Vec<&Difference>) =
        differences.iter().partition(|it| it.is_flip());
    let others = match others.len() {
        0..=FEW_OPTIONS => Vec::from_iter(others.into_iter().map(line)),
        count => vec![format!("{count} options are new or gone; result.json lists them")],
    };
    format!(
        "Their configs differ too, which may be the cause:\n{}{}",
        listed(flips.into_iter().map(line)),
        listed(others.into_iter())
    )
}

/// A paragraph that names the culprit, and one with the evidence.
fn blame(culprit: &Culprit, kind: RevisionKind) -> [String; 2] {
    let author = culprit.author.as_ref().map(|author| format!("  by {author}\n")).unwrap_or_default();
    let against = match &culprit.parents[..] {
        [only] => &only.name,
        _ => "its first parent (it differs from each)",
    };
    let (side, revision) = (culprit.change.side.phrase(), cited(&culprit.revision));
    [
        format!("On {side}, the {kind} is\n  {revision}\n{author}"),
        evidence(against, &culprit.change, culprit.confidence),
    ]
}

fn evidence(against: &str, change: &Change, confidence: f64) -> String {
    // It is rounded down, and never shown as certain.
    let confidence = (confidence * 1000.0).floor().min(999.0) / 10.0;
    let size = size_of(change);
    let mut text =
        wrapped(&format!("Against {against}, on fresh boots: {size}. Confidence: {confidence:.1} %."));
    text.extend(change.why.iter().filter_map(super::why::sentence).map(|why| super::mail::wrapped("", &why)));
    if !change.moved.is_empty() {
        text += &format!("What moved with it:\n{}", listed(change.moved.iter().map(reason)));
    }
    text
}

fn effort(conclusion: &Conclusion) -> String {
    let [building, booting] = [conclusion.build_seconds, conclusion.boot_seconds]
        .map(|seconds| Span::about(Duration::try_from_secs_f64(seconds).unwrap_or_default()));
    let (kernels, boots) = (counted(conclusion.builds, "kernel"), counted(conclusion.boots, "boot"));
    let took =
        format!("It took {kernels} ({building}) and {boots} ({booting}), under {}:", conclusion.machines);
    format!("{}  {}\n", wrapped(&took), conclusion.command)
}

/// What `bisection.html` draws for one side, in the coordinates of its picture.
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

fn html(conclusion: &Conclusion, text: &str) -> Result<String> {
    let model = json!({
        "title": headline(conclusion),
        "text": text,
        "result": conclusion,
        "plots": conclusion.history.iter().map(|track| plot(conclusion, track)).collect::<Value>(),
    });
    super::html::page(include_str!("bisection.html"), model)
}

#[cfg(test)]
mod tests {
    use super::*;
    use kmatrix_core::kconfig::differences;

    #[test]
    fn flips_are_listed_and_options_that_come_and_go_only_while_they_are_few() {
        let said = |new: usize| {
            let after: String = (0..new).map(|number| format!("CONFIG_N{number}=y\n")).collect();
            configs(&differences("CONFIG_A=y", &format!("{after}# CONFIG_A is not set")))
        };
        assert!(said(1).ends_with("  CONFIG_A: y -> n\n  CONFIG_N0=y is new\n"));
        assert!(
            said(9).ends_with("  CONFIG_A: y -> n\n  9 options are new or gone; result.json lists them\n")
        );
    }
}
