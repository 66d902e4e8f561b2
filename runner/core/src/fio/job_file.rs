//! A fio job file: whether it keeps to the mount, and which of its jobs run and report together.

use super::JobOptions;
use super::room::Room;
use crate::units::{Bytes, KIB, MIB};
use crate::yaml::{Fault, Place, Result, SourceText};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// With its includes, and without its comments. A part of it is handed to fio in one word of a command line.
const MAX_TEXT: u64 = 96 * KIB;
/// Of all its phases, each with the global sections again.
const MAX_PHASES_TEXT: u64 = 16 * MIB;
/// fio runs no more.
const MAX_SECTIONS: usize = 4096;
const MAX_INCLUDES: usize = 100;
/// The variables that name folders on the mount.
const ON_THE_MOUNT: [&str; 3] = ["${MOUNT}", "${SHARED}", "${MOUNTS}"];
/// These move no data to or from a file.
const IDLE_ENGINES: [&str; 9] = [
    "cpuio",
    "exec",
    "falloc",
    "ftruncate",
    "filecreate",
    "filestat",
    "filedelete",
    "dircreate",
    "dirdelete",
];

/// Jobs that run side by side, up to the next `stonewall`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Phase {
    /// A job file with only these jobs.
    pub text: String,
    /// For each of its groups in turn: its test, or `None` if it has nothing to time.
    pub tests: Vec<Option<String>>,
    /// Whether later phases may count on what it leaves.
    pub changes_files: bool,
}

struct Line {
    text: String,
    place: Place,
}

struct Section {
    name: String,
    /// The heading is the first.
    lines: Vec<Line>,
    /// With those of the global sections before it.
    options: JobOptions,
}

pub struct JobFile {
    sections: Vec<Section>,
}

/// What a job file refers to.
pub struct Surroundings<'a> {
    /// Opens the file that an `include` line names.
    pub include: &'a mut dyn FnMut(&str, &Place) -> Result<Arc<SourceText>>,
    pub variables: &'a [(String, String)],
}

impl Line {
    fn option(&self) -> (&str, &str) {
        self.text.split_once('=').map_or((&self.text, ""), |(name, value)| (name.trim(), value.trim()))
    }
}

fn add_lines(
    source: &Arc<SourceText>,
    around: &mut Surroundings,
    (lines, includes): (&mut Vec<Line>, &mut usize),
) -> Result<()> {
    for (text, number) in source.text.lines().zip(1..) {
        // A comment may also follow an option.
        let heading =
            text.trim().rfind(']').filter(|_| text.trim().starts_with('[')).map(|end| &text.trim()[..=end]);
        let text = heading.or(text.split([';', '#']).next()).unwrap_or_default().trim();
        let place = Place { source: source.clone(), line: number, column: 1 };
        if let Some(name) = text.strip_prefix("include ") {
            *includes += 1;
            if *includes > MAX_INCLUDES {
                let what = format!("the job has more than {MAX_INCLUDES} includes");
                return Err(place.fault(what, "a file cannot include itself, directly or not"));
            }
            let included = (around.include)(name.trim(), &place)?;
            add_lines(&included, around, (lines, includes))?;
        } else if !text.is_empty() {
            lines.push(Line { text: text.to_owned(), place });
        }
        if lines.len() as u64 > MAX_TEXT {
            break;
        }
    }
    Ok(())
}

