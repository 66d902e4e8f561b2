//! Downloads, with retries, a size limit and a hash check.

use crate::provision::cache::{self, Cache, Entry, Shelf};
use kmatrix_core::error::{Blame, Error, Result};
use crate::event::{Event, Extent, Sink, Task};
use crate::interrupt;
use kmatrix_core::units::{Bytes, GIB};
use reqwest::StatusCode;
use reqwest::blocking::Client;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

const ATTEMPTS: u32 = 4;
/// How long a server may say nothing.
const SILENCE: Duration = Duration::from_secs(30);
/// Bytes a second.
const TRICKLE: u64 = 4 << 10;
const MAX_FILE: u64 = 4 * GIB;

/// A file that stays where it is while this is held.
pub struct Held {
    pub path: PathBuf,
    pub sha256: String,
    _entry: Option<Entry>,
}

impl Held {
    /// One of the user's own files.
    pub fn local(path: &Path, expected: Option<&str>) -> Result<Self> {
        let sha256 = cache::sha256_of_file(path).or_input(format_args!("cannot read {}", path.display()))?;
        if expected.is_some_and(|expected| expected != sha256) {
            return Err(Error::Input(format!(
                "{} has the SHA-256 {sha256}, not the one given",
                path.display()
            )));
        }
        Ok(Self { path: path.to_owned(), sha256, _entry: None })
    }
}

/// The file with this hash: from the cache, or else from the URL.
pub fn file(cache: &Cache, url: &str, sha256: &str) -> Result<Held> {
    const NAME: &str = "file";
    let sound = |folder: &Path| cache::sha256_of_file(&folder.join(NAME)).is_ok_and(|found| found == sha256);
    let entry = cache.entry(Shelf::Downloads, sha256, sound, |folder| {
        cache::label(folder, &public(url))?;
        let path = folder.join(NAME);
        let mut file = File::create(&path).or_host("cannot write to the cache")?;
        let verify = || match cache::sha256_of_file(&path).map_err(|error| error.to_string())? {
            found if found == sha256 => Ok(()),
            found => Err(format!("its SHA-256 is {found} and should be {sha256}")),
        };
        let found = fetch(url, &mut file, MAX_FILE, &verify, cache.events)?;
        found
            .then_some(())
            .ok_or_else(|| Error::Host(format!("cannot download {}: 404 Not Found", public(url))))
    })?;
    Ok(Held { path: entry.path.join(NAME), sha256: sha256.to_owned(), _entry: Some(entry) })
}

/// A small file with no known hash, or `None` if the server says that there is none.
pub fn small(url: &str, limit: u64, events: Sink) -> Result<Option<Vec<u8>>> {
    let doing = "cannot keep a download";
    let mut file = crate::process::memory_file(b"").or_host(doing)?;
    let found = fetch(url, &mut file, limit, &|| Ok(()), events)?;
    found.then(|| crate::process::contents(&file).or_host(doing)).transpose()
}

/// A URL without its password, for messages and records.
pub fn public(url: &str) -> String {
    match reqwest::Url::parse(url) {
        Ok(mut url) if url.password().is_some() => {
            url.set_password(None).map_or(String::new(), |()| url.into())
        }
        _ => url.to_owned(),
    }
}

enum Attempt {
    Done,
    Absent,
    /// Worth another try, after at least this long.
    Failed(String, Duration),
}

fn fetch(
    url: &str,
    file: &mut File,
    limit: u64,
    verify: &dyn Fn() -> Result<(), String>,
    events: Sink,
) -> Result<bool> {
    let doing = format!("cannot download {}", public(url));
    #[expect(
        deprecated,
        reason = "ring builds in seconds, and all that is fetched is checked by hash or signature"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = Client::builder().user_agent(concat!("kmatrix/", env!("CARGO_PKG_VERSION")));
    let client = builder.timeout(SILENCE).build().map_err(|error| causes(&error)).or_host(&doing)?;
    for number in 1.. {
        file.set_len(0).and_then(|()| file.rewind()).or_host(&doing)?;
        let (why, wait) =
            match attempt(&client, url, file, limit, events).map_err(|error| error.during(&doing))? {
                Attempt::Absent => break,
                Attempt::Failed(why, wait) => (why, wait),
                Attempt::Done => match verify() {
                    Ok(()) => return Ok(true),
                    Err(why) => (why, Duration::ZERO),
                },
            };
        if number == ATTEMPTS {
            return Err(Error::Host(format!("{doing} in {ATTEMPTS} tries: {why}")));
        }
        events(Event::Note(format!("{doing} ({why}); trying again")));
        interrupt::sleep(wait.clamp(Duration::from_millis(250 << number), SILENCE))?;
    }
    Ok(false)
}

/// What comes of one request, piece by piece.
enum Arrival {
    Head { status: StatusCode, length: Option<u64>, retry_after: Option<u64> },
    Bytes(Vec<u8>),
    End,
    Broken(String),
}

