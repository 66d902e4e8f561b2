//! A pasted `nfsmount.conf`, as the options that mount.nfs would make of it.

use crate::units::Bytes;

const GLOBAL: &str = "nfsmount_global_options";

/// A switch, and the option that stands for its `False`. Any other gets `no` before it.
const OPPOSITES: [(&str, &str); 5] =
    [("hard", "soft"), ("rw", "ro"), ("bg", "fg"), ("sync", "async"), ("sloppy", "")];

/// `None` if the text has no section heading. The error says what to do instead.
pub fn options_in(text: &str) -> Option<Result<Vec<String>, &'static str>> {
    let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
    let lines = Vec::from_iter(lines.filter(|line| !line.is_empty() && !line.starts_with(';')));
    heading(lines.first()?)?;
    let sections = lines.chunk_by(|_, next| heading(next).is_none()).filter(|section| section.len() > 1);
    let (global, special): (Vec<_>, Vec<_>) =
        sections.partition(|it| heading(it[0]).as_deref() == Some(GLOBAL));
    if special.len() > 1 {
        return Some(Err(
            "keep the global section, and only that of the mount point or the server that you mean",
        ));
    }
    // A mount point's or a server's value wins over the global one, and any value over a default.
    let mut pairs = Vec::from_iter(
        special.iter().chain(&global).flat_map(|section| &section[1..]).map(|line| pair(line)),
    );
    pairs.sort_by_key(|(name, _)| name.starts_with("default"));
    let (mut options, mut seen) = (Vec::new(), Vec::new());
    for (name, value) in pairs {
        let name = match name.trim_start_matches("default") {
            "nfsvers" => "vers",
            "background" => "bg",
            "foreground" => "fg",
            other => other,
        };
        let setting = OPPOSITES.iter().find(|(_, off)| *off == name).map_or(name, |(on, _)| on).to_owned();
        options.extend(option(name, value).filter(|word| !word.is_empty() && !seen.contains(&setting)));
        seen.push(setting);
    }
    Some(Ok(options))
}

/// In lower case.
fn heading(line: &str) -> Option<String> {
    let name = line.strip_prefix('[')?.strip_suffix(']')?.trim().to_lowercase();
    [GLOBAL, "mountpoint", "server"].iter().any(|kind| name.starts_with(kind)).then_some(name)
}

fn pair(line: &str) -> (String, &str) {
    let (name, value) = line.split_once('=').unwrap_or((line, "true"));
    (name.trim().to_lowercase(), value.trim().trim_matches('"'))
}

fn option(name: &str, value: &str) -> Option<String> {
    let opposite =
        OPPOSITES.iter().flat_map(|(on, off)| [(on, off), (off, on)]).find(|(own, _)| **own == name);
    Some(match value.to_lowercase().as_str() {
        "" => return None,
        "true" => name.to_owned(),
        "false" => match (opposite, name.strip_prefix("no")) {
            (Some((_, other)), _) => (*other).to_owned(),
            (None, Some(plain)) => plain.to_owned(),
            (None, None) => format!("no{name}"),
        },
        value => match value.parse::<Bytes>().ok().filter(|_| name.ends_with("size")) {
            Some(Bytes(size)) => format!("{name}={size}"),
            None => format!("{name}={value}"),
        },
    })
}

#[cfg(test)]
mod tests {
    use crate::matrix::tests::{plan, try_plan};

    fn pasted(lines: &str) -> String {
        format!("mount:\n  options: |\n    {}", lines.replace('|', "\n    "))
    }

    #[test]
    fn sections_switches_and_sizes_become_options() {
        let conf = "# ours|[ NFSMount_Global_Options ]|Defaultvers=3|Nfsvers = 4.1|Hard=True|rsize=32k # fast|Cto=False|\
                    [ Server \"old\" ]|# Proto=udp|[ MountPoint \"/data\" ]|Soft=True";
        assert_eq!(
            plan(&pasted(conf)).cells,
            plan("mount: {vers: 4.1, options: 'soft,rsize=32768,nocto'}").cells
        );
    }

    #[test]
    fn sections_of_two_mounts_are_refused() {
        let error = try_plan(&pasted("[ Server \"a\" ]|Hard=True|[ Server \"b\" ]|Hard=False")).unwrap_err();
        assert!(error.to_string().contains("has options for several mounts"), "{error}");
    }
}
