//! Patches as people have them, each brought to a plain diff.

pub use super::mail::patches_in;
use super::mail::{PatchTag, is_cover_or_reply, unix_lines};
use super::series::as_series;
use super::source::BuildSource;
use crate::provision::Provisioner;
use crate::provision::archive;
use crate::provision::cache;
use crate::provision::kernel::obtain;
use encoding_rs_io::DecodeReaderBytesBuilder;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::matrix::{Location, PatchSource};
use kmatrix_core::text::one_line;
use kmatrix_core::units::MIB;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

pub(super) const MAX_FILE: u64 = 256 * MIB;

#[derive(Debug, Clone, Default)]
pub struct Patch {
    pub name: String,
    pub diff: Vec<u8>,
    /// How many folders to take off its paths, where a quilt series says.
    pub strip: Option<u32>,
    pub reverse: bool,
    /// A commit's diff can be merged, as git's own cherry-pick would.
    pub from_commit: bool,
    pub(super) tag: PatchTag,
}

impl Patch {
    /// One of kmatrix's own. Its words before the diff say what it is for.
    pub fn stock(name: &str, text: &str) -> Self {
        Self { name: name.into(), diff: text.into(), strip: Some(1), ..Self::default() }
    }

    pub fn hash(&self) -> String {
        cache::key_of(&(cache::sha256(&self.diff), self.strip, self.reverse))
    }
}

pub fn load(provisioner: &Provisioner, wanted: &[PatchSource], source: &BuildSource) -> Result<Vec<Patch>> {
    let of_commit = |verb: &str, rev: &str| {
        let (subject, diff) = source.commit_diff(rev, verb == "revert")?;
        Ok(vec![Patch {
            name: format!("the {verb} of {subject}"),
            diff,
            from_commit: true,
            ..Patch::default()
        }])
    };
    let each = |patch: &PatchSource| match patch {
        PatchSource::CherryPick(rev) => of_commit("cherry-pick", rev),
        PatchSource::Revert(rev) => of_commit("revert", rev),
        PatchSource::File(location) => at(provisioner, location),
        PatchSource::First(count, series) => {
            Ok(load(provisioner, std::slice::from_ref(series), source)?.into_iter().take(*count).collect())
        }
    };
    Ok(wanted.iter().map(each).collect::<Result<Vec<_>>>()?.concat())
}

/// The name of each patch of a series, in order.
pub fn names(provisioner: &Provisioner, series: &Location) -> Result<Vec<String>> {
    Ok(at(provisioner, series)?.into_iter().map(|patch| patch.name).collect())
}

/// The diffs of a series, one after another.
pub fn diffs(provisioner: &Provisioner, series: &Location) -> Result<Vec<u8>> {
    Ok(at(provisioner, series)?.into_iter().flat_map(|patch| patch.diff).collect())
}

fn at(provisioner: &Provisioner, location: &Location) -> Result<Vec<Patch>> {
    let name = location.to_string();
    let in_order = |patches: Vec<Patch>| as_series(&provisioner.context, patches, &name);
    let patches = match location {
        Location::Path { path, .. } if path.join("series").is_file() => quilt(&path.join("series")),
        Location::Path { path, .. } if path.is_dir() => folder(path).and_then(in_order),
        Location::Path { path, .. } if path.ends_with("series") => quilt(path),
        _ => file(&obtain(provisioner, location)?.path, name.rsplit('/').next().unwrap_or_default())
            .and_then(in_order),
    }?;
    // A kernel that silently lacked its patches would be compared with itself.
    match patches.is_empty() {
        true => {
            Err(Error::Input(format!("{name} holds no patch: it has no diff with `---` and `+++` lines")))
        }
        false => {
            Ok(patches.into_iter().map(|patch| Patch { name: one_line(&patch.name), ..patch }).collect())
        }
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn folder(path: &Path) -> Result<Vec<Patch>> {
    let is_patch = |file: &PathBuf| {
        let name = file_name(file).to_lowercase();
        let plain =
            [".gz", ".xz", ".zst"].iter().fold(name.as_str(), |name, packed| name.trim_end_matches(packed));
        !name.starts_with('.')
            && [".patch", ".diff", ".eml", ".mbox", ".mbx"].iter().any(|ending| plain.ends_with(ending))
    };
    let entries = std::fs::read_dir(path).or_input(format_args!("cannot read {}", path.display()))?;
    let mut files: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).filter(is_patch).collect();
    // 2-x.patch goes before 10-x.patch.
    let number = |name: &str| {
        name.split(|c: char| !c.is_ascii_digit()).next().and_then(|digits| digits.parse::<u64>().ok())
    };
    files.sort_by_key(|file| (number(&file_name(file)), file.clone()));
    let each = |path: &PathBuf| match file(path, &file_name(path))? {
        none if none.is_empty() && !is_cover_or_reply(&read(path)?) => Err(Error::Input(format!(
            "{} is neither a patch nor a cover letter; move it out of the folder",
            path.display()
        ))),
        patches => Ok(patches),
    };
    Ok(files.iter().map(each).collect::<Result<Vec<_>>>()?.concat())
}

fn quilt(series: &Path) -> Result<Vec<Patch>> {
    let text =
        kmatrix_core::text::read(series, MIB).or_input(format_args!("cannot read {}", series.display()))?;
    let mut all = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
        let Some(name) = words.next() else { continue };
        let place = format!("{}:{number}", series.display());
        let mut patches = file(&series.with_file_name(name), name).map_err(|error| error.during(&place))?;
        if patches.is_empty() || patches.iter().any(|patch| patch.diff.is_empty()) {
            return Err(Error::Input(format!("{place}: {name} holds no diff")));
        }
        for option in words {
            match (option, option.strip_prefix("-p").and_then(|depth| depth.parse().ok())) {
                ("-R", _) => patches.iter_mut().for_each(|patch| patch.reverse = true),
                (_, Some(depth)) => patches.iter_mut().for_each(|patch| patch.strip = Some(depth)),
                _ => {
                    return Err(Error::Input(format!(
                        "{place}: `{option}` is not understood; a series takes -pN and -R"
                    )));
                }
            }
        }
        all.extend(patches);
    }
    Ok(all)
}

/// A patch stays bytes, since it may change a file that is not UTF-8. Only UTF-16, as PowerShell saves it,
/// is converted.
fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut converter = DecodeReaderBytesBuilder::new();
    converter.utf8_passthru(true).strip_bom(true);
    File::open(path)
        .and_then(|file| converter.build(archive::decompress(file, MAX_FILE)?).read_to_end(&mut bytes))
        .or_input(format_args!("cannot read {}", path.display()))?;
    Ok(unix_lines(&bytes))
}

fn file(path: &Path, name: &str) -> Result<Vec<Patch>> {
    patches_in(&read(path)?, name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_back(saved: &[u8]) -> Vec<u8> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, saved).unwrap();
        read(file.path()).unwrap()
    }

    #[test]
    fn byte_order_mark_is_followed_and_other_bytes_stay_as_they_are() {
        let utf16: Vec<u8> = "\u{feff}+é\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(read_back(&utf16), "+é\n".as_bytes());
        assert_eq!(read_back(b"\xef\xbb\xbf+\xe9\n"), b"+\xe9\n");
        assert_eq!(read_back(b"+a\n+\xe9\r\n"), b"+a\n+\xe9\r\n");
    }
}
