//! The links that a package's install script would make with update-alternatives, such as `cc` and `awk`.

#[derive(Debug, PartialEq)]
pub struct Alternative {
    pub link: String,
    pub target: String,
    /// Of several for one link, the highest counts.
    pub priority: i32,
}

/// Those that a script spells out. It is never run, so one that it puts together from variables is not found.
pub fn named_in(script: &str) -> Vec<Alternative> {
    let of_command = |line: &str| {
        let words = shlex::split(line.split_once("update-alternatives")?.1)?;
        let priority = words.windows(5).find(|words| words[0] == "--install")?[4].parse().ok()?;
        let links = words.windows(4).filter(|words| ["--install", "--slave"].contains(&&*words[0]));
        Some(Vec::from_iter(links.map(|words| Alternative {
            link: words[1].clone(),
            target: words[3].clone(),
            priority,
        })))
    };
    script.replace("\\\n", " ").lines().filter_map(of_command).flatten().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn links_are_read_across_continued_lines_and_other_commands_are_passed_over() {
        let script = "update-alternatives --remove a /usr/bin/old\nif true; then\n\
                      \tupdate-alternatives --quiet \\\n --install /usr/bin/a a \"/usr/bin/own-a\" 20 \\\n\
                      --slave /usr/bin/b b /usr/bin/own-b\nfi\nupdate-alternatives --install /x x /y $RANK\n";
        let found =
            Vec::from_iter(super::named_in(script).into_iter().map(|it| (it.link, it.target, it.priority)));
        let expected = [("/usr/bin/a", "/usr/bin/own-a"), ("/usr/bin/b", "/usr/bin/own-b")];
        assert_eq!(found, expected.map(|(link, target)| (link.to_owned(), target.to_owned(), 20)));
    }
}
