//! Takes the secrets out of a stored record, and puts back those that a run needs to go on.
//!
//! It works on JSON, so that a new field or a new kind of record is covered without being named here.

use crate::text::secrets::{SECRET, hide, hide_value, is_left_out};
use crate::text::shell_word;
use crate::yaml::hide_in_argument;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

/// What is under these keys is only ever shown, so its secrets are dropped for good.
const ONLY_SHOWN: [&str; 7] = ["id", "values", "name", "identity", "inputs", "check", "invocation"];

/// The private file of a folder: each secret, by the JSON pointer to its place in the header.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Secrets(BTreeMap<String, String>);

impl Secrets {
    /// It is hidden, so that `*` and most uploaders of artifacts pass it by.
    pub const FILE: &str = ".secrets.json";

    /// False for nearly all records, which can then be read and written as they are.
    pub fn may_be_in(json: &str) -> bool {
        let is_empty_list = |rest: &str| rest.trim_start_matches(['"', ':', ' ']).starts_with("[]");
        json.contains("://")
            || json.contains("---")
            || json.split("env").skip(1).any(|rest| !is_empty_list(rest))
            || json.contains('=') && hide(&json.replace('\\', "")) != json.replace('\\', "")
    }

    /// Leaves marks in their place.
    pub fn take_from(record: &mut Value) -> Self {
        let mut pins = Vec::new();
        find_pins(record, &mut pins);
        let mut walk = Walk { path: Vec::new(), pins, secrets: Self::default() };
        walk.visit(record);
        walk.secrets
    }

    pub fn put_into(self, record: &mut Value) {
        for (pointer, secret) in self.0 {
            record.pointer_mut(&pointer).into_iter().for_each(|place| *place = secret.as_str().into());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The values of axes, as `--set` takes them. They stay readable in the command that has them.
fn find_pins(record: &Value, pins: &mut Vec<String>) {
    let own = record["pins"].as_array().into_iter().flatten();
    pins.extend(own.filter_map(Value::as_str).map(str::to_owned));
    let fields = record.as_object().into_iter().flat_map(|fields| fields.values());
    fields.chain(record.as_array().into_iter().flatten()).for_each(|inner| find_pins(inner, pins));
}

struct Walk {
    /// The keys and indexes that lead to the value at hand.
    path: Vec<String>,
    pins: Vec<String>,
    secrets: Secrets,
}

impl Walk {
    fn visit(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => {
                let shown = self.shown(text);
                let secret = std::mem::replace(text, shown);
                if secret != *text && !self.path.iter().any(|key| ONLY_SHOWN.contains(&key.as_str())) {
                    let step = |key: &String| format!("/{}", key.replace('~', "~0").replace('/', "~1"));
                    self.secrets.0.insert(self.path.iter().map(step).collect(), secret);
                }
            }
            Value::Array(items) => {
                items.iter_mut().enumerate().for_each(|(index, item)| self.enter(index.to_string(), item));
            }
            Value::Object(fields) => {
                *fields =
                    std::mem::take(fields).into_iter().map(|(key, value)| (hide(&key), value)).collect();
                fields.iter_mut().for_each(|(key, value)| self.enter(key.clone(), value));
            }
            _ => {}
        }
    }

    fn enter(&mut self, key: String, value: &mut Value) {
        self.path.push(key);
        self.visit(value);
        self.path.pop();
    }

    fn shown(&self, text: &str) -> String {
        let argument = |word: &str| match self.pins.iter().any(|pin| pin == word) {
            true => hide(word),
            false => hide_in_argument(word),
        };
        match Vec::from_iter(self.path.iter().map(String::as_str))[..] {
            // A variable is stored as a list of its name and its value.
            [.., "env", _, "1"] => hide_value(text).to_owned(),
            [.., "arguments" | "sets", _] => hide_in_argument(text),
            [.., "logs"] => logs_by_number(text),
            [.., "bisection", "command"] => {
                let words = shlex::split(text).unwrap_or_default();
                match Vec::from_iter(words.iter().map(|word| argument(word))) {
                    shown if shown == words => hide(text),
                    shown => Vec::from_iter(shown.iter().map(|word| shell_word(word))).join(" "),
                }
            }
            _ => hide(text),
        }
    }
}

/// Earlier releases named a trial's folder of logs after a URL, password and all. This is a pattern for that folder,
/// with the cell's number alone.
fn logs_by_number(logs: &str) -> String {
    let (folder, name) = logs.rsplit_once('/').unwrap_or_default();
    let has_url = ["http---", "https---", "git---", "ssh---"].iter().any(|scheme| name.contains(scheme));
    let Some((number, _)) = name.split_once('-').filter(|_| has_url) else { return logs.to_owned() };
    format!("{folder}/{number}-*{}", name.rfind(".try-").map_or("", |at| &name[at..]))
}

fn strings(value: &Value) -> Box<dyn Iterator<Item = &str> + '_> {
    match value {
        Value::Array(items) => Box::new(items.iter().flat_map(strings)),
        Value::Object(fields) => Box::new(fields.values().flat_map(strings)),
        other => Box::new(other.as_str().into_iter()),
    }
}

/// Takes a cell's secrets out of what its programs print.
#[derive(Debug, Default)]
pub struct Mask(Vec<String>);

impl Mask {
    /// A shorter value would be found by chance.
    const SHORTEST: usize = 5;

