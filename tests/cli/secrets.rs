//! A secret is planted in every place that can hold one, and is then looked for in all that kmatrix prints and writes.
//! The kernels are toys and no guest boots, so every trial fails, and the failures are reported.

use crate::sandbox::{Finished, Sandbox, Toy};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

pub const FORMATS: [&str; 7] = ["html", "markdown", "text", "junit", "iozone", "tables", "brief"];

/// Fills `www` with a kernel, its source, a patch, and a signed Debian mirror whose packages are all one toy.
const PUBLISH: &str = r#"
mkdir -p www/debian/dists/trixie/main/binary-amd64 keys root/bin
git -C linux archive --prefix=linux/ v0 > www/linux.tar
git -C linux format-patch --stdout v0..series > www/series.mbox
echo toy > root/bin/busybox && tar -cf data.tar -C root bin/busybox && ar rc www/debian/toy.deb data.tar
hash() { sha256sum < "$1" | cut -c-64; }
cd www/debian/dists/trixie
for name in busybox-static dash bash coreutils diffutils findutils grep gzip mawk sed tar e2fsprogs; do
    printf 'Package: %s\nVersion: 1\nFilename: toy.deb\nSHA256: %s\n\n' $name "$(hash ../../toy.deb)"
done | xz > main/binary-amd64/Packages.xz
export GNUPGHOME="$OLDPWD/keys"
trap 'gpgconf --kill gpg-agent' EXIT
gpg --batch --passphrase '' --quick-gen-key mirror ed25519 sign
gpg --export > "$GNUPGHOME/keys.gpg"
printf 'Codename: trixie\nSHA256:\n %s 1 main/binary-amd64/Packages.xz\n' "$(hash main/*/Packages.xz)" |
    gpg --batch --clearsign > InRelease
"#;

pub struct Planted {
    pub toy: Toy,
    random: fastrand::Rng,
    /// Decides which form of URL comes next.
    turn: u64,
    server: String,
    /// The head of each request that the server got.
    requests: Arc<Mutex<String>>,
    /// The letters and digits of each secret, which no escaping changes.
    secrets: Vec<String>,
}

