//! A trial's profile, among its logs.

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::record::Profile;
use kmatrix_core::units::MIB;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

const FILE: &str = "profile.json.gz";
/// Unpacked.
const MAX_SIZE: u64 = 64 * MIB;

pub fn write(logs: &Path, profile: &Profile) -> Result<()> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    let pack = || -> io::Result<Vec<u8>> {
        packed.write_all(&serde_json::to_vec(profile)?)?;
        packed.finish()
    };
    crate::atomic::write(&logs.join(FILE), pack().or_host("cannot pack a profile")?)
}

/// `None` for a trial that was not profiled.
pub fn read(logs: &Path) -> Result<Option<Profile>> {
    let (path, mut json) = (super::secrets::find_logs(logs).join(FILE), Vec::new());
    if !path.exists() {
        return Ok(None);
    }
    let damaged = format!("{} is damaged; delete it to do without it", path.display());
    File::open(&path)
        .and_then(|file| GzDecoder::new(file).take(MAX_SIZE).read_to_end(&mut json))
        .or_input(&damaged)?;
    let profile: Profile = serde_json::from_slice(&json).or_input(&damaged)?;
    if profile.is_sound() { Ok(Some(profile)) } else { Err(Error::Input(damaged)) }
}
