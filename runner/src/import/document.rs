//! A file as lines, without what mail and web pages do to text, and which of those lines have been understood.

use kmatrix_core::text::{counted, decode, decode_anyhow};
use mailparse::ParsedMail;

const MAX_LINES: usize = 4_000_000;
/// Of a mail.
const LONGEST_HEADER: usize = 256 << 10;
/// For each file.
const MOST_REMARKS: usize = 10;

pub fn lines(bytes: &[u8]) -> Result<Vec<String>, String> {
    let start = decode_anyhow(&bytes[..bytes.len().min(LONGEST_HEADER)]).0;
    let text = match decode(bytes) {
        Ok(text) if is_encoded_mail(&start) => mail_bodies(text.as_bytes())?,
        Err(_) if header(&start).any(|line| line.starts_with("content-type:")) => mail_bodies(bytes)?,
        text => text?,
    };
    if text.lines().count() > MAX_LINES {
        return Err(format!("it has more than {MAX_LINES} lines"));
    }
    if let Some((_, number)) = text.lines().zip(1..).find(|(line, _)| is_quoted_printable(line)) {
        return Err(format!(
            "line {number} is still in mail's quoted-printable encoding; save the whole mail, with its header, or copy \
             the text as the mail program shows it"
        ));
    }
    Ok(text.lines().map(unquoted).collect())
}

/// In lower case.
fn header(text: &str) -> impl Iterator<Item = String> {
    text.trim_start().lines().take_while(|line| !line.is_empty()).map(str::to_lowercase)
}

fn is_encoded_mail(text: &str) -> bool {
    header(text).any(|line| match line.split_once(':') {
        Some(("content-transfer-encoding", value)) => ["quoted-printable", "base64"].contains(&value.trim()),
        Some(("content-type", value)) => value.trim().starts_with("multipart/"),
        _ => false,
    })
}

/// Its text and its attachments. The HTML part only repeats the text.
fn mail_bodies(bytes: &[u8]) -> Result<String, String> {
    let is_wanted = |part: &&ParsedMail| {
        let kind = part.ctype.mimetype.as_str();
        (kind.starts_with("text/") && kind != "text/html")
            || ["application/json", "application/octet-stream"].contains(&kind)
    };
    let bodies = mailparse::parse_mail(bytes.trim_ascii_start()).and_then(|mail| {
        mail.parts().filter(is_wanted).map(ParsedMail::get_body).collect::<Result<Vec<_>, _>>()
    });
    let bodies =
        bodies.map_err(|error| format!("it looks like a mail, but cannot be read as one: {error}"))?;
    Ok(decode_anyhow(bodies.join("\n\n").as_bytes()).0)
}

/// That encoding writes `=3D` for each `=`, and breaks a long line with one, even within a number.
fn is_quoted_printable(line: &str) -> bool {
    let is_broken = (73..=76).contains(&line.len()) && line.ends_with('=') && line.matches('=').count() == 1;
    (line.contains("=3D") || is_broken) && line.contains(' ') && line.contains(|c: char| c.is_ascii_digit())
}

/// Mail quotes each line, a patch that adds it puts a plus before it, and a web page makes spaces that do not break.
fn unquoted(line: &str) -> String {
    let line = line.replace('\u{a0}', " ");
    let quoting = line.find(|c: char| c != '>' && c != ' ').map_or(&line[..], |end| &line[..end]);
    let own = &line[quoting.rfind('>').map_or(0, |last| last + 2).min(quoting.len())..];
    let added = own.strip_prefix('+').filter(|rest| !rest.starts_with('+'));
    added.unwrap_or(&line[quoting.rfind('>').map_or(0, |last| last + 1)..]).trim_end().to_owned()
}

/// The fields of a line that a spreadsheet may have saved, with whichever separator comes up most.
pub fn fields(line: &str) -> Vec<String> {
    let count = |separator: &u8| line.bytes().filter(|byte| byte == separator).count();
    let separator = [b',', b'\t', b';'].into_iter().max_by_key(count).unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(separator).has_headers(false).buffer_capacity(line.len() + 1);
    let record = reader.from_reader(line.as_bytes()).into_records().next().and_then(Result::ok);
    record.iter().flatten().map(|field| field.trim().to_owned()).collect()
}

/// Which lines the readers have understood, and what they have to say of others. Lines count from 0.
pub struct Marks {
    used: Vec<bool>,
    remarks: Vec<(usize, String)>,
}

impl Marks {
    pub fn new(lines: usize) -> Self {
        Self { used: vec![false; lines], remarks: Vec::new() }
    }

    pub fn take(&mut self, line: usize) {
        self.used[line] = true;
    }

    pub fn is_taken(&self, line: usize) -> bool {
        self.used[line]
    }

    pub fn remark(&mut self, line: usize, text: impl Into<String>) {
        self.take(line);
        self.remarks.push((line, text.into()));
    }

    /// The readers' own, and one for each other line that looks like data and was not used.
    pub fn into_remarks(mut self, lines: &[String]) -> Vec<String> {
        let left = lines.iter().enumerate().filter(|(at, line)| !self.used[*at] && looks_like_data(line));
        let left = Vec::from_iter(left.map(|(at, line)| {
            let words = Vec::from_iter(line.split_whitespace().take(30)).join(" ");
            (at, format!("`{words:.60}` looks like data, and is not used"))
        }));
        self.remarks.extend(left);
        self.remarks.sort_by_key(|(line, _)| *line);
        let more = self.remarks.split_off(self.remarks.len().min(MOST_REMARKS));
        let listed = self.remarks.iter().map(|(line, text)| format!("line {}: {text}", line + 1));
        let rest = more
            .first()
            .map(|(line, _)| format!("and {}, from line {} on", counted(more.len(), "more line"), line + 1));
        listed.chain(rest).collect()
    }
}

/// Mostly numbers, or a number with a speed's unit.
fn looks_like_data(line: &str) -> bool {
    let words = Vec::from_iter(line.split([' ', '\t', ',', ';', '"', '|']).filter(|word| !word.is_empty()));
    let numbers = words.iter().filter(|word| word.starts_with(|c: char| c.is_ascii_digit())).count();
    let has_speed = || {
        let line = line.to_lowercase();
        ["b/s", "kb/", "mb/", "gb/", "ops/s", "bytes/s", "iops=", "o/s"]
            .iter()
            .any(|unit| line.contains(unit))
    };
    (numbers >= 3 && numbers * 3 >= words.len() * 2)
        || (line.contains(|c: char| c.is_ascii_digit()) && has_speed())
}
