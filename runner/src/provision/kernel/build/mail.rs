//! The diffs in a file that is a plain patch, a mail or an mbox, and their order in a series.

use super::patches::{MAX_FILE, Patch};
use crate::context::Context;
use crate::provision::archive;
use kmatrix_core::error::{Blame, Error, Result};
use mailparse::MailHeaderMap;

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n')
}

/// Undoes CRLF where it is the whole file's. Where only some lines have it, it is part of the change.
pub(super) fn unix_lines(bytes: &[u8]) -> Vec<u8> {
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
pub(super) struct PatchTag {
    version: Option<u32>,
    position: Option<u32>,
    total: Option<u32>,
    is_reply: bool,
}

fn tag(subject: &str) -> PatchTag {
    let inside = subject
        .rsplit_once("PATCH")
        .or(subject.split_once('['))
        .map_or("", |(_, rest)| rest.split(']').next().unwrap_or_default());
    let words = || inside.split([' ', ',']);
    PatchTag {
        version: words().find_map(|word| word.strip_prefix(['v', 'V'])?.parse().ok()),
        position: words().find_map(|word| word.split_once('/')?.0.parse().ok()),
        total: words().find_map(|word| word.split_once('/')?.1.parse().ok()),
        is_reply: subject.to_lowercase().starts_with("re:"),
    }
}

pub(super) fn is_cover_or_reply(text: &[u8]) -> bool {
    let subject = |message: &Vec<u8>| mailparse::parse_headers(message).ok()?.0.get_first_value("Subject");
    messages(text)
        .first()
        .and_then(subject)
        .is_some_and(|subject| tag(&subject).position == Some(0) || tag(&subject).is_reply)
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
            let body = archive::decompressed(part.get_body_raw().or_input(&doing)?.as_slice(), MAX_FILE)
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
pub(super) fn as_series(context: &Context, mut patches: Vec<Patch>, name: &str) -> Result<Vec<Patch>> {
    // A reviewer's suggestion is no part of the series, unless it is all there is.
    if patches.iter().any(|patch| !patch.tag.is_reply) {
        patches.retain(|patch| !patch.tag.is_reply);
    }
    let distinct = |of: fn(&PatchTag) -> Option<u32>| {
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
        context.warn(format!("{name} has only {} of its series' {total} patches", positions.len()));
    }
    // A mail client saves messages in the order they arrived.
    if positions.len() == patches.len() && totals.len() == 1 {
        patches.sort_by_key(|patch| patch.tag.position);
    }
    Ok(patches)
}
