//! Patches as people have them, each brought to a plain diff.

use super::source::Source;
use crate::cache::{self, Cache};

use crate::error::{Blame, Error, Result};
use crate::event::{Event, Sink};
use crate::matrix::{Location, PatchSource};
use crate::units::MIB;
use mailparse::MailHeaderMap;
use std::path::{Path, PathBuf};

const MAX_FILE: u64 = 256 * MIB;

#[derive(Debug, Clone, Default)]
pub struct Patch {
    pub name: String,
    pub diff: Vec<u8>,
    /// How many folders to take off its paths, where a quilt series says.
    pub strip: Option<u32>,
    pub reverse: bool,
    /// A commit's diff can be merged, as git's own cherry-pick would.
    pub from_commit: bool,
    tag: Tag,
}

impl Patch {
    pub fn hash(&self) -> String {
        cache::key_of(&(cache::sha256(&self.diff), self.strip, self.reverse))
    }
}

pub fn load(cache: &Cache, wanted: &[PatchSource], source: &Source) -> Result<Vec<Patch>> {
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
        PatchSource::File(location) => at(cache, location),
        PatchSource::First(count, series) => {
            Ok(load(cache, std::slice::from_ref(series), source)?.into_iter().take(*count).collect())
        }
    };
    Ok(wanted.iter().map(each).collect::<Result<Vec<_>>>()?.concat())
}

/// The name of each patch of a series, in order.
pub fn names(cache: &Cache, series: &Location) -> Result<Vec<String>> {
    Ok(at(cache, series)?.into_iter().map(|patch| patch.name).collect())
}

