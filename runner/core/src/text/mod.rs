//! Text from outside: files as people save them, and bytes that must not drive a terminal.

pub mod secrets;

use std::io::Read;
use std::path::Path;

/// Reads a text file of at most `limit` bytes, whatever its byte-order mark and line ends.
pub fn read(path: &Path, limit: u64) -> Result<String, String> {
    decode(&read_bytes(path, limit)?)
}

pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() as u64 > limit {
        return Err(format!("it is over the limit of {}", crate::units::Bytes(limit)));
    }
    Ok(bytes)
}

/// The folder that a file is in, even for a bare name.
pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

/// UTF-8, or UTF-16 where a byte-order mark says so. Every kind of line end becomes a newline.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, is_damaged) = decode_anyhow(bytes);
    let line_of = |found: char| text.find(found).map(|at| text[..at].split('\n').count());
    if let Some(line) = line_of(char::REPLACEMENT_CHARACTER).filter(|_| is_damaged) {
        return Err(format!("line {line} is not UTF-8; save the file as UTF-8"));
    }
    if let Some(line) = line_of('\0') {
        return Err(format!("line {line} has a NUL byte, so this is not a text file; save it as UTF-8"));
    }
    Ok(text)
}

/// The same, with a mark in place of what is not text. It says whether there was any.
pub fn decode_anyhow(bytes: &[u8]) -> (String, bool) {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    // Some editors end a file with the DOS end-of-file mark.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    (text.replace("\r\n", "\n").replace('\r', "\n"), is_damaged)
}

/// Whether a character would drive a terminal, end a line, or turn the text after it around.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A name as every output can take it: on one line, with each control character written as an escape such as `\n`.
pub fn one_line(name: &str) -> String {
    name.chars().map(|c| if is_active(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// Replaces control characters, but for newline and tab, with a visible mark.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if is_active(c) && !matches!(c, '\n' | '\t') { '\u{fffd}' } else { c }).collect()
}

/// A name made safe for a file: letters, digits, dots and dashes.
pub fn slug(name: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c } else { '-' };
    name.chars().take(60).map(safe).collect()
}

/// A word as a shell needs it.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.to_owned(), Into::into)
}

/// A word of a command that is printed for the user. It is on one line, and has no more quotes than it needs.
pub fn shell_word(word: &str) -> String {
    if word.contains(is_active) {
        let escaped = |c: char| match is_active(c) || "'\\".contains(c) {
            true => c.to_string().bytes().map(|byte| format!("\\{byte:03o}")).collect(),
            false => c.to_string(),
        };
        return format!("$'{}'", String::from_iter(word.chars().map(escaped)));
    }
    // After the command's name, a comma means nothing to a shell, and `=` only at the start of a word to zsh.
    let plainer = word.replace(['=', ','], "-");
    if quoted(&plainer) == plainer && !word.starts_with('=') { word.to_owned() } else { quoted(word) }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// As the kernel's mail refers to a commit.
pub fn citation(name: &str, subject: &str) -> String {
    format!("{name} (\"{subject}\")")
}

/// "Did you mean", or else the choices.
pub fn suggestion<'a>(typed: &str, choices: impl IntoIterator<Item = &'a str>) -> String {
    let choices: Vec<&str> = choices.into_iter().collect();
    let likeness = |choice: &str| strsim::normalized_damerau_levenshtein(&typed.to_lowercase(), choice);
    match choices.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(best) if likeness(best) >= 0.6 && best.len() > 3 => format!("did you mean `{best}`?"),
        Some(_) => format!("the choices are: {}", choices.join(", ")),
        None => "there is none to choose from".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_reads_the_same() {
        let utf16 =
            |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
        for saved in [
            "a: é\nb\n".as_bytes().to_vec(),
            "\u{feff}a: é\r\nb\r\n\u{1a}".as_bytes().to_vec(),
            "a: é\rb\r".as_bytes().to_vec(),
            utf16("\u{feff}a: é\r\nb\r\n", u16::to_le_bytes),
            utf16("\u{feff}a: é\nb\n", u16::to_be_bytes),
        ] {
            assert_eq!(decode(&saved).unwrap(), "a: é\nb\n");
        }
    }

    #[test]
    fn latin_1_is_refused_with_its_line() {
        assert!(decode(b"a\nb\xe9\n").unwrap_err().starts_with("line 2 is not UTF-8"));
    }

    #[test]
    fn utf_16_without_its_mark_is_refused_and_not_guessed_at() {
        assert!(decode(b"a\0:\0").unwrap_err().contains("save it as UTF-8"));
    }

    #[test]
    fn name_and_printed_word_stay_on_one_line() {
        assert_eq!(one_line("é\r\nBcc: \x1b[2J\u{202e}"), r"é\r\nBcc: \u{1b}[2J\u{202e}");
        assert_eq!(["a=b,c", "=a", "it's\n"].map(shell_word), ["a=b,c", "'=a'", r"$'it\047s\012'"]);
    }

    #[test]
    fn escape_sequences_are_defused() {
        assert_eq!(printable("a\x1b[2J\u{9b}\n"), "a\u{fffd}[2J\u{fffd}\n");
    }
}
