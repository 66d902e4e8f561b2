//! Length-prefixed frames over any byte stream.

use serde::{Serialize, de::DeserializeOwned};
use std::io::{self, Read, Write};

/// The largest message, in bytes. A longer length is refused before anything is allocated.
pub const MAX_FRAME: u32 = 8 << 20;

fn invalid(what: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

fn within_limit(length: usize) -> io::Result<u32> {
    u32::try_from(length)
        .ok()
        .filter(|length| *length <= MAX_FRAME)
        .ok_or_else(|| invalid(format!("a frame of {length} bytes is over the limit of {MAX_FRAME}")))
}

/// A whole frame: four bytes of length, and the body.
pub fn encode<T: Serialize>(message: &T) -> io::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(|e| invalid(e.to_string()))?;
    let length = within_limit(frame.len() - 4)?;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    Ok(frame)
}

pub fn body_length(header: [u8; 4]) -> io::Result<usize> {
    Ok(within_limit(u32::from_le_bytes(header) as usize)? as usize)
}

pub fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    postcard::from_bytes(body).map_err(|e| invalid(format!("a frame is not a message: {e}")))
}

pub fn send<T: Serialize>(stream: &mut impl Write, message: &T) -> io::Result<()> {
    stream.write_all(&encode(message)?)?;
    stream.flush()
}

pub fn receive<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    let mut header = [0; 4];
    stream.read_exact(&mut header)?;
    let mut body = vec![0; body_length(header)?];
    stream.read_exact(&mut body)?;
    decode(&body)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Reply;

    #[test]
    fn messages_arrive_in_order() {
        let sent = [Reply::Failed("é".into()), Reply::Done];
        let mut wire = Vec::new();
        sent.iter().for_each(|reply| send(&mut wire, reply).unwrap());
        let mut stream = wire.as_slice();
        assert_eq!([receive::<Reply>(&mut stream).unwrap(), receive(&mut stream).unwrap()], sent);
    }

    #[test]
    fn oversized_frame_is_refused_from_its_header() {
        let error = receive::<Reply>(&mut [0xff; 4].as_slice()).unwrap_err();
        assert!(error.to_string().contains("over the limit"), "{error}");
    }

    #[test]
    fn garbage_is_not_a_message() {
        let error = receive::<Reply>(&mut [1, 0, 0, 0, 0x7f].as_slice()).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::InvalidData);
    }
}
