//! The edge between records and their files. No secret passes it, in either direction, but for those in a header's
//! settings, which go to a file that only its owner can read.

use kmatrix_core::error::{Blame, Result};
use kmatrix_core::record::Secrets;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};

const FILE: &str = Secrets::FILE;

/// A record as JSON that anyone may read, and the secrets that were taken out of it.
pub fn encode(record: &impl Serialize, is_pretty: bool) -> serde_json::Result<(String, Secrets)> {
    fn text(record: &impl Serialize, is_pretty: bool) -> serde_json::Result<String> {
        if is_pretty { serde_json::to_string_pretty(record) } else { serde_json::to_string(record) }
    }
    let json = text(record, is_pretty)?;
    if !Secrets::may_be_in(&json) {
        return Ok((json, Secrets::default()));
    }
    let mut value = serde_json::from_str(&json)?;
    let secrets = Secrets::take_from(&mut value);
    Ok((text(&value, is_pretty)?, secrets))
}

/// A record with no secrets, though an earlier release may have written them into it.
pub fn decode<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    if !Secrets::may_be_in(&String::from_utf8_lossy(json)) {
        return serde_json::from_slice(json);
    }
    let mut value = serde_json::from_slice(json)?;
    Secrets::take_from(&mut value);
    serde_json::from_value(value)
}

/// A header with the secrets of its settings. Without the private file the marks stay, and are refused where they
/// would be used.
pub fn decode_whole<T: DeserializeOwned>(folder: &Path, json: &[u8]) -> serde_json::Result<T> {
    let private = fs::read(folder.join(FILE)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    if private.is_none() && !Secrets::may_be_in(&String::from_utf8_lossy(json)) {
        return serde_json::from_slice(json);
    }
    let mut value: Value = serde_json::from_slice(json)?;
    let written_in = Secrets::take_from(&mut value);
    private.into_iter().chain([written_in]).for_each(|secrets: Secrets| secrets.put_into(&mut value));
    serde_json::from_value(value)
}

/// The file is private from its first byte, and is replaced whole.
pub fn save(folder: &Path, secrets: &Secrets) -> Result<()> {
    let path = folder.join(FILE);
    if secrets.is_empty() {
        return crate::provision::cache::remove(&path).or_host(path.display());
    }
    crate::atomic::write_private(&path, |file| {
        serde_json::to_writer_pretty(file, secrets).or_host(path.display())
    })
}

/// The folder that a trial's `logs` stands for. One whose name had a secret is known by a pattern with a `*`.
pub fn find_logs(logs: &Path) -> PathBuf {
    let pattern = logs.file_name().and_then(|name| name.to_str()?.split_once('*'));
    let Some((folder, (start, end))) = logs.parent().zip(pattern) else { return logs.to_owned() };
    let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let fits = |name: &std::ffi::OsString| {
        name.to_str().is_some_and(|it| it.starts_with(start) && it.ends_with(end))
    };
    // The first try has the shortest name.
    folder.join(names.filter(fits).min_by_key(|name| name.len()).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn header_whose_only_secret_is_an_option_gets_it_back() {
        let (folder, header) =
            (tempfile::tempdir().unwrap(), serde_json::json!({"options": ["password=w0rd"]}));
        let (json, secrets) = encode(&header, false).unwrap();
        assert_eq!(json, r#"{"options":["password=<secret>"]}"#);
        save(folder.path(), &secrets).unwrap();
        assert_eq!(decode_whole::<Value>(folder.path(), json.as_bytes()).unwrap(), header);
    }

    #[test]
    fn logs_that_were_named_after_a_url_are_found_by_their_number() {
        let folder = tempfile::tempdir().unwrap();
        let names = ["2--git--https---me-w0rd-h", "2--git--https---me-w0rd-h.try-2", "21-other"];
        names.iter().for_each(|name| fs::create_dir_all(folder.path().join("logs").join(name)).unwrap());
        for (name, shown) in names.iter().zip(["logs/2-*", "logs/2-*.try-2", "logs/21-other"]) {
            let trial: Value = decode(format!(r#"{{"logs": "logs/{name}"}}"#).as_bytes()).unwrap();
            assert_eq!(trial["logs"], shown);
            assert_eq!(find_logs(&folder.path().join(shown)), folder.path().join("logs").join(name));
        }
    }
}
