//! A kernel from a server that misbehaves.

use crate::host_faults::{SIGNALS, ends_on};
use crate::sandbox::{Sandbox, sh, wait_until};
use crate::toy::Toy;
use std::io::{BufRead, BufReader, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Serves the toy kernel on loopback, and returns its URL and the count of requests. A request's path
/// lists what is to go wrong in the first tries, as in `/503,cut/kernel`; the last word holds from then on.
fn serve(kernel: Vec<u8>) -> (String, Arc<AtomicUsize>) {
    let (listener, count) =
        (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<AtomicUsize>::default());
    let (url, counter) = (format!("http://{}", listener.local_addr().unwrap()), count.clone());
    std::thread::spawn(move || {
        let mut stalled = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let script: Vec<&str> = head[0].split('/').nth(1).unwrap().split(',').collect();
            let step = script[counter.fetch_add(1, Ordering::Relaxed).min(script.len() - 1)];
            let body = match step {
                "cut" | "stall" => kernel[..99].to_vec(),
                "corrupt" => kernel.iter().map(|byte| !byte).collect(),
                _ => kernel.clone(),
            };
            let (status, length) = (step.parse().unwrap_or(200), kernel.len());
            let head =
                format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n");
            let _ = stream.write_all(&[head.into_bytes(), body].concat());
            stalled.extend((step == "stall").then_some(stream));
        }
    });
    (url, count)
}

/// `k.yaml` then names the kernel by its URL.
fn set_up(script: &str) -> (Sandbox, Arc<AtomicUsize>) {
    let mut toy = Toy::new();
    let image = toy.image("git: linux");
    let (url, requests) = serve(std::fs::read(&image).unwrap());
    toy.define(&format!(
        "image: '{url}/{script}/kernel', sha256: {:.64}",
        toy.sh(&format!("sha256sum < '{}'", image.display()))
    ));
    toy.sh("rm -r cache");
    toy.0.environment.push(("no_proxy", "127.0.0.1".into()));
    (toy.0, requests)
}

const FETCH: &str = "kernel build k.yaml k";

#[test]
#[ignore = "slow: the fault suite"]
fn fault_of_a_mirror_is_tried_again_and_then_named_and_leaves_nothing_in_the_cache() {
    for (script, tries, words) in [
        ("404", 1, "404 Not Found"),
        ("429", 4, "429 Too Many Requests"),
        ("503", 4, "503 Service Unavailable"),
        ("cut", 4, "end of file"),
        ("corrupt", 4, "SHA-256"),
        ("stall,cut,503,stall", 4, "timed out"),
    ] {
        let (sandbox, requests) = set_up(script);
        sandbox.kmatrix(FETCH).exits(4).says(words);
        assert_eq!(
            (requests.load(Ordering::Relaxed), sh(&sandbox.path("cache"), "find . -type f -size +0")),
            (tries, String::new())
        );
    }
    set_up("429,cut,corrupt,200").0.kmatrix(FETCH).exits(0);
}

#[test]
fn signal_ends_a_download_that_has_stalled_and_the_next_try_succeeds() {
    let (sandbox, requests) = set_up("stall,stall,stall,200");
    for (earlier, signal) in SIGNALS.into_iter().enumerate() {
        let fetch = sandbox.start(FETCH);
        wait_until("the request comes", || (requests.load(Ordering::Relaxed) > earlier).then_some(()));
        assert!(!ends_on(fetch, signal).stderr.contains("trying again"));
    }
    sandbox.kmatrix(FETCH).exits(0);
    assert_eq!(sh(&sandbox.path("cache"), "find . -name '*.partial'"), "");
}
