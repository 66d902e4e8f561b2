//! Reads the log of a failed build: what went wrong first, and whether the host is to blame.

/// Whether the build lacked memory, disk or a program, so that the source may well be sound.
pub fn blames_host(log: &str) -> bool {
    const OUT_OF_RESOURCES: [&str; 8] = [
        "No space left on device",
        "Killed signal terminated",
        "Error 137",
        "signal 9",
        "out of memory",
        "Cannot allocate memory",
        "memory exhausted",
        "Disk quota exceeded",
    ];
    const MISSING_PROGRAM: [&str; 2] = ["command not found", ": not found"];
    let has_any = |text: &str, signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
    has_any(&first_error(log), &MISSING_PROGRAM)
        || log.lines().any(|line| !quotes_source(line) && has_any(line, &OUT_OF_RESOURCES))
}

/// What a compiler prints under an error is indented too, but is no step like "  CC  x.o".
fn quotes_source(line: &str) -> bool {
    line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit()).trim_start().starts_with('|')
}

/// The first error, with the source that it quotes. make's own `*** Error 1` lines come last and say least.
pub fn first_error(log: &str) -> String {
    const SIGNS: [&str; 9] = [
        "error:",
        "Error:",
        "ERROR:",
        "undefined reference",
        "multiple definition",
        "syntax error",
        "No rule to make",
        "not found",
        "No space left",
    ];
    let lines: Vec<&str> = log.lines().collect();
    let sign = lines.iter().position(|line| SIGNS.iter().any(|sign| line.contains(sign)));
    let gave_up = lines.iter().position(|line| line.contains("*** ")).unwrap_or(lines.len());
    let shown: Vec<&str> = match sign {
        Some(at) => std::iter::once(&lines[at])
            .chain(lines[at + 1..].iter().take_while(|line| quotes_source(line)).take(3))
            .copied()
            .collect(),
        None => lines[gave_up.saturating_sub(3)..].iter().take(4).copied().collect(),
    };
    shown
        .iter()
        .map(|line| format!("  {:.300}", line.trim_start_matches("../")))
        .collect::<Vec<_>>()
        .join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMPILE_ERROR: &str = "  CC      fs/nfs/read.o
../fs/nfs/read.c:7:2: error: expected ';'
    7 |  panic(\"out of memory\")
make[2]: *** [fs/nfs/read.o] Error 1";

    #[test]
    fn first_error_is_the_compilers_with_the_line_that_it_quotes() {
        let expected = "  fs/nfs/read.c:7:2: error: expected ';'\n      7 |  panic(\"out of memory\")";
        assert_eq!(first_error(COMPILE_ERROR), expected);
    }

    #[test]
    fn host_is_blamed_for_what_it_lacks_and_not_for_words_in_the_source() {
        assert!(blames_host("/bin/sh: 1: lz4: not found"));
        assert!(blames_host("gcc: fatal error: Killed signal terminated program cc1"));
        assert!(!blames_host(COMPILE_ERROR));
    }
}