impl JobFile {
    pub fn parse(source: &Arc<SourceText>, around: &mut Surroundings) -> Result<Self> {
        let (mut lines, start) = (Vec::new(), Place { source: source.clone(), line: 1, column: 1 });
        add_lines(source, around, (&mut lines, &mut 0))?;
        if lines.iter().map(|line| line.text.len() as u64 + 1).sum::<u64>() > MAX_TEXT {
            return Err(start.fault(format!("the job is over the limit of {}", Bytes(MAX_TEXT)), "split it"));
        }
        let (mut sections, mut global) = (Vec::<Section>::new(), JobOptions::default());
        for line in lines {
            if let Some(name) = line.text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
                if sections.len() == MAX_SECTIONS {
                    return Err(line
                        .place
                        .fault(format!("the job has more than {MAX_SECTIONS} sections"), "split it"));
                }
                let name = substituted(name, around.variables);
                sections.push(Section { name, options: global.clone(), lines: vec![line] });
                continue;
            }
            let Some(section) = sections.last_mut() else {
                let fix =
                    "put a line such as [global] before it; a command line goes in the matrix, after `job:`";
                return Err(line.place.fault("this is outside any section of a fio job", fix));
            };
            let (name, value) = line.option();
            section.options.set(name, &substituted(value, around.variables));
            if section.is_global() {
                global = section.options.clone();
            }
            section.lines.push(line);
        }
        let file = Self { sections };
        if file.jobs().next().is_none() {
            return Err(start.fault("there is no job here", "add a section such as [scan], or --name=scan"));
        }
        file.jobs().try_for_each(|job| file.check_paths(job))?;
        file.groups().iter().try_for_each(|group| file.check_start(group))?;
        Ok(file)
    }

    fn jobs(&self) -> impl Iterator<Item = usize> {
        (0..self.sections.len()).filter(|index| !self.sections[*index].is_global())
    }

    /// Where a job gets an option from: its own section, or a global one before it.
    fn place_of(&self, job: usize, option: &str) -> &Place {
        let sections = self.sections[..job].iter().filter(|it| it.is_global()).chain([&self.sections[job]]);
        let line = sections.flat_map(|section| &section.lines).rfind(|line| line.option().0 == option);
        &line.unwrap_or(&self.sections[job].lines[0]).place
    }

    fn check_paths(&self, job: usize) -> Result<()> {
        let options = &self.sections[job].options;
        if options.get("ioengine").is_some_and(|engine| ["cpuio", "exec"].contains(&engine)) {
            return Ok(());
        }
        // fio puts the directory before any file name, even an absolute one.
        let has_directory = options.get("directory").is_some();
        let names = ["filename", "filename_format"].into_iter().filter(|_| !has_directory);
        for option in ["directory", "opendir"].into_iter().chain(names) {
            let mut paths = options.get(option).into_iter().flat_map(|paths| paths.split(':'));
            if let Some(path) = paths.find(|path| is_outside_the_mount(path)) {
                let fix = match path.rsplit('/').next().filter(|_| option.starts_with("filename")) {
                    _ if path.starts_with("/dev/") => "leave it out: a device is no file on NFS".to_owned(),
                    Some(name) => format!("use `{name}`: the job runs in a folder on the mount"),
                    None => {
                        format!("leave `{option}` out, or use ${{MOUNT}}: the job runs in a folder there")
                    }
                };
                let what = format!("`{option}` is outside the mount: the guest has no NFS at {path}");
                return Err(self.place_of(job, option).fault(what, fix));
            }
        }
        Ok(())
    }

    fn check_start(&self, group: &[usize]) -> Result<()> {
        let jobs = group.iter().map(|job| &self.sections[*job]).map(|it| (it.name.as_str(), &it.options));
        let Some((index, option)) = super::staggering_option(jobs) else { return Ok(()) };
        let what =
            format!("with `{option}`, fio's report does not say how long this group's jobs take together");
        Err(self
            .place_of(group[index], option)
            .fault(what, "use `stonewall`, or add `new_group` to this job"))
    }

    /// Each has the places of its jobs among the sections.
    fn groups(&self) -> Vec<Vec<usize>> {
        let begins = |job: &usize| ["stonewall", "new_group"].iter().any(|it| self.has_on(*job, it));
        Vec::from_iter(self.jobs()).chunk_by(|_, next| !begins(next)).map(<[usize]>::to_vec).collect()
    }

    fn has_on(&self, job: usize, option: &str) -> bool {
        self.sections[job].options.is_on(option)
    }

    pub fn room(&self) -> Room {
        let jobs = self.jobs().map(|job| &self.sections[job]).filter(|job| job.moves_data());
        Room::of(jobs.map(|job| (job.name.as_str(), &job.options)))
    }

    /// None, unless the job has several groups to time.
    pub fn phases(&self) -> Result<Vec<Phase>> {
        let groups = self.groups();
        let is_timed = |group: &[usize]| group.iter().any(|job| self.sections[*job].moves_data());
        let timed = Vec::from_iter(groups.iter().filter(|group| is_timed(group)));
        if timed.len() < 2 {
            return Ok(Vec::new());
        }
        let mut tests =
            super::test_names(timed.iter().map(|group| self.sections[group[0]].name.as_str())).into_iter();
        let mut length = 0;
        let phase = |groups: &[Vec<usize>]| {
            let jobs = groups.concat();
            let text = self.text_of(&jobs);
            length += text.len() as u64;
            if length > MAX_PHASES_TEXT {
                let what = format!(
                    "with the global sections in each, the job's phases take over {}",
                    Bytes(MAX_PHASES_TEXT)
                );
                return Err(Fault::new(what, "split it"));
            }
            Ok(Phase {
                text,
                tests: groups.iter().map(|group| is_timed(group).then(|| tests.next()).flatten()).collect(),
                changes_files: jobs.iter().any(|job| self.sections[*job].changes_files()),
            })
        };
        groups.chunk_by(|_, next| !self.has_on(next[0], "stonewall")).map(phase).collect()
    }

    fn text_of(&self, jobs: &[usize]) -> String {
        let last = jobs.last().copied().unwrap_or(0);
        let sections = (0..=last).filter(|index| self.sections[*index].is_global() || jobs.contains(index));
        // A job of an earlier phase is not there to wait for, and has ended already.
        let is_there = |name: &str| jobs.iter().any(|job| self.sections[*job].name == name);
        let lines = sections.flat_map(|index| &self.sections[index].lines);
        let lines = lines.filter(|line| !matches!(line.option(), ("wait_for", name) if !is_there(name)));
        lines.map(|line| format!("{}\n", line.text)).collect()
    }

    /// Whether a variable can have any bearing on it. fio's libraries, and the programs that it runs, see them too.
    pub fn may_use(&self, variable: &str) -> bool {
        let mut lines = self.sections.iter().flat_map(|section| &section.lines);
        ["PATH", "LD_", "FIO_", "MALLOC_"].iter().any(|start| variable.starts_with(start))
            || lines.any(|line| line.text.contains(&format!("${{{variable}}}")) || line.text.contains("exec"))
    }

    /// The variables that it uses and that are not among `known`. fio takes such a one as empty.
    pub fn unknown_variables(&self, known: impl Fn(&str) -> bool) -> Vec<(&str, &Place)> {
        let lines = self.sections.iter().flat_map(|section| &section.lines);
        let used = lines.flat_map(|line| {
            let names = line.text.split("${").skip(1).filter_map(|rest| rest.split_once('}'));
            names.map(|(name, _)| (name, &line.place))
        });
        used.filter(|(name, _)| !known(name)).collect()
    }
}

