//! The channel to a node's agent: requests go out, and each reply becomes an event with the time of its arrival.

use super::machine::{EventSender, NodeEventKind};
use kmatrix_protocol::{Reply, Request};
use std::io;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

const SEND_LIMIT: Duration = Duration::from_secs(30);

pub async fn send(channel: &mut OwnedWriteHalf, request: &Request) -> io::Result<()> {
    crate::runtime::timeout(SEND_LIMIT, channel.write_all(&kmatrix_protocol::encode(request)?)).await?
}

async fn receive(channel: &mut BufReader<OwnedReadHalf>) -> io::Result<Reply> {
    let mut header = [0; 4];
    channel.read_exact(&mut header).await?;
    let mut body = vec![0; kmatrix_protocol::body_length(header)?];
    channel.read_exact(&mut body).await?;
    kmatrix_protocol::decode(&body)
}

/// Runs until the channel ends. An appliance's console comes among its replies, and goes to `console`.
pub async fn forward_replies(channel: OwnedReadHalf, mut console: Option<UnixStream>, events: EventSender) {
    let mut channel = BufReader::new(channel);
    let error = loop {
        match receive(&mut channel).await {
            Ok(Reply::Console(line)) => {
                if let Some(console) = &mut console {
                    let _ = console.write_all(line.as_bytes()).await;
                }
            }
            Ok(reply) => events.send(NodeEventKind::Reply(Box::new(reply))).await,
            Err(error) => break error,
        }
    };
    events.send(NodeEventKind::ChannelLost(error)).await;
}
