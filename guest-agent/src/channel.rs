//! The control channel: takes requests, and answers probes while a worker is busy or stuck.

use crate::node::Node;
use crate::{counters, init};
use anyhow::{Context, Result};
use kmatrix_protocol::{Reply, Request, VERSION, receive, send};
use std::convert::Infallible;
use std::fs::{self, File};
use std::io::BufReader;
use std::sync::{Arc, Mutex, PoisonError, mpsc};

pub fn serve() -> Result<Infallible> {
    let port = init::wait_for("the virtio-serial port (CONFIG_VIRTIO_CONSOLE)", open_port)?;
    let mut requests = BufReader::new(port.try_clone()?);
    let port = Arc::new(Mutex::new(port));
    let answer = move |reply: Reply| send(&mut *port.lock().unwrap_or_else(PoisonError::into_inner), &reply);

    let release = nix::sys::utsname::uname()?.release().to_string_lossy().into_owned();
    answer(Reply::Hello { version: VERSION, release })?;

    let (queue, work) = mpsc::channel::<Request>();
    let answer_work = answer.clone();
    std::thread::spawn(move || {
        let mut node = Node::default();
        for request in work {
            let reply = node.handle(request).unwrap_or_else(|error| Reply::Failed(format!("{error:#}")));
            if let Err(error) = answer_work(reply) {
                let _ = answer_work(Reply::Failed(format!("cannot send the reply: {error}")));
            }
        }
    });
    let mut keys = None;
    loop {
        match receive(&mut requests).context("lost the runner")? {
            Request::Probe => answer(Reply::Progress(counters::progress()))?,
            Request::Shell(shell) => {
                let answer_shell = answer.clone();
                match crate::shell::start(&shell, move |reply| drop(answer_shell(reply))) {
                    Ok(input) => keys = Some(input),
                    Err(error) => answer(Reply::Failed(format!("{error:#}")))?,
                }
            }
            Request::Input(bytes) => keys.iter().for_each(|keys| drop(keys.send(bytes.clone()))),
            request => queue.send(request)?,
        }
    }
}

fn open_port() -> Option<File> {
    let port = fs::read_dir("/sys/class/virtio-ports").ok()?.flatten().next()?;
    // The name arrives just ahead of the news that the host's end is open; until then a read sees end of file.
    fs::read(port.path().join("name")).ok()?;
    let file =
        File::options().read(true).write(true).open(std::path::Path::new("/dev").join(port.file_name()));
    file.ok()
}
