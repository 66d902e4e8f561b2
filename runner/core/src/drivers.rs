//! Which of the kernel's implementations of a cipher a mount uses. One for the CPU's own instructions is many times faster.

use crate::matrix::{Mount, Sec, Xprtsec};

/// The starts of the names of the algorithms that each asks for.
const OF_KERBEROS: [&str; 3] = ["cts(", "hmac(sha1)", "krb5enc("];
const OF_TLS: [&str; 2] = ["gcm(", "rfc7539("];

/// From `/proc/crypto`, read while the mount is there.
pub fn crypto_in_use(proc_crypto: &str, mount: &Mount) -> Vec<String> {
    let is_of_mount = |name: &str| {
        let is_among = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        (mount.sec != Sec::Sys && is_among(&OF_KERBEROS))
            || (mount.xprtsec != Xprtsec::None && is_among(&OF_TLS))
    };
    let in_use = |entry: &str| {
        let field = |name: &str| {
            entry.lines().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim().to_owned()))
        };
        let (name, references) = (field("name")?, field("refcnt")?.parse::<u32>().ok()?);
        // Being registered is one reference.
        field("driver").filter(|_| references > 1 && is_of_mount(&name))
    };
    proc_crypto.split("\n\n").filter_map(in_use).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_drivers_that_hold_a_key_are_named() {
        let entry = |name, driver, references| {
            format!("name         : {name}\ndriver       : {driver}\nrefcnt       : {references}\n\n")
        };
        let text = entry("gcm(aes)", "generic-gcm-aesni", 3)
            + &entry("gcm(aes)", "gcm_base(ctr(aes-generic),ghash-generic)", 1)
            + &entry("hmac(sha1)", "hmac(sha1-generic)", 2);
        let plan = crate::matrix::tests::plan("mount: {xprtsec: tls}");
        assert_eq!(crypto_in_use(&text, &plan.cells[0].settings.mount), ["generic-gcm-aesni"]);
    }
}
