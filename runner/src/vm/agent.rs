//! The channel to a node's agent: requests go out, and each reply becomes an event with the time of its arrival.

use super::machine::{EventSender, NodeEventKind};
use kmatrix_protocol::{Reply, Request};
use std::convert::Infallible;
use std::io;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

const SEND_LIMIT: Duration = Duration::from_secs(30);
const READ_SIZE: usize = 16 << 10;

pub async fn send(channel: &mut OwnedWriteHalf, request: &Request) -> io::Result<()> {
    crate::runtime::timeout(SEND_LIMIT, channel.write_all(&kmatrix_protocol::encode(request)?)).await?
}

/// Takes the first frame out of what has come so far, if it is whole.
fn take_reply(bytes: &mut Vec<u8>) -> io::Result<Option<Reply>> {
    let Some((header, rest)) = bytes.split_first_chunk() else { return Ok(None) };
    let Some(body) = rest.get(..kmatrix_protocol::body_length(*header)?) else { return Ok(None) };
    let reply = kmatrix_protocol::decode(body)?;
    bytes.drain(..header.len() + body.len());
    Ok(Some(reply))
}

/// Runs until the channel ends. An appliance's console comes among its replies, and goes to `console`.
pub async fn forward_replies(channel: OwnedReadHalf, console: Option<UnixStream>, events: EventSender) {
    let Err(error) = forward(channel, console, &events).await;
    events.send(NodeEventKind::ChannelLost(error)).await;
}

async fn forward(
    channel: OwnedReadHalf,
    mut console: Option<UnixStream>,
    events: &EventSender,
) -> io::Result<Infallible> {
    let mut bytes = Vec::new();
    loop {
        channel.readable().await?;
        // The simulated clock waits while bytes are unread. This keeps it waiting until their events have holds of their own.
        let _hold = events.hold();
        bytes.reserve(READ_SIZE);
        match channel.try_read_buf(&mut bytes) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
        while let Some(reply) = take_reply(&mut bytes)? {
            match (reply, &mut console) {
                (Reply::Console(line), Some(console)) => drop(console.write_all(line.as_bytes()).await),
                (Reply::Console(_), None) => {}
                (reply, _) => events.send(NodeEventKind::Reply(Box::new(reply))).await,
            }
        }
    }
}
