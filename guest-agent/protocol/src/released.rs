//! What every later runner and agent must still read of a released appliance image: its greeting and its settings.

use crate::appliance::{Config, Credentials};
use crate::{Endpoint, Reply, encode};

fn body(message: &impl serde::Serialize) -> Vec<u8> {
    encode(message).unwrap().split_off(4)
}

#[test]
fn greeting_keeps_its_bytes() {
    assert_eq!(body(&Reply::Hello { version: 1, release: "6".into() }), [0, 1, 1, b'6']);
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
