//! Errors as the runner gets them. Where the cause matters to it, that travels beside the message.

use kmatrix_protocol::{Cause, Feature, Reply};
use nix::errno::Errno;

/// Tells the runner of a failure that belongs to no request.
pub type Alarm = std::sync::Arc<dyn Fn(anyhow::Error) + Send + Sync>;

#[derive(Debug)]
struct WithCause(Cause, String);

impl std::fmt::Display for WithCause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.1)
    }
}

pub fn because(cause: Cause, message: String) -> anyhow::Error {
    anyhow::Error::msg(WithCause(cause, message))
}

pub fn unsupported(feature: Feature, message: String) -> anyhow::Error {
    because(Cause::Unsupported(feature), message)
}

/// A program that ended badly.
#[derive(Debug)]
struct OfProgram {
    /// How it ended, and the errno that it last complained of.
    how: String,
    output: String,
}

impl std::fmt::Display for OfProgram {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match last_lines(&without_report(&self.output)).as_str() {
            "" => f.write_str(&self.how),
            lines => write!(f, "{}: {lines}", self.how),
        }
    }
}

pub fn of_program(what_happened: String, output: &str) -> anyhow::Error {
    let errno = errno_in(&last_lines(&without_report(output))).map(|code| format!(" ({})", symbol(code)));
    anyhow::Error::msg(OfProgram {
        how: what_happened + &errno.unwrap_or_default(),
        output: output.to_owned(),
    })
}

/// A program such as fio prints its report in JSON even when it fails, before or after it tells what went wrong.
fn without_report(output: &str) -> String {
    let mut is_in_report = false;
    let is_own = |line: &&str| {
        let was_in_report = is_in_report;
        is_in_report = *line == "{" || (was_in_report && *line != "}");
        !was_in_report && !is_in_report
    };
    let own = Vec::from_iter(output.lines().filter(is_own));
    if is_in_report { output.to_owned() } else { own.join("\n") }
}

/// Such as `EIO`.
pub fn symbol(code: i32) -> String {
    match Errno::from_raw(code) {
        Errno::UnknownErrno => format!("errno {code}"),
        known => format!("{known:?}"),
    }
}

/// In the C library's words.
fn description(code: i32) -> String {
    let text = std::io::Error::from_raw_os_error(code).to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}

/// The one whose description comes last in a text. Some descriptions start with the whole of another.
fn errno_in(text: &str) -> Option<i32> {
    let found = |code: i32| {
        let words = description(code);
        Some((text.rfind(&words)?, words.len(), code))
    };
    (1..=libc::EHWPOISON).filter_map(found).max().map(|(.., code)| code)
}

fn root_errno(error: &anyhow::Error) -> Option<i32> {
    let root = error.root_cause();
    let code = root.downcast_ref::<Errno>().map(|errno| *errno as i32);
    code.or_else(|| root.downcast_ref::<std::io::Error>()?.raw_os_error())
}

/// Such as `EIO`.
pub fn root_name(error: &anyhow::Error) -> String {
    root_errno(error).map_or_else(|| error.root_cause().to_string(), symbol)
}

/// Marks an error as that of a test, after which the guest can go on, unless the test is stuck.
pub fn of_test(error: anyhow::Error) -> anyhow::Error {
    if let Some(WithCause(Cause::Stuck, _)) = error.downcast_ref() {
        return error;
    }
    if let Some(OfProgram { how, output }) = error.downcast_ref() {
        return because(Cause::Test { signature: how.clone(), output: output.clone() }, format!("{error:#}"));
    }
    // The places before the cause have the numbers of files and bytes, which differ from boot to boot.
    let (code, signature) = (root_errno(&error), root_name(&error));
    let mut words = Vec::from_iter(error.chain().map(ToString::to_string));
    if let Some((code, last)) = code.zip(words.last_mut()) {
        *last = format!("{signature} ({})", description(code));
    }
    because(Cause::Test { signature, output: String::new() }, words.join(": "))
}

pub fn reply(error: &anyhow::Error) -> Reply {
    let message = format!("{error:#}");
    match (error.downcast_ref(), error.downcast_ref()) {
        (Some(WithCause(cause, _)), _) => Reply::FailedBecause(cause.clone(), message),
        (_, Some(OfProgram { how, .. })) => Reply::FailedBecause(Cause::Program(how.clone()), message),
        _ => Reply::Failed(message),
    }
}

pub fn last_lines(output: &str) -> String {
    let lines: Vec<String> =
        output.lines().filter(|line| !line.trim().is_empty()).map(|line| format!("{line:.300}")).collect();
    lines[lines.len().saturating_sub(3)..].join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cause_survives_the_context_that_is_added_on_the_way_up() {
        let error = of_program("mkfs ended".into(), "a\nb\n\nc\nd\n").context("no export");
        let expected = Reply::FailedBecause(
            Cause::Program("mkfs ended".into()),
            "no export: mkfs ended: b; c; d".into(),
        );
        assert_eq!(reply(&error), expected);
    }

    #[test]
    fn test_that_is_stuck_is_a_hang_of_its_guest() {
        let stuck = of_test(because(Cause::Stuck, "it did not end".into()));
        assert_eq!(reply(&stuck), Reply::FailedBecause(Cause::Stuck, "it did not end".into()));
    }

    #[test]
    fn failed_test_names_its_errno_and_has_a_signature_without_the_place() {
        let printed = |output| of_program("it ended".into(), output);
        let by_number = |code| anyhow::Error::from(std::io::Error::from_raw_os_error(code));
        for (error, expected_signature, expected_title) in [
            (
                anyhow::Error::from(Errno::ENOLCK).context("file-7"),
                "ENOLCK",
                "file-7: ENOLCK (No locks available)",
            ),
            (by_number(5).context("byte 9"), "EIO", "byte 9: EIO (Input/output error)"),
            (by_number(524), "errno 524", "errno 524 (Unknown error 524)"),
            (printed(""), "it ended", "it ended"),
            (
                printed("f: No such device or address\n"),
                "it ended (ENXIO)",
                "it ended (ENXIO): f: No such device or address",
            ),
            (
                printed("{\n ]\n}\nfio: File too large\n{\n ]\n}\n"),
                "it ended (EFBIG)",
                "it ended (EFBIG): fio: File too large",
            ),
            (
                printed("fio: File too large\n{\n ]\n}\n"),
                "it ended (EFBIG)",
                "it ended (EFBIG): fio: File too large",
            ),
        ] {
            let Reply::FailedBecause(Cause::Test { signature, .. }, title) = reply(&of_test(error)) else {
                panic!()
            };
            assert_eq!([signature, title], [expected_signature, expected_title]);
        }
    }
}
