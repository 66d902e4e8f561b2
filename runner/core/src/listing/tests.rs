use super::*;
use crate::explore::Generator;

fn listing(text: &str) -> Listing {
    text.parse().unwrap()
}

#[test]
fn every_generated_program_reads_back_from_its_text_and_has_at_most_eight_steps() {
    let (mut corpus, mut verbs) = (Vec::new(), std::collections::BTreeSet::new());
    let mut generator = Generator::new(1, &[]);
    for _ in 0..2000 {
        let program = generator.next(&corpus);
        assert_eq!(listing(&program.to_string()), program);
        assert!(program.calls.len() <= 8, "{program}");
        verbs.extend(program.calls.iter().map(|call| call.verb));
        corpus.push(program);
    }
    assert_eq!(verbs.len(), Verb::ALL.len());
}

#[test]
fn comments_blank_lines_and_the_case_of_flags_make_no_difference() {
    let typed = listing(
        "given  file a size=20k # large\r\n\r\n\tuser=7 child open a o_rdwr|O_DIRECT;; write a 0 4096 => 4096\r\n",
    );
    assert_eq!(
        typed.to_string(),
        "given file a size=20K; child user=7 open a O_RDWR|O_DIRECT; write a 0 4K => 4096"
    );
}

#[test]
fn link_that_a_step_names_keeps_its_target() {
    let mut program = listing(
        "given file a; given folder d; given link h to=a; given symlink s to=d; given symlink t to=a; list s STAT",
    );
    program.prune();
    assert_eq!(program.to_string(), "given folder d files=0; given symlink s to=d; list s STAT");
}

#[test]
fn each_mistake_is_named_with_its_step_and_its_fix() {
    for (text, words) in [
        ("given file a", "a program needs a step"),
        ("wirte a 0 1", "in `wirte a 0 1`, there is no call `wirte`; did you mean `write`"),
        ("write a 0", "write `write FILE OFFSET LENGTH`"),
        ("write a 0 5M", "up to 4M"),
        ("unlink ../a", "write a path of at most 60 letters"),
        ("unlink /etc", "write a path of at most 60 letters"),
        ("open a O_CREAT", "give one of O_RDWR, O_RDONLY, O_WRONLY"),
        ("mount vers=3; fsync a", "set `vers` in the matrix's `mount`"),
        ("given folder d files=10001; fsync a", "at most 10000 files"),
        ("given link b to=a; given file a; fsync a", "put `given file a` before it"),
        ("given symlink b to=/etc; fsync b", "write a path of at most 60 letters"),
        ("given symlink b a; fsync b", "`given symlink NAME to=PATH`"),
        ("fsync a => maybe", "write `any`, a number, or an errno"),
        (&"fsync a;".repeat(65), "at most 64 steps"),
    ] {
        let why = text.parse::<Listing>().unwrap_err();
        assert!(why.contains(words), "{why}");
    }
}

#[test]
fn c_program_has_only_the_helpers_that_it_uses_and_its_heading_stays_a_comment() {
    let source = listing("given file a size=4K; map-write a 0 1").to_c(&["a */ b".into()]);
    assert!(
        source.starts_with("/*\n * a * / b\n")
            && source.contains("\tSTEP(do_map_write(fd(\"a\"), 0, 1, 0));\n")
    );
    assert!(
        source.contains("given(\"a\", -1, 4 * K, 0666, 0);")
            && !source.contains("do_list")
            && !source.contains("PART")
    );
}

#[test]
fn second_client_is_promised_only_close_to_open() {
    let is_promised = |text: &str| {
        let listing = listing(text);
        listing.is_coherent_at(listing.calls.len() - 1)
    };
    let (change, look) = ("second-client child write a 0 1", "child read a 0 1");
    assert!(
        is_promised("write a 0 1; stat a STATX_SIZE") && is_promised(&format!("{look}; {change}; {look}"))
    );
    for text in [
        format!("read a 0 1; {change}; {look}"),
        format!("second-client write a 0 1; {look}"),
        format!("{change}; {look}; {change}; {look}"),
        format!("{change}; stat a STATX_SIZE"),
        format!("second-client unlink a; {look}"),
        format!("mount nocto; {change}; {look}"),
    ] {
        assert!(!is_promised(&text), "{text}");
    }
}

#[test]
fn server_looks_only_at_what_a_program_may_have_changed() {
    let surveyed = |text: &str| {
        BTreeSet::from_iter(listing(text).survey().calls.iter().flat_map(FileCall::paths).map(String::from))
    };
    assert!(surveyed("read a 0 1; open b O_RDWR; list d STAT; lseek a 0 SEEK_END").is_empty());
    assert_eq!(Vec::from_iter(surveyed("read a 0 1; open b O_RDWR|O_TRUNC; list d UNLINK")), ["b", "d"]);
}
