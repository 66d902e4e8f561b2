//! The hashes by which the cache names and checks what it holds.

use serde::Serialize;
use sha2::{Digest, Sha256};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn sha256_of_file(path: &Path) -> io::Result<String> {
    let (mut file, mut hash, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 1 << 18]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hash.finalize())),
            length => hash.update(&buffer[..length]),
        }
    }
}

/// A key for all that goes into an entry. It is made from their JSON, so the names of fields are part of it.
pub fn key_of(inputs: &impl Serialize) -> String {
    sha256(&serde_json::to_vec(inputs).expect("keys are made of strings and numbers"))[..24].to_owned()
}
