//! The bytes that released appliance images speak, which every later runner and agent must speak too.

use crate::appliance::{Config, Credentials, Inventory, Part};
use crate::{Endpoint, Reply, Request, VERSION, encode};

fn body(message: &impl serde::Serialize) -> Vec<u8> {
    encode(message).unwrap().split_off(4)
}

#[test]
fn requests_to_a_released_image_keep_their_bytes() {
    assert_eq!(body(&Request::Inventory), [16]);
    assert_eq!(body(&Request::Upload(Part::Kernel, vec![7])), [17, 0, 1, 7]);
    assert_eq!(body(&Request::Upload(Part::Initramfs, vec![7])), [17, 1, 1, 7]);
    assert_eq!(body(&Request::Kexec { cmdline: "x".into() }), [18, 1, b'x']);
    assert_eq!(body(&Request::Reboot), [19]);
}

#[test]
fn replies_from_a_released_image_keep_their_bytes() {
    assert_eq!(body(&Reply::Hello { version: VERSION, release: "6".into() }), [0, 1, 1, b'6']);
    assert_eq!(body(&Reply::Done), [2]);
    assert_eq!(body(&Reply::Failed("x".into())), [3, 1, b'x']);
    let inventory = Inventory { token: Some("t".into()), drivers: vec!["d".into()] };
    assert_eq!(body(&Reply::Inventory(inventory)), [12, 1, 1, b't', 1, 1, b'd']);
}

/// The image's agent hands its config on to the agent of each trial.
#[test]
fn config_of_a_released_image_keeps_its_bytes() {
    let config = Config {
        port: 9,
        address: Some(Endpoint {
            address: [192, 0, 2, 7].into(),
            prefix: 24,
            gateway: None,
            namespace: None,
        }),
        card: Some([1, 2, 3, 4, 5, 6]),
        cmdline: "c".into(),
        credentials: Credentials { authority: vec![7], certificate: vec![8], key: vec![9] },
    };
    let address: &[u8] = &[1, 0, 192, 0, 2, 7, 24, 0, 0];
    assert_eq!(
        body(&config),
        [&[9], address, &[1, 1, 2, 3, 4, 5, 6], &[1, b'c'], &[1, 7, 1, 8, 1, 9]].concat()
    );
}
