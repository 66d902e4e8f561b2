//! From the command to a pair that is booted, mounted, measured and gone, beside bare QEMU and virtme-ng.

use crate::sandbox::{Sandbox, cache, qemu, sh};
use crate::{median, seconds, turns};

const POWER_OFF: &str = "#include <sys/reboot.h>\nint main(void) { return reboot(RB_POWER_OFF); }\n";
/// With no devices, and a command line that is tuned for the boot. A panic would hang it, and so end the benchmark.
const BARE: &str = "-nodefaults -no-user-config -no-reboot -display none -machine q35,sata=off,smbus=off,usb=off,vmport=off -accel tcg -initrd floor.cpio \
                    -append 'quiet i8042.nokbd i8042.noaux nokaslr no_timer_check cryptomgr.notests tsc=reliable rcupdate.rcu_expedited=1'";
const TOOLS: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/virtme-ng");

pub fn run() {
    println!(
        "| Median of {} turns | kmatrix | the floor | ratio | virtme-ng | ratio |\n|---|---|---|---|---|---|",
        turns(7)
    );
    for name in ["debian-6.1", "debian-6.12"] {
        let sandbox = Sandbox::new(&format!(
            "client: {{kernel: {name}}}\nserver: {{kernel: {name}}}\nworkloads: [iozone: {{sizes: 64K, tests: [write]}}]\nclock: real"
        ));
        let (here, kernel) = (sandbox.path(""), sandbox.kernel(name));
        let identity: serde_json::Value =
            serde_json::from_slice(&std::fs::read(kernel.join("kernel.json")).unwrap()).unwrap();
        let (release, hash) = (
            identity["release"].as_str().unwrap(),
            identity["inputs"].as_object().unwrap().values().next().unwrap(),
        );
        sandbox.write("init.c", POWER_OFF);
        sh(
            &here,
            &format!(
                "cc -static -Os -s -o init init.c; echo init | busybox cpio -o -H newc > floor.cpio
                 [ -x '{TOOLS}/bin/vng' ] || {{ python3 -m venv '{TOOLS}'; '{TOOLS}/bin/pip' install -q virtme-ng; }}
                 dpkg-deb -x '{}/downloads/'{hash}/file root; [ -e root/lib ] || ln -s usr/lib root/lib; /sbin/depmod -b root {release}",
                cache().display()
            ),
        );
        let bare = format!("timeout 300 '{}' {BARE} -kernel '{}/vmlinux'", qemu(), kernel.display());
        let scripts = [
            format!("{bare} -m 1G & {bare} -m 2G; wait $!"),
            format!(
                "PATH='{TOOLS}/bin':$PATH timeout 600 script -qec 'vng -r root/boot/vmlinuz-{release} --force-9p --disable-kvm --cpus 1 -- true' /dev/null"
            ),
        ];
        let mut times: [Vec<f64>; 3] = Default::default();
        // The first turn fills each one's caches.
        for _ in 0..=turns(7) {
            times[0].push(seconds(|| drop(sandbox.kmatrix("run m.yaml --accel tcg").exits(0))));
            for (script, times) in scripts.iter().zip(&mut times[1..]) {
                times.push(seconds(|| drop(sh(&here, script))));
            }
        }
        let [ours, floor, virtme] = times.map(|times| median(times[1..].to_vec()));
        println!(
            "| `{name}` | {ours:.2} s | {floor:.2} s | {:.2} | {virtme:.1} s | {:.3} |",
            ours / floor,
            ours / virtme
        );
    }
}
