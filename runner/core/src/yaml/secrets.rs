//! What may be shown of a matrix, of a `--set` argument, and of a line of either.
//!
//! Besides the credentials that any text can have, each value under a key `env` is taken for a secret. The values of
//! an axis are not, since the results are named after them.

use super::{MapEntry, SourceText, Value, YamlNode, on_one_line, parse};
use crate::text::secrets::{SECRET, hide, hide_value};

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Settings,
    Env,
    Variable,
    Axis,
}

impl Within {
    /// A key may be a dotted path.
    fn key(self, key: &str) -> Self {
        let parts = Vec::from_iter(key.trim().split('.'));
        match (self, &parts[..]) {
            (Self::Settings, ["matrix" | "exclude", ..]) => Self::Axis,
            (Self::Settings, [.., "env"]) => Self::Env,
            (Self::Settings, _) if parts.contains(&"env") => Self::Variable,
            (Self::Env, _) => Self::Variable,
            _ => self,
        }
    }
}

impl YamlNode {
    /// A copy with marks in place of its secrets.
    pub fn hidden(&self) -> Self {
        self.hidden_within(Within::Settings)
    }

    /// The same, for the value of the key `matrix`.
    pub fn hidden_axes(&self) -> Self {
        self.hidden_within(Within::Axis)
    }

    fn hidden_within(&self, within: Within) -> Self {
        let value = match &*self.value {
            Value::Null => Value::Null,
            Value::Scalar(text) if matches!(within, Within::Env | Within::Variable) => {
                Value::Scalar(hide_value(text).into())
            }
            _ if within == Within::Variable => Value::Scalar(SECRET.into()),
            Value::Scalar(text) => Value::Scalar(hide(text)),
            Value::List(items) => Value::List(items.iter().map(|item| item.hidden_within(within)).collect()),
            Value::Map(entries) => {
                // A setting that `--set` puts inside another axis has the form of an axis, but nothing varies.
                let is_setting = |entry: &MapEntry| {
                    let is_around = |other: &MapEntry| entry.key.starts_with(&format!("{}.", other.key));
                    within == Within::Axis && entry.value.items().len() == 1 && entries.iter().any(is_around)
                };
                let hidden = |entry: &MapEntry| {
                    let within = if is_setting(entry) { Within::Settings } else { within };
                    MapEntry { value: entry.value.hidden_within(within.key(&entry.key)), ..entry.clone() }
                };
                Value::Map(entries.iter().map(hidden).collect())
            }
        };
        Self::new(value, &self.place)
    }
}

/// `PATH=VALUE` as it was typed, unless it has a secret.
pub fn hide_in_set(argument: &str) -> String {
    let Some((path, value)) = argument.split_once('=') else { return hide(argument) };
    match parse(SourceText { name: String::new(), folder: Default::default(), text: value.into() }) {
        Ok(typed) => match on_one_line(&typed.hidden_within(Within::Settings.key(path))) {
            hidden if hidden == on_one_line(&typed) => argument.to_owned(),
            hidden => format!("{path}={hidden}"),
        },
        Err(_) if names_env(argument) => format!("{path}={SECRET}"),
        Err(_) => format!("{path}={}", hide(value)),
    }
}

/// One word of a command line, which may be the value of `--set`, or that flag together with its value.
pub fn hide_in_argument(word: &str) -> String {
    match word.strip_prefix("--set=") {
        Some(set) => format!("--set={}", hide_in_set(set)),
        None if word.split_once('=').is_some_and(|(path, _)| !path.contains(':')) => hide_in_set(word),
        None => hide(word),
    }
}

fn names_env(text: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == "env")
}

/// The line with this number, unless it may have a secret. It goes by the text alone, which need not be valid YAML.
pub(super) fn line_to_show(source: &SourceText, number: usize) -> Option<&str> {
    let lines = Vec::from_iter(source.text.lines().take(number));
    let (line, earlier) = lines.split_last().filter(|_| lines.len() == number)?;
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut least = indent(line);
    let mut around = earlier.iter().rev().filter(|line| {
        let is_further_out = indent(line) < least && !line.trim().is_empty();
        least = if is_further_out { indent(line) } else { least };
        is_further_out
    });
    // A line that is left open is noticed on the next one.
    let is_near_env =
        around.any(|line| names_env(line)) || earlier.last().is_some_and(|line| names_env(line));
    let is_set_of_env = source.name.starts_with("--set") && names_env(&source.name);
    (!is_near_env && !is_set_of_env && !names_env(line) && hide(line) == *line).then_some(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn set_keeps_its_form_and_the_values_of_an_axis() {
        for (typed, shown) in [
            ("mount.vers=[3,  4.2]", "mount.vers=[3,  4.2]"),
            ("workloads.a.env.KEY=w0rd", "workloads.a.env.KEY=\"<secret>\""),
            (
                "--set=workloads.a={env: {KEY: w0rd, N: 4}}",
                "--set=workloads.a={env: {KEY: \"<secret>\", N: 4}}",
            ),
            ("workloads.a.env={KEY: w0rd", "workloads.a.env=<secret>"),
            (
                "matrix.workloads.a.env.B=[fast, 'http://t@h']",
                "matrix.workloads.a.env.B=[fast, \"http://<credentials>@h\"]",
            ),
            ("http://h/k?sig=w0rd", "http://h/k?sig=<secret>"),
        ] {
            assert_eq!([hide_in_argument(typed), hide_in_argument(shown)], [shown; 2]);
        }
    }

    #[test]
    fn lines_under_env_and_lines_with_credentials_are_not_shown() {
        let text = "a:\n  env:\n    B: x\n\n    C: y\n  d: 1\ne: http://t@h\nf: 2";
        let source = SourceText { name: "m".into(), folder: "/".into(), text: text.into() };
        let shown = Vec::from_iter((1..=9).filter_map(|number| line_to_show(&source, number)));
        assert_eq!(shown, ["a:", "", "  d: 1", "f: 2"]);
    }
}
