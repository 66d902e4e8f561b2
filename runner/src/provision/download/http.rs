//! One download over HTTP, with retries and with limits on its size and its slowness.

use crate::context::{Context, Extent};
use crate::runtime::block_on;
use kmatrix_core::error::{Blame, Error, Result};
use kmatrix_core::text::secrets;
use kmatrix_core::units::Bytes;
use reqwest::header::RETRY_AFTER;
use reqwest::{Client, Response, StatusCode};
use std::fs::File;
use std::io::{Seek, Write};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

const ATTEMPTS: u32 = 4;
/// For a server that says that it is busy, as Debian's snapshot archive often does. These take a minute in all.
const ATTEMPTS_WHILE_BUSY: u32 = 8;
/// How long a server may say nothing.
const SILENCE: Duration = Duration::from_secs(30);
/// Before the second try, and twice as long before each next one. Unit tests would spend most of their time in it.
const FIRST_PAUSE: Duration = Duration::from_millis(if cfg!(test) { 1 } else { 500 });
/// The slowest transfer that is waited for, in bytes a second.
const TRICKLE: u64 = 4 << 10;

/// Shared, so that the host's certificates are read once and connections are used again.
static CLIENT: LazyLock<Result<Client, String>> = LazyLock::new(|| {
    #[expect(
        deprecated,
        reason = "ring builds in seconds, and all that is fetched is checked by hash or signature"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = Client::builder().user_agent(concat!("kmatrix/", env!("CARGO_PKG_VERSION")));
    builder.read_timeout(SILENCE).build().map_err(|error| causes(&error))
});

/// Why an attempt brought no file.
enum Failure {
    /// Worth another try, after at least this `pause`, up to so many `attempts`.
    Passing {
        why: String,
        pause: Duration,
        attempts: u32,
    },
    Final(Error),
}

impl Failure {
    fn passing(why: String) -> Self {
        Self::Passing { why, pause: Duration::ZERO, attempts: ATTEMPTS }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        Self::passing(causes(&error.without_url()))
    }
}

/// Refuses a URL that was copied from a report, or read from a folder that has lost its private file.
pub fn check_whole(url: &str) -> Result<()> {
    if secrets::is_left_out(url) {
        return Err(Error::Input(
            "a part of this URL was left out as a secret; put it back in place of the mark".into(),
        ));
    }
    Ok(())
}

/// Fills `file` with at most `limit` bytes from `url`. A file that `verify` refuses is asked for again.
pub fn get(
    context: &Context,
    url: &str,
    file: &mut File,
    limit: u64,
    verify: &dyn Fn() -> Result<(), String>,
) -> Result<()> {
    let doing = format!("cannot download {}", secrets::hide(url));
    check_whole(url).map_err(|error| error.during(&doing))?;
    let client = CLIENT.as_ref().or_host(&doing)?;
    tracing::debug!("asking for {}", secrets::hide(url));
    let mut tries = 0;
    loop {
        tries += 1;
        file.set_len(0).and_then(|()| file.rewind()).or_host(&doing)?;
        let transfer = block_on(context.unless_cancelled(attempt(context, client, url, file, limit)))?;
        match transfer.and_then(|()| verify().map_err(Failure::passing)) {
            Ok(()) => return Ok(()),
            Err(Failure::Final(error)) => return Err(error.during(doing)),
            Err(Failure::Passing { why, attempts, .. }) if tries >= attempts => {
                return Err(Error::Host(format!("{doing} in {tries} tries: {why}")));
            }
            Err(Failure::Passing { why, pause, .. }) => {
                context.note(format!("{doing} ({why}); trying again"));
                block_on(context.sleep(pause.clamp(FIRST_PAUSE * (1 << (tries - 1)), SILENCE)))?;
            }
        }
    }
}

async fn attempt(
    context: &Context,
    client: &Client,
    url: &str,
    file: &mut File,
    limit: u64,
) -> Result<(), Failure> {
    let start = Instant::now();
    let request = client.get(url).build().map_err(|error| Error::Input(causes(&error.without_url())))?;
    let mut response = client.execute(request).await?;
    check_status(&response)?;
    // An index is named by its hash, and is over too soon to need a word.
    let name = url.split('?').next().unwrap_or(url).rsplit('/').next().filter(|name| name.contains('.'));
    let extent = response.content_length().map_or(Extent::Unknown, Extent::Bytes);
    let task = name.map(|name| context.begin(format!("downloading {name}"), extent));
    let mut total = 0;
    while let Some(bytes) = response.chunk().await? {
        total += bytes.len() as u64;
        if total > limit {
            return Err(Error::Host(format!("it is over the limit of {}", Bytes(limit))).into());
        }
        if is_trickle(total, start.elapsed()) {
            return Err(Failure::passing(format!("it comes at under {}/s", Bytes(TRICKLE))));
        }
        file.write_all(&bytes).or_host("cannot store it")?;
        if let Some(task) = &task {
            task.advance(total, "");
        }
    }
    Ok(())
}

fn check_status(response: &Response) -> Result<(), Failure> {
    let status = response.status();
    let is_busy = matches!(status, StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS);
    match status {
        StatusCode::OK => Ok(()),
        StatusCode::NOT_FOUND | StatusCode::GONE => {
            Err(Error::NotFound(StatusCode::NOT_FOUND.to_string()).into())
        }
        _ if is_busy || status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT => {
            let seconds =
                response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            Err(Failure::Passing {
                why: status.to_string(),
                pause: Duration::from_secs(seconds.unwrap_or(0)),
                attempts: if is_busy { ATTEMPTS_WHILE_BUSY } else { ATTEMPTS },
            })
        }
        _ => Err(Error::Host(status.to_string()).into()),
    }
}

/// A server that sends a byte now and then is never silent, and would never finish.
pub(super) fn is_trickle(bytes: u64, after: Duration) -> bool {
    bytes < TRICKLE * after.saturating_sub(2 * SILENCE).as_secs()
}

/// reqwest keeps what really happened in the innermost error.
fn causes(error: &dyn std::error::Error) -> String {
    let mut chain: Vec<String> =
        std::iter::successors(Some(error), |error| (*error).source()).map(ToString::to_string).collect();
    chain.dedup();
    chain.join(": ")
}
