//! Names with newlines and escape sequences are taken, and stay text in every output.

use crate::secrets::{FORMATS, Planted};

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
    assert_eq!(Vec::from_iter(headers.iter().map(|header| header.get_key())), ["Subject"]);
}