impl Planted {
    pub fn new(seed: u64) -> Self {
        let toy = Toy::new();
        toy.sh(PUBLISH);
        std::fs::copy(toy.image("git: linux"), toy.0.path("www/kernel")).unwrap();
        toy.sh("rm -r cache");
        let (listener, requests) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), Arc::default());
        let server = listener.local_addr().unwrap().to_string();
        let (www, log) = (toy.0.path("www"), Arc::<Mutex<String>>::clone(&requests));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
                let file = std::fs::read(www.join(&head.split([' ', '?']).nth(1).unwrap()[1..]));
                let (status, body) = match file {
                    _ if !head.contains("sig=") && !head.to_lowercase().contains("authorization") => {
                        (403, vec![])
                    }
                    Ok(body) => (200, body),
                    Err(_) => (404, vec![]),
                };
                *log.lock().unwrap() += &head;
                let head = format!(
                    "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
                    body.len()
                );
                let _ = stream.write_all(&[head.into_bytes(), body].concat());
            }
        });
        let random = fastrand::Rng::with_seed(seed);
        let mut planted = Self { toy, random, turn: seed, server, requests, secrets: Vec::new() };
        for variable in
            ["KMATRIX_MIRROR", "KMATRIX_SNAPSHOT", "KMATRIX_ARCHIVE", "KMATRIX_MAINLINE", "http_proxy"]
        {
            let url = format!("http://{}@{}/debian", planted.login(), planted.server);
            planted.toy.0.environment.push((variable, url));
        }
        let keyring = planted.toy.0.path("keys/keys.gpg");
        planted.toy.0.set_path("KMATRIX_KEYRING", &keyring);
        planted
    }

    /// Two words with a character between them that needs care somewhere.
    fn secret(&mut self, between: &[&str]) -> String {
        let words = [(); 2].map(|()| String::from_iter((0..10).map(|_| self.random.alphanumeric())));
        self.secrets.extend(words.clone());
        words.join(self.random.choice(between).unwrap())
    }

    fn login(&mut self) -> String {
        let secret = self.secret(&["-", "%40", "+", "=", "!", ",", "$"]);
        self.turn += 1;
        if self.turn.is_multiple_of(2) { format!("me:{secret}") } else { secret }
    }

    fn url(&mut self, file: &str) -> String {
        if self.turn.is_multiple_of(3) {
            self.turn += 1;
            return format!(
                "http://{}/{file}?expires=60&sig={}",
                self.server.clone(),
                self.secret(&["%2F", "/", "=", "+"])
            );
        }
        format!("http://{}@{}/{file}", self.login(), self.server)
    }

    /// Such as `image: URL, sha256: HASH`.
    fn file(&mut self, key: &str, file: &str) -> String {
        format!(
            "{key}: '{}', sha256: '{:.64}'",
            self.url(file),
            self.toy.sh(&format!("sha256sum < www/{file}"))
        )
    }

    /// The user's settings lead git from this URL to the toy repository.
    fn repository(&mut self) -> String {
        let url = self.url("linux.git");
        let earlier = self.toy.0.read(".gitconfig");
        let folder = self.toy.0.path("linux");
        self.toy
            .0
            .write(".gitconfig", format!("{earlier}[url \"{}\"]\ninsteadOf = \"{url}\"\n", folder.display()));
        url
    }

    fn variable(&mut self) -> String {
        self.secret(&[" ", "\\n", ": ", "#", "/", "&"])
    }

    /// Gives what it printed, which must have no secret.
    #[track_caller]
    fn kmatrix(&self, arguments: &str) -> Finished {
        let finished = self.toy.0.kmatrix(&format!("-vvv {arguments}"));
        assert_none(&self.secrets, &format!("{}{}", finished.stdout, finished.stderr), arguments);
        finished
    }

    #[track_caller]
    fn report(&self, folder: &str) {
        for format in FORMATS {
            self.kmatrix(&format!("report {folder} --format {format}")).exits(0);
        }
        self.kmatrix(&format!("export {folder}")).exits(0);
        for command in ["compare", "compare --json", "why", "trend", "trend --format json"] {
            self.kmatrix(&format!("{command} {folder}"));
        }
    }

    /// In the name of any file in these folders, or in one that others can read.
    #[track_caller]
    fn assert_none_in(&self, folders: &[&str]) {
        for entry in folders.iter().flat_map(|folder| walkdir::WalkDir::new(self.toy.0.path(folder))) {
            let entry = entry.unwrap();
            let name = entry.path().to_str().unwrap();
            assert_none(&self.secrets, name, "a file's name");
            if entry.file_type().is_file()
                && std::fs::metadata(name).unwrap().permissions().mode() & 0o77 != 0
            {
                assert_none(&self.secrets, &String::from_utf8_lossy(&std::fs::read(name).unwrap()), name);
            }
        }
    }

    /// Writes `s.yaml`, and gives the flags that go with it.
    fn matrix(&mut self) -> String {
        let (axis, tarball, patch) = (
            self.file("image", "kernel"),
            self.file("tarball", "linux.tar"),
            self.file("url", "series.mbox"),
        );
        let (git, key, password, fetch) =
            (self.repository(), self.variable(), self.secret(&["-"]), self.url("data"));
        let matrix = format!(
            "extends: base.yaml\nserver.kernel: remote\nmount.options: password={password}\nkernels:\n  \
             remote: {{git: '{git}', ref: v0}}\n  patched: {{{tarball}, patches: [{{{patch}}}]}}\n\
             workloads: [command: {{run: 'wget {fetch}', env: {{KEY: \"{key}\"}}}}]\n\
             matrix:\n  client.kernel: [patched, {{{axis}}}]\n  workloads.command.env.MODE: [readable]\n"
        );
        self.toy.0.write("s.yaml", matrix);
        let (image, one, other) = (self.file("image", "kernel"), self.variable(), self.variable());
        format!(
            "--set \"kernels.served={{{image}}}\" --set 'workloads.command.env.A=\"{one}\"' \
             '--set=workloads.command={{env: {{B: \"{other}\"}}}}'"
        )
    }
}

#[track_caller]
fn assert_none(secrets: &[String], text: &str, place: &str) {
    for line in text.lines() {
        assert!(!secrets.iter().any(|secret| line.contains(secret)), "a secret is in {place}:\n{line}");
    }
}

