//! JUnit's XML.

use super::{ParsedSuite, case_name, result};
use crate::record::{CaseOutcome, CaseResult, EndPlace};
use roxmltree::{Document, Node};
use std::collections::{HashMap, HashSet};

pub(super) struct JunitCase {
    class: String,
    result: CaseResult,
}

/// `None` for an empty text. The `mask` comes after the parsing, since its marks are no XML.
pub(super) fn test_cases(xml: &str, mask: &dyn Fn(&str) -> String) -> Option<Result<Vec<JunitCase>, String>> {
    let cases = |document: Document| {
        let nodes = document.descendants().filter(|node| node.tag_name().name() == "testcase");
        nodes.map(|node| of_node(node, mask)).collect()
    };
    let document = (!xml.trim().is_empty()).then(|| Document::parse(xml))?;
    Some(document.map(cases).map_err(|error| format!("the file $RESULTS is not XML: {error}")))
}

fn of_node(case: Node, mask: &dyn Fn(&str) -> String) -> JunitCase {
    let children =
        |tags: &'static [&str]| case.children().filter(move |it| tags.contains(&it.tag_name().name()));
    let outcome = match (children(&["failure", "error"]).next(), children(&["skipped"]).next()) {
        (Some(_), _) => CaseOutcome::Failed,
        (None, Some(_)) => CaseOutcome::Skipped,
        (None, None) => CaseOutcome::Passed,
    };
    let told = children(&["failure", "error", "skipped"]).chain(children(&["system-err", "system-out"]));
    let texts = Vec::from_iter(
        told.flat_map(|node| node.attribute("message").into_iter().chain(node.text())).map(mask),
    );
    let [class, name] = ["classname", "name"].map(|key| mask(case.attribute(key).unwrap_or_default()));
    JunitCase { class, result: result(&name, outcome, texts.iter().flat_map(|text| text.lines())) }
}

/// A name that several classes have is told apart by its class. A run of a few cases may have only one of those, so
/// the names that were `asked` for count too.
pub(super) fn named(cases: &[JunitCase], asked: &HashSet<&str>) -> ParsedSuite {
    let mut classes: HashMap<&str, HashSet<&str>> = HashMap::new();
    cases.iter().for_each(|case| _ = classes.entry(&case.result.name).or_default().insert(&case.class));
    let named = |JunitCase { class, result }: &JunitCase| {
        let (name, in_full) = (&result.name, case_name(&format!("{class}.{}", result.name)));
        let is_shared =
            classes[name.as_str()].len() > 1 || name.is_empty() || asked.contains(in_full.as_str());
        CaseResult { name: if is_shared { in_full } else { name.clone() }, ..result.clone() }
    };
    ParsedSuite { cases: cases.iter().map(named).collect(), place: EndPlace::Anywhere, bail_out: None }
}
