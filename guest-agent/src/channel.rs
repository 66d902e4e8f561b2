//! The control channel: takes requests, and answers probes while a worker is busy or stuck.

use crate::appliance::{self, kexec};
use crate::node::ThisNode;
use crate::{counters, failure, init};
use anyhow::{Context, Result};
use kmatrix_protocol::appliance::Config;
use kmatrix_protocol::{Reply, Request, receive, send, version};
use nix::time::ClockId;
use std::convert::Infallible;
use std::fs::{self, File};
use std::io::BufReader;
use std::sync::{Arc, Mutex, PoisonError, mpsc};

/// For the last reply to leave an appliance before its kernel does.
const FAREWELL: std::time::Duration = std::time::Duration::from_millis(300);

/// How a runner's connection ended.
pub struct Disconnection {
    /// A trial was begun, and not wound up.
    pub is_unfinished: bool,
    cause: anyhow::Error,
}

/// A guest has one runner, on its virtio-serial port.
pub fn serve() -> Result<Infallible> {
    Err(session(init::wait_for("the virtio-serial port (CONFIG_VIRTIO_CONSOLE)", open_port)?, None).cause)
}

pub fn session(stream: File, appliance: Option<&Config>) -> Disconnection {
    let mut is_unfinished = false;
    let Err(cause) = obey(stream, appliance, &mut is_unfinished);
    Disconnection { is_unfinished, cause }
}

fn or_failed(reply: Result<Reply>) -> Reply {
    reply.unwrap_or_else(|error| failure::reply(&error))
}

fn obey(stream: File, appliance: Option<&Config>, is_unfinished: &mut bool) -> Result<Infallible> {
    let mut requests = BufReader::new(stream.try_clone()?);
    let stream = Arc::new(Mutex::new(stream));
    let answer =
        move |reply: Reply| send(&mut *stream.lock().unwrap_or_else(PoisonError::into_inner), &reply);

    let release = nix::sys::utsname::uname()?.release().to_string_lossy().into_owned();
    let hello = Reply::Hello { version: version(), release };
    answer(hello.clone())?;

    let (queue, work) = mpsc::channel::<Request>();
    let answer_work = answer.clone();
    std::thread::spawn(move || {
        let messenger = answer_work.clone();
        let mut node = ThisNode::new(Arc::new(move |reply| drop(messenger(reply))));
        for request in work {
            if let Err(error) = answer_work(or_failed(node.handle(request))) {
                let _ = answer_work(Reply::Failed(format!("cannot send the reply: {error}")));
            }
        }
    });
    let mut keys = None;
    loop {
        let request = receive(&mut requests).context("lost the runner")?;
        if matches!(request, Request::Configure(_)) && appliance.is_some() {
            *is_unfinished = true;
            let answer = answer.clone();
            appliance::follow_log(move |line| answer(Reply::Console(line)).is_ok());
        }
        match (request, appliance) {
            (Request::Probe, _) => answer(Reply::Progress(counters::progress()))?,
            (Request::Wake(now), _) => {
                ClockId::CLOCK_REALTIME.set_time(now.into()).context("cannot set the clock")?;
                crate::init::reseed(&now.as_nanos().to_le_bytes());
                answer(hello.clone())?;
            }
            (Request::Shell(shell), _) => {
                let answer_shell = answer.clone();
                match crate::shell::start(&shell, move |reply| drop(answer_shell(reply))) {
                    Ok(input) => keys = Some(input),
                    Err(error) => answer(Reply::Failed(format!("{error:#}")))?,
                }
            }
            (Request::Input(bytes), _) => keys.iter().for_each(|keys| drop(keys.send(bytes.clone()))),
            (Request::EndPrograms(workload), _) => crate::tools::end_programs(&workload),
            (Request::Rest, _) => {
                *is_unfinished = false;
                answer(Reply::Done)?;
            }
            (Request::Inventory, Some(_)) => answer(or_failed(kexec::inventory().map(Reply::Inventory)))?,
            (Request::Upload(part, bytes), Some(_)) => {
                answer(or_failed(kexec::receive(part, &bytes).map(|()| Reply::Done)))?
            }
            (Request::Kexec { cmdline }, Some(config)) => match kexec::load(config, &cmdline) {
                Err(error) => answer(or_failed(Err(error)))?,
                Ok(()) => {
                    answer(Reply::Done)?;
                    std::thread::sleep(FAREWELL);
                    kexec::start()?;
                }
            },
            (Request::Reboot, Some(_)) => match kexec::reboot()? {},
            (request, _) => queue.send(request)?,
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
