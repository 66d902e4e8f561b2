//! Sources, configs, failed builds and the cache.

use crate::sandbox::{Toy, assert_all_end, ends_on, nfs_c, signal, wait_until};

#[test]
fn every_kind_of_source_builds_and_the_users_repository_is_untouched() {
    let mut toy = Toy::new();
    toy.sh("git -C linux archive --prefix=linux-0/ v0 | xz > linux.tar.xz");
    toy.0.write("linux/nfs.c", nfs_c("uncommitted", "new"));
    let fingerprint = |toy: &Toy| toy.sh("find linux -type f -printf '%p %s %T@\\n' | sort");
    let before = fingerprint(&toy);
    // As under `git bisect run`, where a careless git command would act on the user's index.
    toy.0.environment.push(("GIT_DIR", toy.0.path("linux/.git").to_string_lossy().into_owned()));

    assert_eq!(toy.built("git: linux"), "read né=w, write new");
    assert_eq!(toy.built("tree: linux"), "read uncommitted, write new");
    assert_eq!(toy.built("tarball: linux.tar.xz"), "read old, write old");
    let url = format!("git: 'file://{}'", toy.0.path("linux").display());
    assert_eq!(toy.built(&format!("{url}, ref: v0")), "read old, write old");
    assert_eq!(toy.built(&format!("{url}, ref: series~1")), "read né=w, write half");
    assert_eq!(fingerprint(&toy), before);

    toy.0.write("linux/nfs.c", nfs_c("edited again", "new"));
    assert_eq!(toy.built("tree: linux"), "read edited again, write new");
    toy.sh("mv linux gone");
    toy.build(&format!("{url}, ref: v0")).exits(0).says("as fetched before");
    // Whoever asks for the newest must not be given an old one.
    toy.0.kmatrix("kernel build k.yaml k --refresh").exits(4).says("cannot fetch v0");
}

#[test]
fn build_folder_gives_its_config_and_its_sources_new_files() {
    let toy = Toy::new();
    toy.sh("mkdir out && ln -s ../linux out/source && echo CONFIG_MINE=y > out/.config && cd linux && mv nfs.c new.h");
    toy.0.write("linux/nfs.c", "#include \"new.h\"\n");
    assert_eq!(toy.built("tree: out"), "read né=w, write new");
    assert!(config_of(&toy, "tree: out").contains("CONFIG_MINE=y"));
}

#[test]
fn tarball_that_reaches_outside_or_is_cut_short_is_refused() {
    let toy = Toy::new();
    toy.sh("tar -cPf evil.tar --transform 's,^,../../,' linux/Kconfig && git -C linux archive v0 | head -c 2100 > short.tar");
    toy.build("tarball: evil.tar").exits(2).says("leads out of it");
    toy.build("tarball: short.tar").exits(2).says("short.tar");
}

fn config_of(toy: &Toy, kernel: &str) -> String {
    std::fs::read_to_string(toy.image(kernel).with_file_name("config")).unwrap()
}

#[test]
fn config_starts_from_base_defconfig_or_a_file_and_takes_options_on_top() {
    let toy = Toy::new();
    toy.0.write("own", "#\n# Automatically generated file; DO NOT EDIT.\nCONFIG_OWN=y\nCONFIG_A=y\n");
    toy.0.write("more.config", "\u{feff}# note\r\nCONFIG_B=\"x y\"\r\n# CONFIG_A is not set\r\n");
    let has = |kernel: &str, lines: &[&str]| {
        let config = config_of(&toy, &format!("git: linux, config: {kernel}"));
        lines.iter().map(|line| config.lines().any(|own| own == *line)).collect::<Vec<_>>()
    };
    assert_eq!(
        has("[debug, CONFIG_HZ_1000=y]", &["CONFIG_XFS_FS=y", "CONFIG_KASAN=y", "CONFIG_HZ_1000=y"]),
        [true; 3]
    );
    assert_eq!(
        has("defconfig", &["CONFIG_DEFAULTS=y", "CONFIG_NFSD=m", "CONFIG_VIRTIO_NET=y", "CONFIG_XFS_FS=y"]),
        [true, true, true, false]
    );
    assert_eq!(
        has("[own, more.config]", &["CONFIG_OWN=y", "CONFIG_B=\"x y\"", "CONFIG_A=y"]),
        [true, true, false]
    );
}

