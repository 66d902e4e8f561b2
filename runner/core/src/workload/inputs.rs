//! What `fio` and `command` share: the user's files and variables, and the job that runs a script among them.

use super::ClientView;
use crate::text::secrets::is_left_out;
use crate::yaml::{FilePath, MapEntry, Placed, Result, YamlNode};
use kmatrix_protocol::{CommandJob, FILES, WORKLOAD_VARIABLE};
use std::collections::HashSet;
use std::path::PathBuf;

/// What users type is meant for bash. kmatrix's own lines take the shell that starts sooner.
pub const BASH: &str = "/bin/bash";
const PLAIN_SHELL: &str = "/bin/sh";

pub type Variables = Vec<(String, String)>;

/// Reads the key `files`, after a `first` file that another key names. They go side by side in one folder.
pub fn files(first: Option<&FilePath>, others: &Placed<Vec<FilePath>>) -> Result<Vec<PathBuf>> {
    let files = first.into_iter().chain(others.iter()).map(FilePath::absolute).collect::<Result<Vec<_>>>()?;
    let mut names = HashSet::new();
    if let Some(twin) = files.iter().find(|file| file.file_name().is_none_or(|name| !names.insert(name))) {
        let what = format!("{} has no name of its own", twin.display());
        return Err(others.fault(what, "give each file a different name"));
    }
    Ok(files)
}

/// Reads the key `env`.
pub fn variables(env: Option<&YamlNode>) -> Result<Variables> {
    let Some(env) = env else { return Ok(Vec::new()) };
    let variable = |MapEntry { key, place, value }: &MapEntry| -> Result<_> {
        if key.is_empty() || key.contains(['=', '\0']) {
            return Err(place.fault(format!("`{key}` cannot name a variable"), "write `NAME: value`"));
        }
        // The usual complaints would show the value.
        let complaint = |what: &str, fix: &str| Err(value.fault(format!("the value of `{key}` {what}"), fix));
        match value.as_scalar() {
            None => {
                complaint("is not a single value", "give one; to try several, make it an axis under `matrix`")
            }
            Some(text) if is_left_out(text) => {
                complaint("was left out when this text was printed", "put it back")
            }
            Some(_) => Ok((key.clone(), value.text()?.to_owned())),
        }
    };
    env.entries("`env`")?.iter().map(variable).collect()
}

/// Those that [`job`] sets.
const OWN_VARIABLES: [&str; 9] =
    ["PATH", "FILES", "MOUNT", "SHARED", "MOUNTS", "MOUNT_SOURCE", "MOUNT_OPTIONS", "CLIENT", "CLIENTS"];

/// Whether a program will find it among kmatrix's variables or the user's.
pub fn has_variable(variables: &Variables, name: &str) -> bool {
    OWN_VARIABLES.contains(&name) || variables.iter().any(|(known, _)| known == name)
}

/// The one that all clients use, under this path to the export.
pub fn shared_folder(export: &str) -> String {
    format!("{export}/shared")
}

/// The variable by which an agent finds the programs of a workload that has failed.
pub fn mark(workload_index: usize) -> (String, String) {
    (WORKLOAD_VARIABLE.into(), workload_index.to_string())
}

/// Each client gets a folder of its own, or two would run the same job on the same names.
pub fn own_folder(view: ClientView) -> String {
    format!("{}/client.{}", view.folder(0), view.client)
}

/// Runs `script` on a client. The user's `variables` come last, so that they win over ours.
pub fn job(script: &str, variables: &Variables, workload_index: usize, view: ClientView) -> CommandJob {
    let folder = own_folder(view);
    let (shared_folder, files) = (shared_folder(view.folder(0)), format!("{FILES}/{workload_index}"));
    let mounts: Vec<&str> = view.numbered_folders().map(|(folder, _)| folder).collect();
    let first = &view.mounts[0].setup;
    let values: [String; OWN_VARIABLES.len()] = [
        format!("{files}:/usr/sbin:/usr/bin:/busybox"),
        files,
        folder.clone(),
        shared_folder.clone(),
        mounts.join(" "),
        first.source.clone(),
        first.options.clone(),
        (view.client + 1).to_string(),
        view.clients.to_string(),
    ];
    let ours = OWN_VARIABLES.into_iter().map(str::to_owned).zip(values);
    let environment = ours.chain([mark(workload_index)]).chain(variables.iter().cloned()).collect();
    CommandJob {
        shell: PLAIN_SHELL.into(),
        script: script.to_owned(),
        user: None,
        folder,
        shared_folder,
        environment,
    }
}
