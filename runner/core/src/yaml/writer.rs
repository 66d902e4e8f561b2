//! Writes a tree as YAML that reads back to the same tree.

use super::{Value, YamlNode};

/// A list or a map that fits in so many columns goes on one line. That suits a mail.
const WIDTH: usize = 68;

/// Secrets are left out, since the text is made to be passed on.
pub fn write(tree: &YamlNode) -> String {
    block(&tree.hidden(), 0)
}

fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric() || "./".contains(c))
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/+=".contains(c))
        && !text.eq_ignore_ascii_case("null");
    // YAML's double quotes take all of JSON's escapes.
    if is_plain { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}

pub fn on_one_line(node: &YamlNode) -> String {
    match &*node.value {
        Value::Null => "null".into(),
        Value::Scalar(text) => scalar(text),
        Value::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(on_one_line)).join(", ")),
        Value::Map(entries) => {
            let pairs =
                entries.iter().map(|entry| format!("{}: {}", scalar(&entry.key), on_one_line(&entry.value)));
            format!("{{{}}}", Vec::from_iter(pairs).join(", "))
        }
    }
}

fn block(node: &YamlNode, indent: usize) -> String {
    let line = |label: String, value: &YamlNode| {
        let (start, short) = (format!("{:indent$}{label}", ""), on_one_line(value));
        let can_be_split =
            value.as_map().map_or(value.is_list() && !value.items().is_empty(), |map| !map.is_empty());
        match can_be_split && start.len() + 1 + short.len() > WIDTH {
            true => format!("{start}\n{}", block(value, indent + 2)),
            false => format!("{start} {short}\n"),
        }
    };
    match node.as_map() {
        Some(entries) => {
            entries.iter().map(|entry| line(format!("{}:", scalar(&entry.key)), &entry.value)).collect()
        }
        None => node.items().iter().map(|item| line("-".into(), item)).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::{SourceText, parse};

    fn tree(text: &str) -> YamlNode {
        parse(SourceText { name: "input".into(), folder: "/".into(), text: text.into() }).unwrap()
    }

    #[test]
    fn what_is_written_reads_back_alike() {
        let long = "word ".repeat(20);
        let typed = tree(&format!(
            "a: [1, '', 'null', ~, 'x, y', '#', '*z', {{}}, []]\nb: [{{run: \"a: 'b'\\n{long}\", env: {{É: 1}}}}, [{long}]]"
        ));
        let again = tree(&write(&typed));
        assert_eq!((again.to_string(), write(&again)), (typed.to_string(), write(&typed)));
        assert_eq!(again.get("a").unwrap().items().iter().filter(|item| item.is_null()).count(), 1);
    }

    #[test]
    fn password_is_left_out() {
        assert_eq!(
            write(&tree("git: https://me:secret@example.org/linux")),
            "git: \"https://<credentials>@example.org/linux\"\n"
        );
    }
}
