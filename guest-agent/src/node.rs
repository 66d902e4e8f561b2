//! What a guest remembers between requests, and which module serves each.

use crate::client::Mounts;
use crate::failure::{Alarm, of_test};
use crate::network::Network;
use crate::observer::Observers;
use crate::recovery::{self, Holder, Rival};
use crate::rpc::{self, statd};
use crate::suite::{self, Messenger};
use crate::workload::Jobs;
use crate::{
    daemon, failure, init, kernel_files, modules, network, pipes, readings, server, tools, workload,
};
use anyhow::{Context, Result, bail};
use kmatrix_protocol::{NodeSetup, RecoveryReply, RecoveryStep, Remembered, Reply, Request};
use std::sync::Arc;

pub struct ThisNode {
    messenger: Messenger,
    setup: Option<Box<NodeSetup>>,
    holder: Option<Holder>,
    rival: Option<Rival>,
    network: Network,
    mounts: Mounts,
    jobs: Jobs,
    observers: Observers,
}

impl ThisNode {
    pub fn new(messenger: Messenger) -> Self {
        let (setup, holder, rival, network, mounts, jobs, observers) = Default::default();
        Self { messenger, setup, holder, rival, network, mounts, jobs, observers }
    }

    pub fn handle(&mut self, request: Request) -> Result<Reply> {
        match request {
            Request::Probe
            | Request::Wake(_)
            | Request::Shell(_)
            | Request::Input(_)
            | Request::Rest
            | Request::EndPrograms(_)
            | Request::Inventory
            | Request::Upload(..)
            | Request::Kexec { .. }
            | Request::Reboot => {
                bail!("the channel answers this request itself")
            }
            Request::LoadModules(names, params) => init::hurried(|| modules::load_all(&names, &params))?,
            Request::Configure(setup) => {
                init::hurried(|| self.configure(&setup))?;
                self.setup = Some(setup);
            }
            Request::Suite(job) => suite::run(job, &self.messenger)?,
            Request::Recovery(step) => {
                return Ok(self.take_step(step).map_err(of_test)?.map_or(Reply::Done, Reply::Recovery));
            }
            Request::Mount(setups) => return Ok(Reply::Mounted(self.mounts.mount(&setups, &self.network)?)),
            Request::Unmount => {
                (self.holder, self.rival) = (None, None);
                self.jobs.close_all();
                self.mounts.unmount()?;
            }
            Request::Hold { prefix, count } => self.jobs.hold(&prefix, count).map_err(of_test)?,
            Request::Clear { folder, remove } => {
                self.jobs.close_all();
                workload::clear(&folder, remove)?;
            }
            Request::Sleep(time) => init::sleep(time),
            Request::RenewThreads => server::renew_threads()?,
            Request::ServeSpare(is_spare) => {
                let own = self.setup.as_ref().and_then(|it| it.server.as_ref());
                server::serve_spare(own.context("this node is no server")?, is_spare)?;
            }
            Request::DropCaches => server::drop_caches()?,
            Request::Prepare(jobs) => self.jobs.prepare(jobs, &self.network).map_err(of_test)?,
            Request::Read(sources) => return Ok(Reply::Readings(readings::read(&sources, &self.network)?)),
            Request::Go => return Ok(Reply::Finished(self.jobs.go().map_err(of_test)?)),
            Request::Verify(files) => return Ok(Reply::Verified(self.jobs.verify(&files).map_err(of_test)?)),
            Request::Observe(observers) => return Ok(Reply::Observed(self.observers.start(observers))),
            Request::EndObserving => return Ok(Reply::Observed(self.observers.end())),
            Request::Fetch(recording) => return Ok(Reply::Chunk(self.observers.next_chunk(recording)?)),
            Request::GetFile(path) => return Ok(Reply::Chunk(std::fs::read(&path).context(path)?)),
            Request::PutFile(path, bytes) => daemon::put_file(&path, &bytes)?,
            Request::Cards => return Ok(Reply::Cards(crate::network::cards::facts())),
            Request::KernelLog => return Ok(Reply::KernelLog(init::kernel_log()?)),
        }
        Ok(Reply::Done)
    }