    /// `None` if a secret that the guests need was left out and has not been put back.
    pub fn of(cell: &crate::matrix::Cell) -> Option<Self> {
        let mut used = serde_json::json!([cell.settings.workloads, cell.settings.mount]);
        if strings(&used).any(is_left_out) {
            return None;
        }
        let secrets = Secrets::take_from(&mut used).0;
        // An output may be cut at the end of any line.
        let lines = secrets.values().flat_map(|secret| secret.lines()).map(str::trim);
        let mut lines =
            Vec::from_iter(lines.filter(|line| line.len() >= Self::SHORTEST && !cell.id.contains(line)));
        lines.sort_by_key(|line| std::cmp::Reverse(line.len()));
        Some(Self(lines.into_iter().map(str::to_owned).collect()))
    }

    pub fn apply(&self, text: &str) -> String {
        hide(&self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, SECRET)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn settings_get_their_secrets_back_and_names_do_not() {
        let [url, shown] = ["http://me:w0rd@h/k", "http://<credentials>@h/k"];
        let record = |name: &str, url: &str, key: &str| json!({"name": name, "a/b": [{"url": url}], "env": [["KEY", key], ["N", "4"]]});
        let mut stored = record(url, url, "w0rd");
        let secrets = Secrets::take_from(&mut stored);
        assert_eq!(stored, record(shown, shown, SECRET));
        assert!(Secrets::take_from(&mut stored).is_empty());
        secrets.put_into(&mut stored);
        assert_eq!(stored, record(shown, url, "w0rd"));
    }

    #[test]
    fn stored_command_keeps_the_value_of_an_axis_and_no_other_variable() {
        let regression = |key: &str| {
            let command = format!("kmatrix bisect m --set workloads.a.env.MODE=fast --set {key}");
            json!({"place": {"pins": ["workloads.a.env.MODE=fast"]}, "bisection": {"command": command}})
        };
        let mut stored = regression("workloads.a.env.KEY=w0rd");
        assert!(Secrets::may_be_in(&stored.to_string()));
        Secrets::take_from(&mut stored);
        assert_eq!(stored, regression("'workloads.a.env.KEY=\"<secret>\"'"));
    }

    #[test]
    fn what_a_program_prints_loses_its_variables_but_for_an_axis() {
        let plan = crate::matrix::tests::plan(
            "workloads: [command: {run: x, env: {KEY: \"one-w0rd\\ntwo-w0rd\"}}]\n\
             matrix: {workloads.command.env.MODE: [quick, steady]}",
        );
        let mask = Mask::of(&plan.cells[0]).unwrap();
        assert_eq!(mask.apply("quick: bad key two-w0rd"), "quick: bad key <secret>");
    }
}
