//! A toy kernel source in a generated git repository. It has a kernel's make targets and builds in
//! milliseconds, and its "vmlinux" holds the text of `nfs.c`, so a test can see what went in.

use super::{Background, Finished, Sandbox, sh, wait_until};

const MAKEFILE: &str = r#"
allnoconfig:
	cp $(KCONFIG_ALLCONFIG) $(O)/.config
defconfig:
	printf 'CONFIG_DEFAULTS=y\nCONFIG_NFSD=m\n' > $(O)/.config
olddefconfig:
	sed -i /CONFIG_UNMET/d $(O)/.config
bzImage: $(O)/vmlinux
	mkdir -p $(O)/arch/x86/boot && cp $< $(O)/arch/x86/boot/bzImage
vmlinux: $(O)/vmlinux
$(O)/vmlinux: $(O)/nfs.o $(O)/head.o
	ld -e 0 -o $@ $^
$(O)/%.o: %.c
	@echo "  CC      $<"
	@if [ -e $(HOME)/stall ]; then echo half > $@; sleep 600; fi
	@$(CC) -c -o $@ $<
"#;

const HEAD: &str = r#"const char banner[] = "Linux version 0.1 (toy)";
__asm__(".section .note.Xen,\"a\",@note\n.balign 4\n.long 4, 4, 18\n.asciz \"Xen\"\n.long 0\n.previous");
"#;

/// Far enough apart that each is a hunk of its own.
pub fn nfs_c(read: &str, write: &str) -> String {
    let gap: String = (1..=9).map(|line| format!("/* line {line} */\n")).collect();
    format!("const char reads[] = \"<read {read}>\";\n{gap}const char writes[] = \"<write {write}>\";\n")
}

pub struct Toy(pub Sandbox);

impl Toy {
    /// `linux` has the tag `v0`, and on the branch `series` a commit that changes the read and two that change the write.
    pub fn new() -> Self {
        let mut sandbox = Sandbox::without_guests("");
        sandbox.set_path("HOME", &sandbox.path(""));
        // A test may serve a file itself.
        sandbox.environment.extend([("no_proxy", "127.0.0.1".into()), ("CCACHE_DISABLE", "1".into())]);
        let toy = Self(sandbox);
        for (name, text) in
            [("Makefile", MAKEFILE), ("head.c", HEAD), ("Kconfig", ""), (".gitignore", "*.o\n.config\n")]
        {
            toy.0.write(&format!("linux/{name}"), text);
        }
        toy.sh("cd linux && git init -q -b main");
        toy.commit("start", &nfs_c("old", "old"));
        toy.sh("cd linux && git tag v0 && git checkout -q -b series");
        toy.commit("change the read", &nfs_c("né=w", "old"));
        toy.commit("change the write", &nfs_c("né=w", "half"));
        toy.commit("change the write again", &nfs_c("né=w", "new"));
        toy
    }

    pub fn commit(&self, subject: &str, nfs_c: &str) {
        self.0.write("linux/nfs.c", nfs_c);
        self.sh(&format!("cd linux && git add -A && git commit -q -m '{subject}'"));
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        sh(&self.0.path(""), script)
    }

    pub fn define(&self, kernel: &str) {
        self.0.write("k.yaml", format!("extends: base.yaml\nkernels:\n  k: {{{kernel}}}"));
    }

    pub fn build(&self, kernel: &str) -> Finished {
        self.define(kernel);
        self.0.kmatrix("kernel build k.yaml k")
    }

    /// A build that goes on for as long as there is a file `stall`.
    pub fn stalled_build(&self) -> Background<'_> {
        self.sh(": > stall; rm -f cache/builds/*/source/.build/nfs.o");
        self.define("git: linux");
        let build = self.0.start("kernel build k.yaml k");
        wait_until("a file is half written", || {
            (self.sh("cat cache/builds/*/source/.build/nfs.o || true") == "half").then_some(())
        });
        build
    }

    /// The processes that are at work in the cache.
    pub fn workers(&self) -> Vec<u32> {
        let list = "for p in /proc/[0-9]*; do case $(readlink $p/cwd) in \"$PWD\"/cache/*) echo ${p#/proc/};; esac; done";
        self.sh(list).lines().map(|pid| pid.parse().unwrap()).collect()
    }

    /// The built kernel's file.
    #[track_caller]
    pub fn image(&self, kernel: &str) -> std::path::PathBuf {
        self.build(kernel).exits(0).stdout.lines().last().unwrap().trim().into()
    }

    /// Such as `read old, write new`.
    #[track_caller]
    pub fn built(&self, kernel: &str) -> String {
        let image = String::from_utf8_lossy(&std::fs::read(self.image(kernel)).unwrap()).into_owned();
        let text =
            |start: &str| image[image.find(start).unwrap() + 1..].split('>').next().unwrap().to_owned();
        format!("{}, {}", text("<read "), text("<write "))
    }
}