    fn take_step(&mut self, step: RecoveryStep) -> Result<Option<RecoveryReply>> {
        let holder = self.holder.as_ref().context("this client holds nothing");
        match step {
            RecoveryStep::Hold(files) => self.holder = Some(Holder::new(files)?),
            RecoveryStep::Work => holder?.work(),
            RecoveryStep::Settle(patience) => {
                return Ok(Some(RecoveryReply::Settled(holder?.settle(patience))));
            }
            RecoveryStep::Contend(path) => self.rival = Some(Rival::new(path)?),
            RecoveryStep::AwaitLock(patience) => {
                let rival = self.rival.as_ref().context("this client asks for no lock")?;
                return Ok(Some(RecoveryReply::Waited(rival.await_lock(patience))));
            }
            RecoveryStep::IsLocked(path) => {
                return Ok(Some(RecoveryReply::Locked(recovery::is_locked(&path)?)));
            }
            RecoveryStep::Remember => {
                let mut remembered = Remembered { clients: server::known_clients(), ..Remembered::default() };
                statd::add_to(&mut remembered);
                return Ok(Some(RecoveryReply::Remembered(remembered)));
            }
            RecoveryStep::RestartNfsd(comeback) => {
                let setup = self.setup.as_ref().context("this node has no part")?;
                let nfsd =
                    setup.server.as_ref().and_then(|it| it.nfsd.as_ref()).context("this node has no nfsd")?;
                statd::come_back(&comeback.remembered);
                server::restart(nfsd, &setup.writes, &comeback)?;
                statd::notify(&comeback.remembered)?;
            }
            RecoveryStep::Reset => {
                match nix::sys::reboot::reboot(nix::sys::reboot::RebootMode::RB_AUTOBOOT)? {}
            }
            RecoveryStep::Cut(time) => network::without_first_port(|| init::sleep(time))?,
        }
        Ok(None)
    }

    fn configure(&mut self, setup: &NodeSetup) -> Result<()> {
        nix::unistd::sethostname(&setup.hostname)?;
        modules::load_all(&setup.modules, &setup.module_params)?;
        tools::set_up(setup.has_tools_disk)?;
        self.network = Network::configure(&setup.links).context("cannot set up the network")?;
        for (name, value) in &setup.sysctls {
            let path = kmatrix_protocol::sysctl_path(name);
            init::set(&path, value).with_context(|| format!("sysctl {name}"))?;
            // Most of `net` is per namespace; the rest exists in the first one only.
            self.network.in_each_namespace(|| match std::fs::metadata(&path) {
                Ok(file) if !file.permissions().readonly() => init::set(&path, value),
                _ => Ok(()),
            })?;
        }
        if setup.has_rdma {
            self.network.add_rdma()?;
        }
        if setup.has_layout_disk {
            pipes::start_block_mapping()?;
        }
        let comeback = setup.comeback.as_ref();
        comeback.iter().for_each(|it| statd::come_back(&it.remembered));
        // Any server registers with rpcbind as soon as it has a port, and gives up if nobody answers.
        match (setup.has_lockd, &setup.server) {
            (true, _) => rpc::start_for_locks(&self.network)?,
            (false, Some(_)) => rpc::start_rpcbind()?,
            (false, None) => {}
        }
        if let Some(own) = &setup.server {
            server::start(own, &setup.writes, comeback).context("cannot start the NFS server")?;
        }
        comeback.iter().try_for_each(|it| statd::notify(&it.remembered))?;
        let messenger = self.messenger.clone();
        let alarm: Alarm = Arc::new(move |error| messenger(failure::reply(&error)));
        setup.daemons.iter().try_for_each(|it| daemon::start(it, &alarm))?;
        let has_nfsd = setup.server.as_ref().is_some_and(|server| server.nfsd.is_some());
        kernel_files::write_all(
            setup.writes.iter().filter(|(path, _)| !(has_nfsd && kernel_files::is_of_nfsd(path))),
        )
    }
}
