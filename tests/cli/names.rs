//! Names with newlines and escape sequences are taken, and stay text in every output.

use crate::sandbox::Finished;
use crate::secrets::{FORMATS, Planted};
use kmatrix_core::record::check::{Check, Evidence};

/// As YAML writes it between double quotes, and as printf does.
const NAME: &str = r"=a\e[2J\r\nBcc: x";

#[track_caller]
fn assert_is_text(text: &str, place: &str) {
    for line in text.split('\n') {
        let is_text = !line.contains(|c: char| c.is_control() && c != '\t' || c == '\u{fffd}');
        assert!(is_text && !line.starts_with("Bcc:"), "{place} has the line {line:?}");
    }
}

#[test]
fn name_of_a_matrix_a_workload_a_value_a_kernel_a_file_or_a_commit_stays_on_its_line() {
    let toy = Planted::new(0).toy;
    let file = "=a\x1b[2J\r\nBcc: x";
    toy.0.write(&format!("{file}.mbox"), toy.0.read("www/series.mbox"));
    toy.0.write(&format!("{file}.kernel"), std::fs::read(toy.0.path("www/kernel")).unwrap());
    toy.0.write(
        "n.yaml",
        format!(
            "name: \"{NAME}\"\nserver.kernel: \"{NAME}\"\nkernels: {{\"{NAME}\": {{image: \"{NAME}.kernel\"}}}}\n\
             workloads: [metadata: {{name: \"{NAME}\", tests: stat}}, command: {{run: a}}]\njudge: [\"{NAME}\"]\n\
             matrix: {{workloads.command.run: [\"{NAME}\"]}}\nrounds: 1"
        ),
    );
    toy.commit("a\x1b[2J\rb", "int a;");
    let shown = |arguments: &str| {
        let finished = toy.0.kmatrix(arguments);
        assert_is_text(&format!("{}{}", finished.stdout, finished.stderr), arguments);
        finished
    };
    shown(&format!("check v0 '{file}.mbox' --repo linux --side client --matrix n.yaml --out run"))
        .says("mail.txt");
    for format in FORMATS {
        shown(&format!("report run --format {format}")).exits(0);
    }
    shown("export run").exits(0).says(r"'=a\u{1b}[2J\r\nBcc: x");
    shown("kernel list n.yaml --set client.kernel=debian-6.1").exits(0);
    shown("watch n.yaml --repo linux --ref series --side client --history history").says(r"a\u{1b}[2J\rb");
    let mail = toy.0.read("run/mail.txt");
    assert_is_text(&mail, "the mail");
    let headers = mailparse::parse_headers(mail.as_bytes()).unwrap().0;
    let names = Vec::from_iter(headers.iter().map(|header| header.get_key()));
    assert_eq!(names, ["Subject", "MIME-Version", "Content-Type", "Content-Transfer-Encoding"]);
}

#[test]
fn printed_bisect_command_plans_the_same_kernels_whatever_their_files_are_called() {
    let toy = Planted::new(0).toy;
    toy.sh("mkdir boot && cp www/kernel boot/vmlinuz-0.1 && echo CONFIG_NFS_FS=y > boot/config-0.1");
    toy.sh("tar -cf data.tar boot && ar rc toy.deb data.tar");
    toy.0.write("m.yaml", "extends: base.yaml\nserver.kernel: {image: www/kernel}");
    let pairs = [
        ["a,b", "=c"],
        ["-d", "e f"],
        [" g.config", "h.1.ref "],
        ["i'\"j: #$(k)", "l\nBcc: m"],
        ["null", "[n]"],
    ];
    for (names, number) in pairs.into_iter().zip(1..) {
        for name in names {
            std::fs::copy(toy.0.path("toy.deb"), toy.0.path(&format!("{name}.deb"))).unwrap();
        }
        let [old, new] = names.map(|name| shlex::try_quote(&format!("./{name}.deb")).unwrap().into_owned());
        toy.0
            .kmatrix(&format!("check {old} {new} --side client --matrix m.yaml --out run{number}"))
            .says("mail.txt");
        let header = toy.0.read_json(&format!("run{number}/run.json"));
        let (check, hang): (Check, _) = (serde_json::from_value(header["check"].clone()).unwrap(), hang());
        let command = check.bisect_command(&hang, &Default::default());

        // The shell reads the command, as it would for a user.
        let shell =
            format!("kmatrix() {{ \"$program\" \"$@\"; }}; program=$0; {command} --out bisect{number}");
        let (kmatrix, mut bash) = (toy.0.command(""), std::process::Command::new("bash"));
        bash.args(["-c", &shell]).arg(kmatrix.get_program());
        bash.current_dir(toy.0.path("")).envs(toy.0.environment.iter().cloned());
        Finished::of(bash).says("bisecting into");
        let searched =
            &toy.0.read_json(&format!("bisect{number}/bisect.json"))["question"]["between"]["kernels"];
        for (end, name) in names.iter().enumerate() {
            assert_eq!(searched[end], header["plan"]["cells"][end]["settings"]["client"]["guest"]["kernel"]);
            assert_eq!(searched[end]["name"], name.replace('\n', r"\n"));
            let file = searched[end]["source"]["package"][0]["path"]["path"].as_str().unwrap();
            assert!(file.ends_with(&format!("/{name}.deb")), "{file}");
        }
    }
}

fn hang() -> Evidence {
    let place = serde_json::json!({"side": "client", "pins": []});
    let hang =
        serde_json::json!({"failure": "hang", "standing": "worse", "d": 1.0, "unit": "", "place": place});
    serde_json::from_value(hang).unwrap()
}
