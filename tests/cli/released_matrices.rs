//! Every matrix that the release took must still be taken, and mean the same.

use crate::sandbox::{Sandbox, fixtures};
use crate::superset::assert_has_fields;
use serde_yaml::Value;
use std::collections::BTreeSet;
use std::path::PathBuf;

fn matrices() -> Vec<PathBuf> {
    let files =
        std::fs::read_dir(fixtures().join("format-1/matrices")).unwrap().map(|entry| entry.unwrap().path());
    let matrices: Vec<PathBuf> =
        files.filter(|file| file.extension().is_some_and(|it| it == "yaml")).collect();
    assert!(!matrices.is_empty());
    matrices
}

fn read(file: PathBuf) -> String {
    std::fs::read_to_string(file).unwrap()
}

/// Each is a path such as `server.export`, or a path with a word, such as `server.export=xfs`.
fn released_keys() -> Vec<String> {
    let list = read(fixtures().join("format-1/keys.txt"));
    let keys: Vec<String> = list.lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect();
    assert!(!keys.is_empty());
    keys
}

/// Adds the keys and words at and under `path`, written as in the list of released keys.
fn gather_keys(path: &str, value: &Value, keys: &mut BTreeSet<String>) {
    keys.insert(path.to_owned());
    match value {
        Value::Sequence(items) => items.iter().for_each(|item| gather_keys(path, item, keys)),
        Value::Mapping(entries) => {
            for (key, value) in entries {
                let key = key.as_str().unwrap();
                let inner = match path {
                    // An axis is named by its setting's whole path.
                    "" | "matrix" => key.to_owned(),
                    "kernels" => "kernels.*".to_owned(),
                    _ => format!("{path}.{key}"),
                };
                gather_keys(&inner, value, keys);
            }
        }
        word => {
            let word = serde_json::to_string(word).unwrap();
            keys.insert(format!("{path}={}", word.trim_matches('"')));
        }
    }
}

#[test]
fn fixtures_use_every_released_key_and_word() {
    let mut used = BTreeSet::new();
    for matrix in matrices() {
        gather_keys("", &serde_yaml::from_str(&read(matrix)).unwrap(), &mut used);
    }
    let unused: Vec<String> = released_keys().into_iter().filter(|key| !used.contains(key)).collect();
    assert!(unused.is_empty(), "no matrix uses {unused:?}");
}

#[test]
fn schema_names_every_released_key() {
    let schema = Sandbox::without_guests("").kmatrix("schema").exits(0).json().to_string();
    for path in released_keys().iter().filter(|key| !key.contains('=')) {
        let name = path.rsplit('.').next().unwrap();
        assert!(schema.contains(&format!("\"{name}\":")), "the schema lacks {path}");
    }
}

#[test]
fn each_matrix_has_the_released_cells_and_comparisons() {
    let sandbox = Sandbox::without_guests("");
    for matrix in matrices() {
        println!("{}", matrix.display());
        let plan = sandbox.kmatrix(&format!("plan --json '{}'", matrix.display())).exits(0).json();
        assert_has_fields(&plan, &serde_json::from_str(&read(matrix.with_extension("plan.json"))).unwrap());
    }
}

/// The hash is of every cell's stored settings. It changes with any field's name, order or default, and
/// then the release's shards no longer merge with today's.
#[test]
fn each_matrix_has_the_released_hash_in_its_shards() {
    let mut sandbox = Sandbox::without_guests("");
    sandbox.environment.push(("HOME", "/home/user".into()));
    let mut changed = Vec::new();
    for matrix in matrices() {
        let name = matrix.file_stem().unwrap().display().to_string();
        // The release measured cost in another way, so those shards are not to merge with today's.
        if read(matrix.clone()).contains("measure: cost") {
            continue;
        }
        // These have cells of NFSv3, whose locks the release turned off unasked.
        let as_then = if ["mounts", "run"].contains(&name.as_str()) { "--set mount.lock=false" } else { "" };
        // No cell falls to the last of so many shards, so it needs no kernel and no boot.
        sandbox.kmatrix(&format!("run '{}' {as_then} --shard 99/99 --out {name}", matrix.display())).exits(0);
        let header = sandbox.read_json(&format!("{name}/run.json"));
        if header["shard"]["matrix"] != read(matrix.with_extension("hash")).trim() {
            changed.push(name);
        }
    }
    assert!(
        changed.is_empty(),
        "these matrices are no longer stored as the release stored them: {changed:?}"
    );
}