/// On a thread of its own, so that a server which says nothing does not hold up an interrupt.
fn request(client: Client, request: reqwest::blocking::Request) -> Receiver<Arrival> {
    let (arrivals, receiver) = sync_channel(16);
    std::thread::spawn(move || {
        let mut response = match client.execute(request) {
            Ok(response) => response,
            Err(error) => return arrivals.send(Arrival::Broken(causes(&error.without_url()))),
        };
        let retry_after =
            response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
        arrivals.send(Arrival::Head {
            status: response.status(),
            length: response.content_length(),
            retry_after,
        })?;
        let mut buffer = vec![0; 1 << 18];
        loop {
            match response.read(&mut buffer) {
                Ok(0) => return arrivals.send(Arrival::End),
                Ok(length) => arrivals.send(Arrival::Bytes(buffer[..length].to_vec()))?,
                Err(error) => return arrivals.send(Arrival::Broken(causes(&error))),
            }
        }
    });
    receiver
}

fn attempt(client: &Client, url: &str, file: &mut File, limit: u64, events: Sink) -> Result<Attempt> {
    let arrivals =
        request(client.clone(), client.get(url).build().map_err(|error| Error::Input(causes(&error)))?);
    let (mut task, mut total, start) = (None, 0, Instant::now());
    loop {
        interrupt::check()?;
        match arrivals.recv_timeout(interrupt::TICK) {
            Ok(Arrival::Head { status: StatusCode::OK, length, .. }) => {
                // An index is named by its hash, and is over too soon to need a word.
                let name = url.rsplit('/').next().filter(|name| name.contains('.'));
                let extent = length.map_or(Extent::Unknown, Extent::Bytes);
                task = name.map(|name| Task::begin(events, format!("downloading {name}"), extent));
            }
            Ok(Arrival::Head { status: StatusCode::NOT_FOUND | StatusCode::GONE, .. }) => {
                return Ok(Attempt::Absent);
            }
            Ok(Arrival::Head { status, retry_after, .. }) => {
                return match status.is_server_error() || matches!(status.as_u16(), 408 | 429) {
                    true => {
                        Ok(Attempt::Failed(status.to_string(), Duration::from_secs(retry_after.unwrap_or(0))))
                    }
                    false => Err(Error::Host(status.to_string())),
                };
            }
            Ok(Arrival::Bytes(bytes)) => {
                total += bytes.len() as u64;
                if total > limit {
                    return Err(Error::Host(format!("it is over the limit of {}", Bytes(limit))));
                }
                if is_trickle(total, start.elapsed()) {
                    return Ok(Attempt::Failed(
                        format!("it comes at under {}/s", Bytes(TRICKLE)),
                        Duration::ZERO,
                    ));
                }
                file.write_all(&bytes).or_host("cannot store it")?;
                task.iter().for_each(|task| task.advance(total, ""));
            }
            Ok(Arrival::End) => return Ok(Attempt::Done),
            Ok(Arrival::Broken(why)) => return Ok(Attempt::Failed(why, Duration::ZERO)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(error) => return Err(Error::Host(error.to_string())),
        }
    }
}

/// A server that sends a byte now and then is never silent, and would never finish.
fn is_trickle(bytes: u64, after: Duration) -> bool {
    bytes < TRICKLE * after.saturating_sub(2 * SILENCE).as_secs()
}

/// reqwest keeps what really happened in the innermost error.
fn causes(error: &dyn std::error::Error) -> String {
    let mut chain: Vec<String> =
        std::iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string).collect();
    chain.dedup();
    chain.join(": ")
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use std::io::{BufRead, BufReader};

    /// A web server on loopback. `answer` turns a request's path into the whole response.
    pub fn serve(mut answer: impl FnMut(&str) -> Vec<u8> + Send + 'static) -> String {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head: Vec<_> = BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|l| !l.is_empty())
                    .collect();
                let _ = stream.write_all(&answer(head[0].split(' ').nth(1).unwrap()));
            }
        });
        url
    }

    pub fn response(status: u16, body: &[u8]) -> Vec<u8> {
        [
            format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len())
                .as_bytes(),
            body,
        ]
        .concat()
    }

    fn download_from(responses: Vec<Vec<u8>>) -> Result<Vec<u8>> {
        let mut responses = responses.into_iter().cycle();
        let url = serve(move |_| responses.next().unwrap());
        let root = tempfile::tempdir().unwrap();
        let held = file(&Cache::at(root.path(), &|_| {}).unwrap(), &url, &cache::sha256(b"kernel"))?;
        Ok(std::fs::read(held.path).unwrap())
    }

    #[test]
    fn busy_server_and_cut_transfer_are_tried_again() {
        let whole = response(200, b"kernel");
        let cut = whole[..whole.len() - 2].to_vec();
        assert_eq!(
            download_from(vec![response(503, b""), response(429, b""), cut, whole]).unwrap(),
            b"kernel"
        );
    }

    #[test]
    fn wrong_content_is_never_accepted() {
        let error = download_from(vec![response(200, b"trojan")]).unwrap_err();
        assert!(matches!(&error, Error::Host(why) if why.contains("SHA-256")), "{error}");
    }

    #[test]
    fn missing_file_is_final() {
        let error = download_from(vec![response(404, b""), response(200, b"kernel")]).unwrap_err();
        assert!(error.to_string().contains("404"), "{error}");
    }

    #[test]
    fn slow_start_is_borne_and_an_endless_trickle_is_not() {
        let cases = [(1, 45), (1 << 20, 200), (600, 600)];
        assert_eq!(
            cases.map(|(bytes, seconds)| is_trickle(bytes, Duration::from_secs(seconds))),
            [false, false, true]
        );
    }

    #[test]
    fn passwords_stay_out_of_messages() {
        assert_eq!(public("https://me:secret@example.org/k.deb"), "https://me@example.org/k.deb");
    }
}
