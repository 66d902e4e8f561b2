//! Patches in every form that people have them.

use crate::sandbox::{Finished, Toy, nfs_c};
use std::io::{Read, Write};

const PATCHED: &str = "read né=w, write new";

fn with(toy: &Toy, patches: &str) -> String {
    toy.built(&format!("git: linux, ref: v0, patches: {patches}"))
}

fn refusal(toy: &Toy, patches: &str) -> Finished {
    toy.build(&format!("git: linux, ref: v0, patches: {patches}")).exits(2)
}

#[test]
fn format_patch_folder_applies_without_its_cover_letter() {
    let toy = Toy::new();
    toy.sh("git -C linux format-patch -q --cover-letter --interdiff=v0 -v2 -o ../out v0");
    assert_eq!(with(&toy, "out/"), PATCHED);
    assert_eq!(with(&toy, "[]"), "read old, write old");
}

#[test]
fn mbox_applies_as_b4_writes_it_and_with_crlf_and_as_utf_16_and_gzipped() {
    let toy = Toy::new();
    toy.sh("git -C linux format-patch --stdout v0 > b4.mbx && sed 's/$/\\r/' b4.mbx > crlf.mbx && gzip -k b4.mbx");
    let text = format!("\u{feff}{}", toy.0.read("crlf.mbx"));
    toy.0.write("utf16.mbx", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    for file in ["b4.mbx", "crlf.mbx", "utf16.mbx", "b4.mbx.gz"] {
        assert_eq!(with(&toy, file), PATCHED, "{file}");
    }
}

#[test]
fn mail_clients_mbox_applies_out_of_order_encoded_and_with_replies() {
    let toy = Toy::new();
    let diff = |number: u32| {
        toy.sh(&format!("git -C linux diff series~{} series~{}", 4 - number, 3 - number)) + "\n"
    };
    let mail = |subject: &str, headers: &str, body: &str| {
        format!(
            "From - Thu Jan 01 00:00:00 2026\nFrom: toy@example.org\nSubject: {subject}\n{headers}\n\n{body}\n\n"
        )
    };
    let escape = |byte: u8| {
        if byte == b'=' || byte > 127 { format!("={byte:02X}") } else { char::from(byte).to_string() }
    };
    let quoted_printable =
        diff(1).bytes().map(escape).collect::<String>().replace("const char", "const=\n char");
    toy.0.write("third.diff", diff(3).replace('\n', "\r\n"));
    let attached = format!(
        "--b\nContent-Type: text/plain\n\nFrom now on, see the attachment.\n--b\nContent-Type: text/x-patch\n\n{}\n--b--",
        diff(2)
    );
    let mbox = [
        mail("[PATCH 3/3] third", "Content-Transfer-Encoding: base64", &toy.sh("base64 third.diff")),
        mail("Re: [PATCH 1/3] first", "X: y", &format!("Why not this?\n\n{}", diff(3))),
        mail("[PATCH 0/3] cover", "X: y", "Three changes."),
        mail(
            "=?UTF-8?q?=5BPATCH=201/3=5D_premi=C3=A8re?=",
            "Content-Transfer-Encoding: quoted-printable",
            &quoted_printable,
        ),
        mail("[PATCH 2/3]\n second", "Content-Type: multipart/mixed; boundary=b", &attached),
    ];
    toy.0.write("saved", mbox.concat());
    assert_eq!(with(&toy, "saved"), PATCHED);

    toy.0.write("one.eml", mbox[3].split_once('\n').unwrap().1.replace('\n', "\r\n"));
    assert_eq!(with(&toy, "one.eml"), "read né=w, write old");
    toy.0.write("twice", mbox.concat() + &mail("[PATCH v2 1/3] first", "X: y", &diff(1)));
    refusal(&toy, "twice").says("more than one version");
    toy.0.write(
        "revised",
        mbox.concat() + &mail("[PATCH v2 3/3] third", "X: y", &diff(3).replace("write new", "write v2")),
    );
    assert_eq!(with(&toy, "revised"), "read né=w, write v2");
    toy.build("git: linux, ref: v0, patches: revised")
        .says("(\"[PATCH 3/3] third\") is left out: there is a later version");
}

#[test]
fn quilt_series_applies_in_its_own_order_with_its_options() {
    let toy = Toy::new();
    toy.sh("mkdir -p q/sub && cd linux && git diff --no-prefix v0 series~1 > ../q/z && git diff series series~1 > ../q/sub/a.patch");
    toy.0.write("q/series", "# comment\r\nz -p0\r\n\r\nsub/a.patch -R # undone\r\n");
    assert_eq!([with(&toy, "q"), with(&toy, "q/series")], [PATCHED; 2]);
    toy.0.write("q/series", "z -p0\nabsent\n");
    refusal(&toy, "q").says("series:2");
}

#[test]
fn plain_diff_applies_with_or_without_prefixes_and_from_a_url() {
    let toy = Toy::new();
    toy.sh("cd linux && git diff v0 > ../git.diff && git show v0:nfs.c > nfs.c.orig && ! diff -u nfs.c.orig nfs.c > ../bare.diff");
    assert_eq!([with(&toy, "git.diff"), with(&toy, "bare.diff")], [PATCHED; 2]);

    let (listener, body) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), toy.0.read("git.diff"));
    let url = format!("http://{}/x.patch", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    });
    let patch = format!("[{{url: '{url}', sha256: {}}}]", toy.sh("sha256sum git.diff | cut -c-64"));
    // The server answers once, so the second comes from the cache.
    assert_eq!([with(&toy, &patch), with(&toy, &patch)], [PATCHED; 2]);
}

