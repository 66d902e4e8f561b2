//! A kernel on a server that misbehaves.

use super::{Sandbox, Toy};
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

/// `k.yaml` names the kernel `k` by its URL on such a server.
pub fn behind_faulty_mirror(script: &str) -> (Sandbox, Arc<AtomicUsize>) {
    let toy = Toy::new();
    let image = toy.image("git: linux");
    let (url, requests) = serve(std::fs::read(&image).unwrap());
    toy.define(&format!(
        "image: '{url}/{script}/kernel', sha256: {:.64}",
        toy.sh(&format!("sha256sum < '{}'", image.display()))
    ));
    toy.sh("rm -r cache");
    (toy.0, requests)
}
