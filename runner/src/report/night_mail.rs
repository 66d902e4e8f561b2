//! The mails that a night of `watch` writes. Those about one regression make one thread, since regzbot takes any other
//! mail for a new report.

use super::mail::{command, header, section, wrapped};
use super::night::{in_words, some_of};
use super::{phrases, setup};
use crate::store::Run;
use kmatrix_core::record::watch::{Follows, HistoryHeader, News, Night, Regression};

const MOST_SYMPTOMS_IN_A_MAIL: usize = 12;
/// regzbot reads this list.
const REGRESSIONS_LIST: &str = "regressions@lists.linux.dev";

fn header_in_thread(subject: &str, news: News, number: u32, history: &HistoryHeader) -> String {
    let id = |news: News| format!("<{}-{number}-{news}@kmatrix.invalid>", history.tag);
    let mut others =
        Vec::from_iter((history.follows == Follows::Commits).then(|| format!("Cc: {REGRESSIONS_LIST}")));
    others.push(format!("Message-ID: {}", id(news)));
    if news != News::Regression {
        others.extend(["In-Reply-To", "References"].map(|name| format!("{name}: {}", id(News::Regression))));
    }
    header(subject, &others)
}

/// With its subject, for the user to read and send. `run` is the one that showed the regression.
pub fn mail(
    news: News,
    regression: &Regression,
    night: &Night,
    history: &HistoryHeader,
    run: Option<&Run>,
) -> String {
    let (first, culprit) = (&regression.symptoms[0], regression.culprit.as_ref().map(|it| &it.revision));
    let subject = |text: &str| header_in_thread(text, news, regression.number.unwrap_or(0), history);
    if news == News::Fixed {
        let tip = night.tested.as_ref().unwrap_or(&night.tip);
        let now = night.comparison.as_ref().and_then(|it| Some((&it.baseline, it.reading(&first.topic)?)));
        return [
            subject(&format!("NFS regression fixed: {}", phrases::of_evidence(first))),
            format!("This regression has gone in\n  {}\n", tip.cited()),
            culprit.map(|it| format!("It had come with\n  {}\n", it.cited())).unwrap_or_default(),
            section(&format!("Then, against {}:", regression.baseline.name), [in_words(first)]),
            now.map(|(pin, it)| section(&format!("Now, against {}:", pin.name), [in_words(it)]))
                .unwrap_or_default(),
            // `fix:` would need the very commit that mended it.
            match history.follows {
                Follows::Commits => format!("\n#regzbot resolve: it no longer shows in {}\n", tip.name),
                Follows::Builds => String::new(),
            },
        ]
        .concat();
    }
    let (bisected, cause) =
        culprit.map_or(("", String::new()), |it| (", BISECTED", format!(" since {}", it.name)));
    let (tag, area, opening) = match regression.symptoms.iter().all(|symptom| symptom.outside_nfs) {
        true => ("SLOWDOWN", "outside NFS", "A program is slower, outside NFS,"),
        false => ("REGRESSION", "NFS", "NFS is worse"),
    };
    let mut text = subject(&format!("[{tag}{bisected}] {area}{cause}: {}", phrases::of_evidence(first)));
    text += &format!(
        "{opening} with\n  {}\nthan with\n  {}\n",
        regression.tip.cited(),
        regression.baseline.cited()
    );
    text += &section(
        "The two were booted side by side, and took turns:",
        some_of(regression.symptoms.iter(), MOST_SYMPTOMS_IN_A_MAIL),
    );
    if let Some(bisection) = &regression.bisection {
        text += &format!("\nThe first of these was then bisected, on fresh boots.\n\n{}", bisection.account);
        text += &format!("\nTo repeat the bisection:\n{}", command(&bisection.command));
    }
    if let Some(found_as) = regression.culprit.as_ref().and_then(|it| it.found_as.as_ref()) {
        let now = culprit.map_or("", |it| &it.name);
        text += &format!(
            "\n{}",
            wrapped("", &format!("The branch has been rebased since, and {found_as:.12} is now {now}."))
        );
    }
    text.extend(run.map(|run| section("Set-up:", setup::facts(run))));
    let [good, bad] = &regression.ends;
    text + &match (history.follows, culprit) {
        (Follows::Builds, _) => String::new(),
        (Follows::Commits, Some(it)) => {
            format!("\nFixes: {}\n\n#regzbot introduced: {}\n", it.cited(), it.name)
        }
        (Follows::Commits, None) => format!("\n#regzbot introduced: {}..{}\n", good.name, bad.name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use mailparse::MailHeaderMap;

    #[test]
    fn later_mails_answer_the_first_and_any_name_survives_in_the_subject() {
        let history = HistoryHeader { format: 1, follows: Follows::Commits, tag: "ab12".into() };
        let subject = "[REGRESSION] Łukasz's =?test?= is 5 → 7 µs slower, ".repeat(3) + "and so on";
        let [first, fixed] =
            [News::Regression, News::Fixed].map(|news| header_in_thread(&subject, news, 7, &history));
        assert!(first.is_ascii() && first.lines().all(|line| line.len() <= 76), "{first}");
        let [first, fixed] = [&first, &fixed].map(|text| mailparse::parse_mail(text.as_bytes()).unwrap());
        let value = |mail: &mailparse::ParsedMail, name| mail.headers.get_first_value(name);
        assert_eq!((value(&first, "Subject"), value(&first, "In-Reply-To")), (Some(subject), None));
        assert_eq!(value(&fixed, "In-Reply-To").unwrap(), value(&first, "Message-ID").unwrap());
        assert_ne!(value(&fixed, "Message-ID"), value(&first, "Message-ID"));
        assert_eq!((&*first.ctype.charset, value(&first, "Cc").unwrap()), ("UTF-8", REGRESSIONS_LIST.into()));
    }
}
