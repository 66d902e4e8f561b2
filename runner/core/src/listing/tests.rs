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
