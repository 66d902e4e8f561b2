//! Downloads from servers that misbehave.

use super::*;
use crate::provision::test_server::{response, serve};
use std::sync::Mutex;
use std::time::Duration;

/// The server gives the `responses` in turn, over and over.
fn download_from(responses: Vec<Vec<u8>>) -> Result<Vec<u8>> {
    let responses = Mutex::new(responses.into_iter().cycle());
    let url = serve(move |_| responses.lock().unwrap().next().unwrap());
    let root = tempfile::tempdir().unwrap();
    let file = file(&Provisioner::for_test(root.path()), &url, &cache::sha256(b"kernel"))?;
    Ok(std::fs::read(file.path).unwrap())
}

#[test]
fn busy_server_and_cut_transfer_are_tried_again() {
    let whole = response(200, b"kernel");
    let cut = whole[..whole.len() - 2].to_vec();
    assert_eq!(download_from(vec![response(503, b""), response(429, b""), cut, whole]).unwrap(), b"kernel");
}

#[test]
fn server_that_says_it_is_busy_gets_more_tries_than_one_that_is_broken() {
    let after_six =
        |status| download_from([vec![response(status, b""); 6], vec![response(200, b"kernel")]].concat());
    assert_eq!([429, 503, 500].map(|status| after_six(status).is_ok()), [true, true, false]);
}

#[test]
fn wrong_content_is_never_accepted() {
    let error = download_from(vec![response(200, b"trojan")]).unwrap_err();
    assert!(matches!(&error, Error::Host(why) if why.contains("SHA-256")), "{error}");
}

#[test]
fn missing_file_is_final() {
    let error = download_from(vec![response(404, b""), response(200, b"kernel")]).unwrap_err();
    assert!(matches!(&error, Error::NotFound(why) if why.ends_with(": 404 Not Found")), "{error}");
}

#[test]
fn file_over_the_limit_is_refused() {
    let url = serve(|_| response(200, b"12345"));
    assert_eq!(small(&Context::silent(), &url, 5).unwrap().unwrap(), b"12345");
    assert!(matches!(small(&Context::silent(), &url, 4), Err(Error::Host(_))));
}

#[test]
fn cancelling_ends_the_wait_for_a_silent_server() {
    let context = Context::silent();
    let canceller = context.clone();
    let url = serve(move |_| {
        canceller.cancel();
        std::thread::sleep(Duration::from_secs(20));
        response(200, b"too late")
    });
    assert!(matches!(small(&context, &url, 100), Err(Error::Interrupted)));
}

#[test]
fn slow_start_is_borne_and_an_endless_trickle_is_not() {
    let cases = [(1, 45), (1 << 20, 200), (600, 600)];
    assert_eq!(
        cases.map(|(bytes, seconds)| http::is_trickle(bytes, Duration::from_secs(seconds))),
        [false, false, true]
    );
}
