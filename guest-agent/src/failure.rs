//! Errors as the runner gets them. Where the cause matters to it, that travels beside the message.

use kmatrix_protocol::{Cause, Feature, Reply};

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

pub fn of_program(what_happened: String, output: &str) -> anyhow::Error {
    let message = format!("{what_happened}: {}", last_lines(output));
    because(Cause::Program(what_happened), message)
}

pub fn reply(error: &anyhow::Error) -> Reply {
    let message = format!("{error:#}");
    match error.downcast_ref::<WithCause>() {
        Some(WithCause(cause, _)) => Reply::FailedBecause(cause.clone(), message),
        None => Reply::Failed(message),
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
}