fn at(cache: &Cache, location: &Location) -> Result<Vec<Patch>> {
    let name = location.to_string();
    let in_order = |patches: Vec<Patch>| as_series(patches, &name, cache.events);
    let patches = match location {
        Location::Path { path, .. } if path.join("series").is_file() => quilt(&path.join("series")),
        Location::Path { path, .. } if path.is_dir() => folder(path).and_then(in_order),
        Location::Path { path, .. } if path.ends_with("series") => quilt(path),
        _ => file(&crate::kernel::obtain(cache, location)?.path, name.rsplit('/').next().unwrap_or_default())
            .and_then(in_order),
    }?;
    // A kernel that silently lacked its patches would be compared with itself.
    match patches.is_empty() {
        true => {
            Err(Error::Input(format!("{name} holds no patch: it has no diff with `---` and `+++` lines")))
        }
        false => Ok(patches),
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
    let text = crate::text::read(series, MIB).or_input(format_args!("cannot read {}", series.display()))?;
    let mut all = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        let mut words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
        let Some(name) = words.next() else { continue };
        let place = format!("{}:{number}", series.display());
        let mut patches = file(&series.with_file_name(name), name).map_err(|error| error.during(&place))?;
        if patches.is_empty() {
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

/// A patch is bytes: it may change a file that is not UTF-8.
fn read(path: &Path) -> Result<Vec<u8>> {
    let doing = format!("cannot read {}", path.display());
    let bytes = std::fs::File::open(path)
        .and_then(|file| crate::archive::decompressed(file, MAX_FILE))
        .or_input(&doing)?;
    Ok(match bytes.as_slice() {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => crate::text::decode(&bytes).or_input(&doing)?.into_bytes(),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => unix_lines(rest),
    })
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n')
}

/// Undoes CRLF where it is the whole file's. Where only some lines have it, it is part of the change.
fn unix_lines(bytes: &[u8]) -> Vec<u8> {
    let converted = lines(bytes).any(|line| line.starts_with(b"@@ ") && line.ends_with(b"\r\n"))
        || lines(bytes).next().is_some_and(|line| line.ends_with(b"\r\n"));
    let mut text = Vec::with_capacity(bytes.len() + 1);
    for line in lines(bytes) {
        text.extend(
            line.strip_suffix(b"\r\n").filter(|_| converted).or(line.strip_suffix(b"\n")).unwrap_or(line),
        );
        text.push(b'\n');
    }
    text
}

/// From the first line of the diff on. What comes before has no bearing on the kernel.
fn diff_in(text: &[u8]) -> Option<Vec<u8>> {
    let all: Vec<&[u8]> = lines(text).collect();
    let starts = |index: usize, prefix: &[u8]| all.get(index).is_some_and(|line| line.starts_with(prefix));
    let first = (0..all.len())
        .find(|&at| starts(at, b"diff --git ") || (starts(at, b"--- ") && starts(at + 1, b"+++ ")))?;
    Some(all[first..].concat())
}

fn is_header(line: &[u8]) -> bool {
    let name = line.split(|byte| *byte == b':').next().unwrap_or_default();
    !name.is_empty()
        && name.len() < line.len()
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte))
}

/// The messages of an mbox, the one message of a saved mail, or none.
fn messages(text: &[u8]) -> Vec<Vec<u8>> {
    let mut messages: Vec<Vec<u8>> = Vec::new();
    let mut rest = lines(text).skip_while(|line| *line == b"\n").peekable();
    while let Some(line) = rest.next() {
        let header_follows = rest.peek().is_some_and(|next| is_header(next));
        // The separator has a time of day in it; a sentence that starts with "From" does not.
        if line.starts_with(b"From ")
            && header_follows
            && line.iter().filter(|byte| **byte == b':').count() >= 2
        {
            messages.push(Vec::new());
        } else if let Some(message) = messages.last_mut() {
            message.extend(line);
        } else if is_header(line)
            && lines(text).take_while(|line| *line != b"\n").any(|line| line.starts_with(b"Subject:"))
        {
            messages.push(line.to_vec());
        } else {
            break;
        }
    }
    messages
}

/// What `[PATCH v2 3/7]` says.
#[derive(Debug, Default, Clone, Copy)]
struct Tag {
    version: Option<u32>,
    position: Option<u32>,
    total: Option<u32>,
    is_reply: bool,
}

fn tag(subject: &str) -> Tag {
    let inside = subject
        .rsplit_once("PATCH")
        .or(subject.split_once('['))
        .map_or("", |(_, rest)| rest.split(']').next().unwrap_or_default());
    let words = || inside.split([' ', ',']);
    Tag {
        version: words().find_map(|word| word.strip_prefix(['v', 'V'])?.parse().ok()),
        position: words().find_map(|word| word.split_once('/')?.0.parse().ok()),
        total: words().find_map(|word| word.split_once('/')?.1.parse().ok()),
        is_reply: subject.to_lowercase().starts_with("re:"),
    }
}

fn is_cover_or_reply(text: &[u8]) -> bool {
    let subject = |message: &Vec<u8>| mailparse::parse_headers(message).ok()?.0.get_first_value("Subject");
    messages(text)
        .first()
        .and_then(subject)
        .is_some_and(|subject| tag(&subject).position == Some(0) || tag(&subject).is_reply)
}

fn file(path: &Path, name: &str) -> Result<Vec<Patch>> {
    patches_in(&read(path)?, name)
}

pub fn patches_in(text: &[u8], name: &str) -> Result<Vec<Patch>> {
    let messages = messages(text);
    if messages.is_empty() {
        return Ok(diff_in(text)
            .map(|diff| Patch { name: name.to_owned(), diff, ..Patch::default() })
            .into_iter()
            .collect());
    }
    let doing = format!("cannot read the mail in {name}");
    let mut found: Vec<Patch> = Vec::new();
    for message in &messages {
        let mail = mailparse::parse_mail(message).or_input(&doing)?;
        let subject = mail.headers.get_first_value("Subject").unwrap_or_default();
        let (tag, before) = (tag(&subject), found.len());
        // A cover letter may show a diff against the last version.
        if tag.position == Some(0) {
            continue;
        }
        for part in mail.parts().filter(|part| part.subparts.is_empty() && part.ctype.mimetype != "text/html")
        {
            let body =
                crate::archive::decompressed(part.get_body_raw().or_input(&doing)?.as_slice(), MAX_FILE)
                    .or_input(&doing)?;
            found.extend(diff_in(&unix_lines(&body)).map(|diff| Patch {
                name: format!("{name} (\"{subject}\")"),
                diff,
                tag,
                ..Patch::default()
            }));
        }
        if tag.position.is_some() && !tag.is_reply && found.len() == before {
            return Err(Error::Input(format!(
                "{name}: the mail \"{subject}\" is part of the series but has no diff"
            )));
        }
    }
    Ok(found)
}

/// Puts the mails of one mbox or folder in the order of their numbers.
fn as_series(mut patches: Vec<Patch>, name: &str, events: Sink) -> Result<Vec<Patch>> {
    // A reviewer's suggestion is no part of the series, unless it is all there is.
    if patches.iter().any(|patch| !patch.tag.is_reply) {
        patches.retain(|patch| !patch.tag.is_reply);
    }
    let distinct = |of: fn(&Tag) -> Option<u32>| {
        patches.iter().map(|patch| of(&patch.tag)).collect::<std::collections::BTreeSet<_>>()
    };
    let (versions, positions, totals) =
        (distinct(|tag| tag.version), distinct(|tag| tag.position), distinct(|tag| tag.total));
    if positions.contains(&None) {
        return Ok(patches);
    }
    if versions.len() > 1 && positions.len() < patches.len() {
        return Err(Error::Input(format!(
            "{name} holds more than one version of a series; keep one, as `b4 am` does"
        )));
    }
    if let Some(total) = totals
        .last()
        .copied()
        .flatten()
        .filter(|total| positions.len() > 1 && positions.len() < *total as usize)
    {
        events(Event::Warning(format!("{name} has only {} of its series' {total} patches", positions.len())));
    }
    // A mail client saves messages in the order they arrived.
    if positions.len() == patches.len() && totals.len() == 1 {
        patches.sort_by_key(|patch| patch.tag.position);
    }
    Ok(patches)
}
