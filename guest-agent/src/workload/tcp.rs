//! Raw TCP between the agents: what the link can carry with no NFS in the way.

use super::meter::Meter;
use super::pattern::Pattern;
use super::{Prepare, Ready, timed};
use crate::network::{self, Network};
use anyhow::{Context, Result};
use kmatrix_protocol::{JobReport, TcpJob};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};

const PORT: u16 = 5201;
const CHUNK: usize = 128 << 10;

/// The server's end. A connection's first byte says whether the client will send.
pub fn start_peer() -> Result<()> {
    let listener = network::listen(PORT)?;
    let serve = |mut stream: TcpStream| -> io::Result<()> {
        let (mut buffer, mut total) = (vec![1; CHUNK], 0u64);
        stream.read_exact(&mut buffer[..1])?;
        if buffer[0] == 0 {
            // Until the client closes.
            loop {
                stream.write_all(&buffer)?;
            }
        }
        while let length @ 1.. = stream.read(&mut buffer)? {
            total += length as u64;
        }
        stream.write_all(&total.to_le_bytes())
    };
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| drop(std::thread::spawn(move || serve(stream))))
    });
    Ok(())
}

impl Prepare for TcpJob {
    const HAS_SERIES: bool = true;

    fn prepare(self, _: &mut Pattern, network: &Network) -> Result<Ready> {
        let mut stream = network.within(self.namespace, || {
            TcpStream::connect((self.server, PORT)).context("cannot reach the server's agent")
        })?;
        let (mut buffer, mut meter) = (vec![1; CHUNK], Meter::new()?);

        Ok(Box::new(move |_| {
            let mut arrived = [0; 8];
            let timing = timed(|| {
                stream.write_all(&[self.sends.into()])?;
                let mut transfer = || {
                    let length = if self.sends { stream.write(&buffer) } else { stream.read(&mut buffer) }?;
                    anyhow::ensure!(length > 0, "the server closed the connection");
                    Ok(length as u64)
                };
                while meter.operation(&mut transfer)? < self.duration {}
                // The time runs until the last byte has arrived, and not only left the application.
                if self.sends {
                    stream.shutdown(Shutdown::Write)?;
                    stream.read_exact(&mut arrived)?;
                }
                Ok(())
            })?;
            let JobReport { bytes, series, .. } = meter.finish(JobReport::default());
            let arrived = u64::from_le_bytes(arrived);
            Ok(match self.sends {
                true => {
                    let wrong_data =
                        (arrived != bytes).then(|| format!("{bytes} bytes were sent and {arrived} arrived"));
                    JobReport { bytes, distinct_written: bytes, wrong_data, ..timing }
                }
                false => JobReport { bytes, distinct_read: bytes, series, ..timing },
            })
        }))
    }
}
