//! A program as C that needs no kmatrix.

use super::{FileCall, Listing, Term};
use kmatrix_protocol::{Caller, Given, GivenLink, Slot};

/// Its parts each begin with a line that names the functions which need it.
const TEMPLATE: &str = include_str!("../../../../images/program.c");
const PART: &str = "/* PART ";

fn size(text: &str) -> String {
    text.replace('K', " * K").replace('M', " * M")
}

fn expression(call: &FileCall) -> String {
    let argument = |(term, slot): (&Term, Slot)| match (term.text(slot), slot) {
        (path, Slot::File) => format!("fd(\"{path}\")"),
        (name, _) if matches!(term, Term::Name(_)) => format!("\"{name}\""),
        (bytes, Slot::Offset | Slot::Length) => size(&bytes),
        (other, _) => other.replace('|', " | "),
    };
    let (form, arguments) = (call.verb.form(), Vec::from_iter(call.slots().map(argument)).join(", "));
    match form.system_call {
        Some(_) => format!("done({}({arguments}))", form.name),
        None => format!("do_{}({arguments})", form.name.replace('-', "_")),
    }
}

impl Listing {
    /// `heading` has the lines of the comment at its top.
    pub fn to_c(&self, heading: &[String]) -> String {
        let of_given = |Given { name, files, size: bytes, mode, owner, link }: &Given| {
            if let Some(GivenLink { target, is_symbolic }) = link {
                let call = if *is_symbolic { "symlink" } else { "link" };
                return format!("\tmust({call}(\"{target}\", \"{name}\"), \"{name}\");\n");
            }
            let (files, bytes) = (files.map_or(-1, i64::from), size(&super::size_text(*bytes)));
            format!("\tgiven(\"{name}\", {files}, {bytes}, 0{mode:03o}, {owner});\n")
        };
        let (given, mut steps, mut last) =
            (String::from_iter(self.given.iter().map(of_given)), String::new(), (0, false));
        for call @ FileCall { caller: Caller { user, is_child, is_second_client }, .. } in &self.calls {
            if std::mem::replace(&mut last, (*user, *is_second_client)) != last {
                steps += &format!("\tbecome({user}, {});\n", u8::from(*is_second_client));
            }
            let step = format!("STEP({});", expression(call));
            let forgets = if ["fd(", "do_open(", "do_close("].iter().any(|it| step.contains(it)) {
                "\n\t\tmemset(files, 0, sizeof(files));"
            } else {
                ""
            };
            steps += &match is_child {
                true => format!(
                    "\tif (!fork()) {{{forgets}\n\t\t{step}\n\t\texit(0);\n\t}}\n\twait(0);\n\tstep++;\n"
                ),
                false => format!("\t{step}\n"),
            };
        }
        let used = format!("{given}{steps} main(");
        let mut parts = TEMPLATE.split(PART);
        let start = parts.next().unwrap_or_default().replacen("/*\n", "", 1);
        let needed = parts.filter_map(|part| part.split_once(" */\n")).filter(|(users, _)| {
            users
                .split(' ')
                .any(|user| ["\t", " ", "("].iter().any(|before| used.contains(&format!("{before}{user}("))))
        });
        let mount =
            (!self.mount_options.is_empty()).then(|| format!("Mount with {}.", self.mount_options.join(",")));
        let export = self.is_on_xfs.then(|| "Have the server export XFS.".to_owned());
        let comment = heading
            .iter()
            .chain(&export)
            .chain(&mount)
            .map(|line| format!(" * {}\n", line.replace("*/", "* /")));
        let rest = String::from_iter(needed.map(|(_, code)| code));
        let rest = rest.replace("\t/* GIVEN */\n", &given).replace("\t/* STEPS */\n", &steps);
        format!("/*\n{} *\n{start}{rest}", String::from_iter(comment))
    }
}
