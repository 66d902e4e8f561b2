//! The jobs of `fio` and `command`.

use super::{Act, Site};
use crate::matrix::{Command, Fio};
use crate::record::Metrics;
use crate::text::quoted;
use kmatrix_protocol::{FILES, Job, Outcome, ProgramJob};

pub fn script(act: &Act, script: &str, env: &[(String, String)], site: Site) -> Job {
    // Each client gets a folder of its own, or two would run the same job on the same names.
    let folder = format!("{}/client.{}", site.folder(0), site.client);
    let files = format!("{FILES}/{}", act.workload);
    let first = &site.mounts[0].setup;
    let ours = [
        ("PATH", format!("{files}:/usr/sbin:/usr/bin:/busybox")),
        ("FILES", files),
        ("MOUNT", folder.clone()),
        ("MOUNTS", site.seats().map(|(folder, _)| folder).collect::<Vec<_>>().join(" ")),
        ("MOUNT_SOURCE", first.source.clone()),
        ("MOUNT_OPTIONS", first.options.clone()),
        ("CLIENT", (site.client + 1).to_string()),
    ];
    let environment =
        ours.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(env.iter().cloned()).collect();
    Job::Program(ProgramJob { script: script.to_owned(), folder, environment })
}

/// Files are laid out in a run of their own, so that the sample's counters hold only the job.
pub fn fio(act: &Act, fio: &Fio, site: Site, lay_out: bool) -> Job {
    let job = fio.files.first().and_then(|file| file.file_name()).unwrap_or_default().to_string_lossy();
    // Without end_fsync, fio stops its clock while written data is still in the client's cache.
    let options = if lay_out { "--create_only=1" } else { "--end_fsync=1" };
    script(
        act,
        &format!("exec fio --output-format=json --eta=never {options} \"$FILES\"/{}", quoted(&job)),
        &fio.env,
        site,
    )
}

pub fn interpret(command: &Command, outcome: &mut Outcome) -> Result<Metrics, String> {
    [outcome.distinct_read, outcome.distinct_written] =
        [command.reads, command.writes].map(|size| size.map_or(0, |size| size.0));
    outcome.bytes = outcome.distinct_read.saturating_add(outcome.distinct_written);
    let Some(metric) = &command.metric else { return Ok(Metrics::new()) };
    let pattern = regex_lite::RegexBuilder::new(&metric.pattern)
        .multi_line(true)
        .build()
        .map_err(|error| error.to_string())?;
    let found = pattern.captures_iter(&outcome.output).last().and_then(|groups| groups.get(1));
    let text = found
        .ok_or_else(|| format!("nothing in the command's output matches `{}`", metric.pattern))?
        .as_str();
    // Results are compared as ratios.
    let value = text.trim().parse::<f64>().ok().filter(|value| value.is_finite() && *value > 0.0);
    Ok([(
        "result".to_owned(),
        value.ok_or_else(|| {
            format!("the command's metric is `{text:.40}`, which is not a number above zero")
        })?,
    )]
    .into())
}