impl Section {
    fn is_global(&self) -> bool {
        self.name == "global"
    }

    fn moves_data(&self) -> bool {
        !self.options.is_on("create_only")
            && !self.options.get("ioengine").is_some_and(|engine| IDLE_ENGINES.contains(&engine))
    }

    fn changes_files(&self) -> bool {
        !self.moves_data() || !matches!(self.options.pattern(), None | Some("read" | "randread"))
    }
}

fn substituted(text: &str, variables: &[(String, String)]) -> String {
    let value = |name: &str| variables.iter().rfind(|(known, _)| known == name).map(|(_, value)| value);
    let mut parts = text.split("${");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |done, part| {
        match part.split_once('}').and_then(|(name, rest)| Some((value(name)?, rest))) {
            // Only its start is ever looked at, and a long value may be used many times.
            Some((value, rest)) => format!("{done}{value:.200}{rest}"),
            None => format!("{done}${{{part}"),
        }
    })
}

fn is_outside_the_mount(path: &str) -> bool {
    let in_mounts = path.strip_prefix("/mnt/").and_then(|rest| rest.split('/').next());
    if ON_THE_MOUNT.iter().any(|start| path.starts_with(start))
        || in_mounts.is_some_and(|it| it.parse::<u8>().is_ok())
    {
        return false;
    }
    // A job's own folder is one below the top of the mount.
    let is_drive = path.len() == 2 && path.ends_with('\\');
    is_drive || ["/", "~", "../..", "${FILES}", "${HOME}"].iter().any(|start| path.starts_with(start))
}
