//! Credentials in text, and the marks that are shown in their place.
//!
//! A plan keeps its secrets only in the settings that use them. Every name, label and message is made from text that
//! has been through [`hide`], and so is all that is stored where others can read it.

use regex_lite::{Captures, Regex};
use std::sync::LazyLock;

/// Stands for the `user:password` or the token before a URL's host.
pub const CREDENTIALS: &str = "<credentials>";
/// Stands for any other value.
pub const SECRET: &str = "<secret>";

/// The parameters by which cgit, gitweb, GitLab and Patchwork choose what to serve. Any other may sign the URL.
const PUBLIC_PARAMETERS: [&str; 10] =
    ["id", "id2", "a", "h", "hb", "p", "ref", "ref_type", "format", "series"];

/// Whether a value is too plain to be a secret: a switch, or a small number with at most a unit.
pub fn is_plain(value: &str) -> bool {
    static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i)^(.?|true|false|yes|no|on|off|-?\d{1,4}(\.\d{1,2})?([kmgt]i?b?|[mun]?s|%)?)$")
    });
    PLAIN.is_match(value)
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is part of the program")
}

/// What may be shown of a variable's value.
pub fn hide_value(value: &str) -> &str {
    if is_plain(value) { value } else { SECRET }
}

/// Text with a mark in place of each URL's credentials and signed parameters, and of each `password=` or `token=`.
pub fn hide(text: &str) -> String {
    let mut shown = text.to_owned();
    if text.contains("://") {
        shown = hide_parameters(&hide_logins(text));
    }
    hide_options(&shown)
}

/// Whether text that is about to be used still has a mark where a secret must be.
pub fn is_left_out(text: &str) -> bool {
    text == SECRET || text.contains(&format!("://{CREDENTIALS}@")) || text.contains(&format!("={SECRET}"))
}

fn hide_logins(text: &str) -> String {
    let mut parts = text.split("://");
    let mut shown = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        // ssh logs in with a key, so a user's name alone is no secret there.
        let is_secret = |at: &usize| !shown.ends_with("ssh") || part[..*at].contains(':');
        shown += &match end_of_login(part).filter(is_secret) {
            Some(at) => format!("://{CREDENTIALS}{}", &part[at..]),
            None => format!("://{part}"),
        };
    }
    shown
}

/// Where the `@` before the host is, in what follows a URL's scheme.
fn end_of_login(rest: &str) -> Option<usize> {
    let authority = |text: &str| text.find(|c: char| c == '/' || c.is_whitespace()).unwrap_or(text.len());
    let start = &rest[..authority(rest)];
    if let Some(at) = start.rfind('@') {
        return Some(at);
    }
    // People paste passwords with a slash or a space in them. What follows the colon is then no port.
    let (_, after_colon) = start.split_once(':').filter(|_| !start.starts_with('['))?;
    let after_port = after_colon.trim_start_matches(|c: char| c.is_ascii_digit());
    if after_port.chars().all(|c| c.is_ascii_punctuation()) || after_port.starts_with(['"', '?']) {
        return None;
    }
    let first = rest.lines().next()?.find('@')?;
    rest[..first + authority(&rest[first..])].rfind('@')
}

fn hide_parameters(text: &str) -> String {
    // Punctuation at the end belongs to the sentence or the list around the URL.
    static QUERY: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(://[^\s"?]*\?)([^\s"\\]*[^\s"\\,.:;'`)\]}])"#));
    let parameter = |pair: &str| match pair.split_once('=') {
        Some((name, _)) if PUBLIC_PARAMETERS.contains(&name) => pair.to_owned(),
        // A token in base64 may end in `=`.
        Some((name, value)) if !value.trim_matches('=').is_empty() => format!("{name}={}", hide_value(value)),
        _ => hide_value(pair).to_owned(),
    };
    let query = |found: &Captures| {
        format!("{}{}", &found[1], Vec::from_iter(found[2].split('&').map(parameter)).join("&"))
    };
    QUERY.replace_all(text, query).into_owned()
}

fn hide_options(text: &str) -> String {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)(password2?|passwd|\bpass|secret|token)$"));
    static VALUE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^("[^"]+"|'[^']+'|[^\s,&"'`$\\]*[^\s,&"'`$\\:;)\]}])"#));
    const LONGEST_NAME: usize = 10;
    let (mut shown, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('=') {
        let name = &before[before.char_indices().rev().take(LONGEST_NAME).last().map_or(0, |(at, _)| at)..];
        let is_secret = NAME.is_match(name) && !after.starts_with('$');
        let value = is_secret.then(|| VALUE.find(after)).flatten().map_or("", |found| found.as_str());
        shown.extend([before, "=", hide_value(value)]);
        rest = &after[value.len()..];
    }
    shown + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_credential_gives_way_to_a_mark_once() {
        for (text, shown) in [
            ("https://me:word@example.org/k.deb", "https://<credentials>@example.org/k.deb"),
            ("https://t0ken@example.org", "https://<credentials>@example.org"),
            ("http://me:w@r'd,#?@[::1]:80/a@b", "http://<credentials>@[::1]:80/a@b"),
            ("{git: https://me:wo/rd x@h/linux, ref: a@b}", "{git: https://<credentials>@h/linux, ref: a@b}"),
            ("ssh://me:word@h/linux", "ssh://<credentials>@h/linux"),
            (
                "get https://h/k?X-Sig=a%2Fb&n=60&id=ab12: 403",
                "get https://h/k?X-Sig=<secret>&n=60&id=ab12: 403",
            ),
            ("[https://h/a?dG9rZW4=, 'https://h/b?t0ken']", "[https://h/a?<secret>, 'https://h/b?<secret>']"),
            ("hard,password=w0rd,pass=w0rd,bypass=all", "hard,password=<secret>,pass=<secret>,bypass=all"),
            ("MY_TOKEN='a b' run --secret=$WORD", "MY_TOKEN=<secret> run --secret=$WORD"),
        ] {
            assert_eq!([hide(text), hide(shown)], [shown; 2]);
            assert!(!is_left_out(text));
        }
    }

    #[test]
    fn text_with_no_credential_is_left_as_it_is() {
        for text in [
            "ssh://git@example.org/linux",
            "git@example.org:linux",
            "http://example.org:8080/a@b.mbox, from me@example.org",
            "http://example.org: ask me@example.org. Is it down?",
            "https://example.org/linux.git/patch/?id=0123abcd",
            "vers=4.2,sec=krb5,CONFIG_A_TOKEN=y,é=é",
        ] {
            assert_eq!(hide(text), text);
        }
    }

    #[test]
    fn only_switches_and_small_numbers_are_plain() {
        assert!(["", "y", "off", "16", "2M", "0.5s", "64KiB"].into_iter().all(is_plain));
        assert!(!["123456", "fast", "12ab", "1\n2"].into_iter().any(is_plain));
    }
}
