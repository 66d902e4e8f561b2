//! A web server on loopback, for tests.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

/// Starts a server and gives its URL. `answer` turns a request's path into the whole response.
pub fn serve(answer: impl Fn(&str) -> Vec<u8> + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let answer = Arc::new(answer);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let answer = answer.clone();
            std::thread::spawn(move || {
                if let Some(path) = requested_path(&stream) {
                    let _ = stream.write_all(&answer(&path));
                }
            });
        }
    });
    url
}

/// As [`serve`], but no request is answered until `count` have come. A client that asks one thing after
/// another is refused in the end.
pub fn serve_together(count: usize, answer: impl Fn(&str) -> Vec<u8> + Send + Sync + 'static) -> String {
    let (requests, arrival) = (Mutex::new(0), Condvar::new());
    serve(move |path| {
        let mut so_far = requests.lock().unwrap();
        *so_far += 1;
        arrival.notify_all();
        // Shorter than the client's own limit, after which it would ask again and be counted twice.
        let limit = Duration::from_secs(20);
        let (_so_far, wait) = arrival.wait_timeout_while(so_far, limit, |so_far| *so_far < count).unwrap();
        if wait.timed_out() { response(403, b"") } else { answer(path) }
    })
}

fn requested_path(stream: &TcpStream) -> Option<String> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    head.first()?.split(' ').nth(1).map(str::to_owned)
}

pub fn response(status: u16, body: &[u8]) -> Vec<u8> {
    let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}
