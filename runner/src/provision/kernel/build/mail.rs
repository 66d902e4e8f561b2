//! The diffs in a file that is a plain patch, a mail or an mbox.

use super::patches::{MAX_FILE, Patch};
use crate::provision::archive;
use kmatrix_core::error::{Blame, Result};
use mailparse::{MailHeader, MailHeaderMap, msgidparse};
use std::collections::HashMap;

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
    /// The subject without what is in brackets, in lower case.
    pub title: String,
    /// The address, in lower case.
    pub sender: String,
    /// When it was sent, in seconds since 1970.
    pub date: Option<i64>,
    /// The id of the first mail of its thread, and how many mails lead from that to this one.
    pub thread: Option<(String, usize)>,
    pub id: Option<String>,
    /// The id of the mail that it answers.
    parent: Option<String>,
    /// The commit that the series says it applies to.
    pub base: Option<String>,
}

fn tag(headers: &[MailHeader]) -> PatchTag {
    let value = |name: &str| headers.get_first_value(name).unwrap_or_default();
    let subject = value("Subject").to_lowercase();
    let (mut title, mut words, mut is_reply) = (subject.trim(), Vec::new(), false);
    loop {
        // Each language has its own word for `Re:`, and a gateway may put `[EXTERNAL]` before that.
        let prefix = title.split_once(':').filter(|(word, rest)| {
            let is_before_tag = word.chars().count() <= "antw".len() && rest.trim_start().starts_with('[');
            words.iter().all(|it: &&str| !it.starts_with("patch")) && (*word == "re" || is_before_tag)
        });
        match (title.strip_prefix('[').and_then(|rest| rest.split_once(']')), prefix) {
            (Some((inside, rest)), _) => {
                words.extend(inside.split([' ', '\t', ',', ';', '[']));
                title = rest.trim_start_matches([' ', '\t', ']']);
            }
            (None, Some((_, rest))) => (title, is_reply) = (rest.trim_start(), true),
            (None, None) => break,
        }
    }
    let numbers = words.iter().find_map(|word| {
        let (position, total) = word.split_once('/')?;
        Some((position.parse().ok()?, total.parse().ok()?))
    });
    let ids = |name: &str| msgidparse(&value(name)).map(|ids| ids.to_vec()).unwrap_or_default();
    let earlier = [ids("References"), ids("In-Reply-To")].into_iter().find(|ids| !ids.is_empty());
    let (earlier, id, from) = (earlier.unwrap_or_default(), ids("Message-Id").pop(), value("From"));
    let address = from.rsplit_once('<').map_or(&*from, |(_, address)| address.trim_end_matches(['>', ' ']));
    PatchTag {
        version: words
            .iter()
            .find_map(|word| word.trim_start_matches("patch").strip_prefix('v')?.parse().ok()),
        position: numbers.map(|(position, _)| position),
        total: numbers.map(|(_, total)| total),
        is_reply,
        title: Vec::from_iter(title.split_whitespace()).join(" "),
        sender: address.to_lowercase(),
        date: mailparse::dateparse(&value("Date")).ok().filter(|seconds| *seconds > 0),
        thread: earlier.first().or(id.as_ref()).map(|first| (first.clone(), earlier.len())),
        parent: earlier.last().cloned(),
        id,
        base: None,
    }
}

/// Fills in what the other mails tell. Often only the first of a series has the version or the base, and many mail
/// programs name only the last few mails of a thread.
fn complete_tags(patches: &mut [Patch], all: &[PatchTag]) {
    /// Damaged ids may lead in a circle.
    const MOST_STEPS: usize = 200;
    let by_id: HashMap<_, _> = all.iter().filter_map(|mail| Some((mail.id.as_ref()?, mail))).collect();
    for Patch { tag, .. } in patches {
        let is_its_first = |it: &&&PatchTag| {
            !it.is_reply && it.total == tag.total && it.position <= Some(1) && it.position < tag.position
        };
        if let Some(first) = tag.parent.as_ref().and_then(|id| by_id.get(id)).filter(is_its_first) {
            tag.version = tag.version.or(first.version);
            tag.base = tag.base.take().or(first.base.clone());
        }
        let Some((start, depth)) = &mut tag.thread else { continue };
        for _ in 0..MOST_STEPS {
            let Some((earlier, steps @ 1..)) = by_id.get(start).and_then(|it| it.thread.clone()) else {
                break;
            };
            (*start, *depth) = (earlier, *depth + steps);
        }
    }
}

fn base_in(text: &[u8]) -> Option<String> {
    let hash = lines(text).find_map(|line| line.strip_prefix(b"base-commit: "))?.trim_ascii();
    hash.iter().all(u8::is_ascii_hexdigit).then(|| String::from_utf8_lossy(hash).into_owned())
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
    let (mut found, mut tags) = (Vec::<Patch>::new(), Vec::new());
    for message in &messages {
        let mail = mailparse::parse_mail(message).or_input(&doing)?;
        let subject = mail.headers.get_first_value("Subject").unwrap_or_default();
        let (tag, before) = (PatchTag { base: base_in(message), ..tag(&mail.headers) }, found.len());
        tags.push(tag.clone());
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
        // It is an error only if the series that is chosen has no other mail in its place.
        if tag.position.is_some() && !tag.is_reply && found.len() == before {
            found.push(Patch { name: format!("{name} (\"{subject}\")"), tag, ..Patch::default() });
        }
    }
    complete_tags(&mut found, &tags);
    Ok(found)
}
