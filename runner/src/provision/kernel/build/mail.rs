//! The diffs in a file that is a plain patch, a mail or an mbox.

use super::patches::{MAX_FILE, Patch};
use crate::provision::archive;
use kmatrix_core::error::{Blame, Error, Result};
use mailparse::{MailHeader, MailHeaderMap, msgidparse};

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

/// What the header of a patch's mail says of its place in a series.
#[derive(Debug, Default, Clone)]
pub(super) struct PatchTag {
    /// These three are from `[PATCH v2 3/7]`.
    pub version: Option<u32>,
    pub position: Option<u32>,
    pub total: Option<u32>,
    pub is_reply: bool,
    pub sender: String,
    /// The id of the first mail of its thread, and how many mails lead from that to this one.
    pub thread: Option<(String, usize)>,
}

fn tag(headers: &[MailHeader]) -> PatchTag {
    let value = |name: &str| headers.get_first_value(name).unwrap_or_default();
    let subject = value("Subject");
    let (before, rest) = subject.rsplit_once("PATCH").or(subject.split_once('[')).unwrap_or_default();
    let words = || rest.split(']').next().unwrap_or_default().split([' ', ',']);
    let ids = |name: &str| msgidparse(&value(name)).map(|ids| ids.to_vec()).unwrap_or_default();
    let earlier = [ids("References"), ids("In-Reply-To")].into_iter().find(|ids| !ids.is_empty());
    let first = earlier.iter().flatten().next().cloned().or(ids("Message-Id").pop());
    // Each language has its own word for `Re:`, and a gateway may put `[EXTERNAL]` before that.
    let is_prefix = |word: &str| word.ends_with(':') && word.chars().count() <= "Antw:".len();
    let before_tag = before.rsplit_once('[').map_or("", |(before, _)| before);
    PatchTag {
        version: words().find_map(|word| word.strip_prefix(['v', 'V'])?.parse().ok()),
        position: words().find_map(|word| word.split_once('/')?.0.parse().ok()),
        total: words().find_map(|word| word.split_once('/')?.1.parse().ok()),
        is_reply: subject.to_lowercase().starts_with("re:")
            || (before_tag.split([' ', ']']).any(is_prefix) && !before_tag.contains("PATCH")),
        sender: value("From"),
        thread: first.map(|id| (id, earlier.map_or(0, |ids| ids.len()))),
    }
}

pub(super) fn is_cover_or_reply(text: &[u8]) -> bool {
    let first =
        messages(text).first().and_then(|message| Some(tag(&mailparse::parse_headers(message).ok()?.0)));
    first.is_some_and(|tag| tag.position == Some(0) || tag.is_reply)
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
        let (tag, before) = (tag(&mail.headers), found.len());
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
                tag: tag.clone(),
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
