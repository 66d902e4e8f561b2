//! The C functions that a diff changes.

use regex_lite::Regex;
use std::collections::BTreeSet;
use std::sync::LazyLock;

/// The name in a line that begins a function's definition. A macro's name has capitals, and makes no such function.
fn defined_in(line: &str) -> Option<&str> {
    static START: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(?:[A-Za-z_][\w *]*[ *])?([a-z_]\w*)\([^;]*$").expect("it is valid"));
    Some(START.captures(line)?.get(1)?.as_str())
}

/// It goes by the kernel's style: a definition starts in the first column, its body is indented by tabs, and a brace in
/// the first column ends it. A function that the diff removes is left out.
pub fn changed_functions(diff: &str) -> BTreeSet<String> {
    let (mut changed, mut removed, mut kept) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let (mut is_c, mut within) = (false, None);
    for line in diff.lines() {
        let (mark, code) = line.split_at_checked(1).unwrap_or_default();
        if let Some(file) = line.strip_prefix("+++ ") {
            let file = file.split_whitespace().next().unwrap_or_default();
            (is_c, within) = (file.ends_with(".c") || file.ends_with(".h"), None);
        } else if let Some(hunk) = line.strip_prefix("@@ ").filter(|_| is_c) {
            within = hunk.split_once("@@ ").and_then(|(_, heading)| defined_in(heading));
        } else if !is_c || !" +-".contains(mark) || code.starts_with('}') || line == "-- " {
            // An empty line stands for an empty line of context, whose space a mail program has taken.
            within = within.filter(|_| line.is_empty());
            is_c &= line != "-- " && !line.starts_with("diff ");
        } else if let Some(name) = defined_in(code) {
            within = Some(name);
            if mark == "-" { &mut removed } else { &mut kept }.insert(name);
        } else if mark != " " && code.starts_with('\t') {
            changed.extend(within);
        }
    }
    changed
        .into_iter()
        .filter(|name| kept.contains(name) || !removed.contains(name))
        .map(str::to_owned)
        .collect()
}