#[test]
fn dropped_option_is_an_error_that_names_it() {
    let toy = Toy::new();
    toy.build("git: linux, config: [CONFIG_UNMET=y]")
        .exits(2)
        .says("CONFIG_UNMET=y (from the matrix) was dropped");
    toy.build("git: linux, config: [CONFIG_UNMET=n]").exits(2).says("had nothing to turn off");
    toy.0.write("linux/Kconfig", "config UNMET\n");
    toy.build("tree: linux, config: [CONFIG_UNMET=n]").exits(0);
}

#[test]
fn compiler_wrapper_gets_a_kernel_of_its_own() {
    let toy = Toy::new();
    toy.sh("printf '#!/bin/sh\\nexec gcc -O3 \"$@\"\\n' > cc && chmod +x cc");
    assert_ne!(toy.image("git: linux"), toy.image("git: linux, compiler: ./cc"));
}

#[test]
fn compile_error_is_shown_and_a_fixup_goes_only_where_it_is_needed() {
    let toy = Toy::new();
    toy.commit("break the build", &(nfs_c("né=w", "new") + "int broken = undeclared;\n"));
    let failed = toy
        .build("git: linux")
        .exits(2)
        .says("nfs.c:12:14: error: 'undeclared' undeclared")
        .says("build.log");
    assert!(!failed.stderr.contains("***"), "{}", failed.stderr);

    // The second would apply to the sound commit too.
    toy.sh("cd linux && git diff HEAD HEAD~1 > ../mend.diff && git diff HEAD~3 v0 > ../mark.diff");
    assert_eq!(toy.built("git: linux, fixups: [mend.diff, mark.diff]"), "read old, write new");
    toy.build("git: linux, fixups: [mend.diff, mark.diff]").says("needed the fixups mend.diff, mark.diff");
    assert_eq!(toy.built("git: linux, ref: HEAD~1, fixups: [mend.diff, mark.diff]"), "read né=w, write new");
}

#[test]
fn only_changed_files_are_compiled_and_the_same_content_not_at_all() {
    let toy = Toy::new();
    toy.image("git: linux, ref: v0");
    let first = toy.image("git: linux");
    assert_eq!(toy.sh("grep ' CC ' cache/builds/*/build.log"), "CC      nfs.c");
    toy.sh("rm -r cache/builds && git -C linux commit -q --allow-empty -m nothing");
    assert_eq!(toy.image("git: linux"), first);
    assert!(!toy.0.path("cache/builds").exists());
}

#[test]
fn build_killed_half_way_leaves_nothing_running_and_the_cache_sound() {
    let toy = Toy::new();
    toy.image("git: linux, ref: v0");
    let build = toy.stalled_build();
    toy.0.kmatrix("cache prune --all").exits(0).says("in use stayed");
    let workers = toy.workers();
    signal(build.id(), nix::sys::signal::Signal::SIGKILL);
    build.finish();
    assert_all_end(&workers);

    toy.sh("rm stall");
    assert_eq!(toy.built("git: linux"), "read né=w, write new");
}

#[test]
fn builds_side_by_side_share_a_cache_and_each_gets_its_own_kernel() {
    let toy = Toy::new();
    toy.define("git: linux");
    let start = |rev: &str| {
        let mut command = toy.0.command(&format!("kernel build k.yaml k --set kernels.k.ref={rev}"));
        command.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null()).spawn().unwrap()
    };
    for mut build in ["v0", "series", "v0", "series~1"].map(start) {
        assert!(wait_until("a build ends", || build.try_wait().unwrap()).success());
    }
    toy.sh("rm -r cache/builds");
    let built = ["v0", "series~1", "series"].map(|rev| toy.built(&format!("git: linux, ref: {rev}")));
    assert_eq!(built, ["read old, write old", "read né=w, write half", "read né=w, write new"]);
    assert!(!toy.0.path("cache/builds").exists());

    toy.0.kmatrix("kernel list k.yaml").exits(0).says("0.1, from");
    toy.0.kmatrix("cache prune").exits(0).says("Removed 0 items");
    toy.0.kmatrix("cache prune --max-size 1K").exits(0).says("Removed 3 items");
}