#[test]
fn no_secret_is_in_the_outputs_or_the_open_files_of_a_run_and_it_still_resumes() {
    for seed in 0..3 {
        let mut planted = Planted::new(seed);
        let sets = planted.matrix();
        for command in ["plan", "plan --json", "kernel list", "kernel fetch"] {
            planted.kmatrix(&format!("{command} s.yaml {sets}")).exits(0);
        }
        planted.kmatrix(&format!("doctor s.yaml {sets}"));
        planted.kmatrix(&format!("run s.yaml {sets} --out run")).says("round 1");
        planted.report("run");
        planted.kmatrix("export run").says("readable").says("/kernel");
        planted.kmatrix("report run --format text").says("KEY: \"<secret>\"").says("MODE: [readable]");
        for command in ["cache list", "kernel list"] {
            planted.kmatrix(command).exits(0);
        }
        planted.assert_none_in(&["run", "cache"]);

        // The pins stay, and all else is downloaded again. The server refuses a request with no credentials.
        planted.toy.sh("cd cache && rm -r downloads images kernels sources builds");
        let first = std::mem::take(&mut *planted.requests.lock().unwrap());
        planted.kmatrix("run --resume run").says("round 2");
        let again = planted.requests.lock().unwrap().clone();
        assert!(
            ["/kernel", "/linux.tar", "/series.mbox", "/toy.deb"].iter().all(|file| again.contains(file))
        );
        let credentials = again.split([' ', '\n']).filter(|word| word.len() > 24);
        assert!(credentials.clone().count() >= 4 && credentials.into_iter().all(|word| first.contains(word)));
        planted.assert_none_in(&["run", "cache"]);

        planted.toy.sh("rm run/.secrets.json");
        planted.report("run");
        planted.kmatrix("run --resume run").exits(2).says("left out");
    }
}

#[test]
fn no_secret_is_in_what_check_bisect_watch_and_slurm_print_or_store() {
    let mut planted = Planted::new(3);
    let sets = planted.matrix();
    planted.kmatrix(&format!("check patched served --matrix s.yaml {sets} --out check")).says("mail.txt");
    planted.report("check");
    planted.kmatrix(&format!("bisect s.yaml --kernels patched,served --side client {sets} --out bisect"));
    planted.kmatrix("bisect --resume bisect").says("bisecting into");
    planted.kmatrix("report bisect --format text");
    for kernel in ["served", "remote"] {
        planted.kmatrix(&format!(
            "watch s.yaml --kernel {kernel} --side client {sets} --history history --json"
        ));
    }
    for format in ["text", "html", "json"] {
        planted.kmatrix(&format!("trend history --format {format}")).exits(0);
    }

    for (name, script) in
        [("squeue", ""), ("scancel", ""), ("sbatch", "{ echo \"$*\"; cat; } > slurm/job; exit 1")]
    {
        planted.toy.0.write_program(&format!("bin/{name}"), &format!("#!/bin/sh\n{script}\n"));
    }
    let path = format!("{}:{}", planted.toy.0.path("bin").display(), std::env::var("PATH").unwrap());
    planted.toy.0.environment.push(("PATH", path));
    planted.kmatrix(&format!("run s.yaml {sets} --executor slurm --out slurm/run")).says("sbatch failed");
    planted.assert_none_in(&["check", "bisect", "history", "slurm", "cache"]);
}

