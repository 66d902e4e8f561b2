//! A dd command as it was typed, which alone says which way the bytes went.

const SOURCES: [&str; 3] = ["/dev/zero", "/dev/urandom", "/dev/random"];
const SINKS: [&str; 2] = ["/dev/null", "/dev/zero"];

#[derive(Clone, Copy)]
pub struct DdCommand {
    /// `None` if it touches no file.
    pub test: Option<&'static str>,
    pub has_progress: bool,
    /// Whether it has a shell's variable, and so may have run many times at different sizes.
    pub varies: bool,
}

impl DdCommand {
    pub const UNKNOWN: Self = Self { test: Some("copy"), has_progress: false, varies: true };

    /// `next` is the line after, onto which mail or a backslash may have wrapped the last of them.
    pub fn all_in(line: &str, next: &str) -> Vec<Self> {
        if !line.contains("dd ") {
            return Vec::new();
        }
        let goes_on = next.contains('=') && !next.contains("dd ");
        let line =
            format!("{line} {}", if goes_on { next } else { "" }).replace("< ", "<").replace("> ", ">");
        let words = Vec::from_iter(line.split([' ', '\t', ';', '"', '\'', '(', ')']));
        let commands = words.split(|word| *word == "dd" || word.ends_with("/dd")).skip(1);
        commands.filter_map(Self::of).collect()
    }

    fn of(words: &[&str]) -> Option<Self> {
        let own = words.split(|word| ["&&", "|", "||"].contains(word)).next()?;
        let value = |starts: [&str; 2]| {
            starts.iter().find_map(|start| own.iter().find_map(|word| word.strip_prefix(start)))
        };
        let (from, to) = (value(["if=", "<"]), value(["of=", ">"]));
        // An end that is not named is a pipe.
        let test = match (from.map(|file| SOURCES.contains(&file)), to.map(|file| SINKS.contains(&file))) {
            (None, None) => return None,
            (Some(true), Some(true)) => None,
            (Some(true), _) | (None, Some(false)) => Some("write"),
            (_, Some(true)) | (Some(false), None) => Some("read"),
            (Some(false), Some(false)) => Some("copy"),
        };
        let has_progress = own.contains(&"status=progress");
        Some(Self { test, has_progress, varies: own.iter().any(|word| word.contains('$')) })
    }
}