/// The toy calls itself this version of Linux from now on.
fn age(toy: &Toy, version: &str) {
    let (major, minor) = version.split_once('.').unwrap();
    toy.sh(&format!("printf 'VERSION = {major}\\nPATCHLEVEL = {minor}\\n' >> linux/Makefile"));
}

#[test]
fn old_source_gets_the_flags_of_its_era_unasked_and_the_result_says_so() {
    let toy = Toy::new();
    let defines_twice = "echo 'int shared;' | tee -a linux/nfs.c >> linux/head.c";
    toy.sh(defines_twice);
    toy.build("tree: linux").exits(2).says("multiple definition");
    age(&toy, "5.4");
    toy.build("tree: linux").exits(0).says("was built with CC += ").says("-fcommon");
}

#[test]
fn source_that_needs_an_older_gcc_gets_one_that_is_installed_or_says_how_to_get_it() {
    let mut toy = Toy::new();
    age(&toy, "4.19");
    toy.sh("printf '#ifndef OLD\\n#error too new\\n#endif\\n' >> linux/nfs.c; mkdir bin");
    toy.build("tree: linux").exits(2).says("too new").says("it needs gcc 8: install the package gcc-8");

    toy.0.write_program("cc", "#!/bin/sh\nexec gcc \"$@\"\n");
    toy.build("tree: linux, compiler: ./cc").exits(2).says("gcc-8 and set `compiler: gcc-8`");

    toy.0.write_program("bin/gcc-8", "#!/bin/sh\nexec gcc -DOLD \"$@\"\n");
    let path = format!("{}:{}", toy.0.path("bin").display(), std::env::var("PATH").unwrap());
    toy.0.environment.push(("PATH", path));
    toy.build("tree: linux").exits(0).says("was built with gcc-8");
    assert!(!toy.build("tree: linux").exits(0).stderr.contains("trying"), "the next command builds nothing");

    // A source that today's gcc builds gets that, though the cache has a build of it by the older one.
    toy.sh("sed -i /error/d linux/nfs.c");
    let by_the_older = toy.image("tree: linux, compiler: gcc-8");
    assert_ne!(toy.image("tree: linux"), by_the_older);
}

#[test]
fn distro_is_base_with_more_and_a_renamed_option_is_set_under_each_name() {
    let toy = Toy::new();
    let lines =
        ["CONFIG_XFS_FS=y", "CONFIG_MEMCG=y", "CONFIG_CPU_MITIGATIONS=y", "CONFIG_SPECULATION_MITIGATIONS=y"];
    let has = |start: &str| {
        let config = config_of(&toy, &format!("git: linux, config: {start}"));
        lines.map(|line| config.lines().any(|own| own == line))
    };
    assert_eq!((has("base"), has("distro")), ([true, false, false, false], [true; 4]));
}

#[test]
fn signal_in_a_stalled_fetch_ends_gits_helpers_too() {
    for which in [nix::sys::signal::Signal::SIGTERM, nix::sys::signal::Signal::SIGKILL] {
        let (toy, server) = (Toy::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        toy.define(&format!("git: 'http://{}/linux'", server.local_addr().unwrap()));
        let build = toy.0.start("kernel build k.yaml k");
        server.set_nonblocking(true).unwrap();
        let _silent = wait_until("git connects", || server.accept().ok());
        let git_and_its_helpers = toy.workers();
        assert!(git_and_its_helpers.len() > 1);
        ends_on(build, which);
        assert_all_end(&git_and_its_helpers);
    }
}