#[test]
fn no_secret_is_in_a_complaint() {
    for seed in 4..7 {
        let mut planted = Planted::new(seed);
        let (url, key, hash) = (planted.url("absent"), planted.variable(), "ab".repeat(32));
        let (package, server) = (planted.file("package", "debian/toy.deb"), planted.server.clone());
        let slashed = planted.secret(&["/", " ", "#"]);
        for keys in [
            format!("client.kernel: {{package: '{url}'}}"),
            format!("client.kernel: {{package: '{url}', sha256: {hash}}}"),
            format!("client.kernel: {{image: 'http://me:{slashed}@{server}/kernel', sha256: {hash}}}"),
            format!("client.kernel: {{{package}}}"),
            format!("client.kernel: {{git: '{url}'}}"),
            format!("client.kernel: {{gti: '{url}'}}"),
            format!("client.kernel: '{url}'"),
            "client.kernel: {mainline: v6.8}".into(),
            "client.kernel: {debian: 6.1, suite: sid}".into(),
            format!("matrix: {{client.kernel: [{{git: '{url}'}}, {{git: '{url}'}}]}}"),
            format!("workloads: [command: {{rnu: x, env: {{KEY: \"{key}\"}}}}]"),
            format!("workloads: [command: {{run: x, env: {{KEY: [\"{key}\"]}}}}]"),
            format!("workloads: [command: {{run: {{env: {{KEY: \"{key}\"}}}}}}]"),
            format!("workloads:\n- command:\n    run: x\n    env:\n      A: a\n      KEY: \"{key}"),
        ] {
            planted
                .toy
                .0
                .write("bad.yaml", format!("extends: base.yaml\nserver.kernel: {{git: linux}}\n{keys}"));
            planted.kmatrix("run bad.yaml --out run").says("error: ");
        }
        for arguments in [
            format!("check '{url}' v0 --repo linux"),
            format!("check v0 '{url}' --repo linux"),
            format!("check v0 series --repo '{url}'"),
            format!("bisect m.yaml --repo '{url}' --good v0 --bad series"),
            format!("watch m.yaml --history history --repo '{url}' --ref main"),
            format!("watch m.yaml --history history --kernel '{url}'"),
            format!("plan '{url}'"),
            format!("plan m.yaml '{url}'"),
            format!("plan m.yaml 'workloads.iozone.env.KEY={key}'"),
            format!("plan m.yaml --set 'workloads.iozone.env.KEY=\"{key}'"),
        ] {
            planted.kmatrix(&arguments).exits(2);
        }
        planted.assert_none_in(&["cache"]);
    }
}

#[test]
fn run_that_a_release_wrote_with_its_secrets_shows_none_and_resumes() {
    let mut planted = Planted::new(7);
    let sets = planted.matrix();
    planted.kmatrix(&format!("run s.yaml {sets} --out run"));
    // The release kept them in each of these files, and in the names of the logs.
    let (login, key) = (planted.login(), planted.secret(&["-"]));
    let mut header = planted.toy.0.header();
    for (pointer, secret) in planted.toy.0.read_json("run/.secrets.json").as_object().unwrap() {
        *header.pointer_mut(pointer).unwrap() = secret.clone();
    }
    planted.toy.0.write("run/run.json", header.to_string());
    let logs = format!("2--image--http---me-{key}-127.0.0.1");
    planted.toy.sh(&format!(
        "cd run; rm .secrets.json; new=$(basename logs/*/2-*); mv logs/*/2-* $(echo logs/*)/{logs}\n\
         sed -i \"s/$new/{logs}/\" trials.jsonl\n\
         sed -i 's/<credentials>/{login}/g; s/<secret>/{key}/g' run.json commands.jsonl trials.jsonl matrix.yaml"
    ));
    planted.report("run");
    planted.kmatrix("report run --format text").says("KEY: \"<secret>\"");
    planted.toy.sh("rm -r cache");
    planted.kmatrix("run --resume run").says("round 2");
    planted.assert_none_in(&["run/report.html", "run/debug.log", "cache"]);
}

#[test]
fn printed_matrix_is_refused_until_its_secrets_are_put_back() {
    let hash = "ab".repeat(32);
    for keys in [
        "workloads: [command: {run: x, env: {KEY: <secret>}}]".to_owned(),
        format!("kernels: {{debian-6.1: {{image: 'http://<credentials>@127.0.0.1/k', sha256: {hash}}}}}"),
        "kernels: {debian-6.1: {git: 'http://<credentials>@127.0.0.1/linux'}}".to_owned(),
    ] {
        Sandbox::without_guests(&keys).run().exits(2).says("left out").says("put it back");
    }
}

#[test]
fn examples_for_ci_publish_no_mail_and_no_private_file() {
    for (name, exclusions) in [
        ("github", "!${{ runner.temp }}/run/mail.txt !${{ runner.temp }}/run/.secrets.json"),
        ("gitlab", "exclude: [run/mail.txt, run/.secrets.json]"),
    ] {
        let text =
            std::fs::read_to_string(crate::sandbox::repository().join(format!("ci/{name}.yml"))).unwrap();
        let words = Vec::from_iter(text.split_whitespace()).join(" ");
        assert!(words.contains(exclusions) && !words.contains("history/mail"), "{name}");
    }
}