#[test]
fn commits_are_cherry_picked_and_reverted() {
    let toy = Toy::new();
    assert_eq!(with(&toy, "[cherry-pick: series~1]"), "read old, write half");
    assert_eq!(toy.built("git: linux, patches: [revert: series~2]"), "read old, write new");
    // With its context changed, only a merge can take the commit back.
    toy.commit("reword", &nfs_c("né=w", "new").replace("line 2", "other"));
    assert_eq!(toy.built("git: linux, patches: [revert: series~3]"), "read old, write new");
    toy.build("git: linux, patches: [cherry-pick: series~1]").exits(2).says("has this change already");
    refusal(&toy, "[revert: nowhere]").says("no commit `nowhere`");
}

#[test]
fn patch_that_does_not_apply_is_named_with_its_file_and_hunk() {
    let toy = Toy::new();
    toy.commit("change both", &nfs_c("other", "other"));
    toy.sh("git -C linux format-patch -q -1 --base=HEAD~1 -o ../out");
    let conflict = toy.build("git: linux, ref: series~2, patches: out").exits(2);
    conflict
        .says("0001-change-both.patch (\"[PATCH] change both\") does not apply: in nfs.c, hunk 2 (@@ -8,4")
        .says(&format!("it applies to {:.12}", toy.sh("git -C linux rev-parse HEAD~1")));
}

#[test]
fn what_holds_no_patch_is_refused_and_never_built_as_the_plain_kernel() {
    let toy = Toy::new();
    toy.sh("mkdir empty && echo words > notes.txt && git -C linux format-patch -q -o ../out v0 && : > out/0004-lost.patch");
    refusal(&toy, "empty").says("holds no patch");
    refusal(&toy, "notes.txt").says("holds no patch");
    refusal(&toy, "out").says("0004-lost.patch is neither");
    refusal(&toy, "absent.patch").says("absent.patch");
}

#[test]
fn commit_lands_where_git_would_put_it_when_its_context_fits_twice() {
    let toy = Toy::new();
    let block =
        |name: &str, state: &str| format!("const char {name}s[] = \"<{name} \"\n\n\n\n\"{state}>\";\n\n\n\n");
    let both = |write: &str| block("read", "old") + &block("write", write);
    toy.commit("twins", &both("old"));
    toy.commit("second twin", &both("new"));
    toy.commit("shifted", &("/* line */\n".repeat(8) + &both("old")));
    assert_eq!(toy.built("git: linux, patches: [cherry-pick: HEAD~1]"), "read old, write new");
}

#[test]
fn commits_in_a_row_are_picked_from_a_url() {
    let toy = Toy::new();
    let [second, third] = ["series~1", "series"].map(|rev| toy.sh(&format!("git -C linux rev-parse {rev}")));
    let source = format!("git: 'file://{}'", toy.0.path("linux").display());
    assert_eq!(
        toy.built(&format!("{source}, ref: v0, patches: [cherry-pick: {second}, cherry-pick: {third}]")),
        "read old, write new"
    );
    assert_eq!(toy.built(&format!("{source}, ref: HEAD~1")), "read né=w, write half");
}

#[test]
fn no_part_of_a_series_goes_missing_or_is_added_in_silence() {
    let toy = Toy::new();
    toy.sh(
        "git -C linux format-patch -q -o ../out v0 && for p in out/*; do gzip -c $p; done > joined.gz && \
            (echo 'Subject: Re: [PATCH 3/3] x'; echo; git -C linux diff series v0) > out/reply.eml",
    );
    assert_eq!([with(&toy, "joined.gz"), with(&toy, "out")], [PATCHED; 2]);
    toy.sh("rm out/0001*");
    toy.build("git: linux, ref: v0, patches: out").exits(0).says("only 2 of its series' 3 patches");
}

#[test]
fn diff_without_prefixes_makes_its_new_file_in_the_right_folder() {
    let toy = Toy::new();
    toy.0.write("linux/fs/new.h", nfs_c("deep", "deep"));
    toy.0.write("linux/Kconfig", "config FEATURE\n");
    toy.commit("move", "#include \"fs/new.h\"\n");
    toy.sh("git -C linux diff --no-prefix v0 -- fs > new.diff && git -C linux diff v0 -- nfs.c Kconfig > use.diff");
    assert_eq!(with(&toy, "[new.diff, use.diff]"), "read deep, write deep");
    toy.build("git: linux, ref: v0, patches: [new.diff, use.diff]")
        .says("a patch adds CONFIG_FEATURE, which is off");
}
