//! What only a cell on the simulated clock needs of its cluster.

use super::{Cluster, Stop};
use crate::runtime;
use crate::vm::MachineControl;
use kmatrix_core::topology::NodeId;
use kmatrix_protocol::Request;
use std::io;
use std::time::Duration;

const LOOK_EVERY: Duration = Duration::from_millis(1);

impl<M: MachineControl> Cluster<M> {
    /// Waits until every guest stands still, and gives the time. It is `None` on the real clock.
    pub async fn simulated_time(&mut self) -> Result<Option<Duration>, Stop> {
        let Some(clock) = self.clock.clone() else { return Ok(None) };
        // A guest that has crashed never comes to stand, and has left an event for the next wait.
        let standstill = async {
            while clock.timeline.still_running().is_some() && self.events.is_empty() {
                tokio::time::sleep(LOOK_EVERY).await;
            }
        };
        let waited =
            self.context.unless_cancelled(runtime::timeout(self.timeouts.stall.0, standstill)).await?;
        match clock.timeline.still_running().filter(|_| waited.is_err()) {
            Some(node) => Err(self.lost_monitor(node, &io::ErrorKind::TimedOut.into()).await),
            None => Ok(Some(Duration::from_nanos(clock.timeline.now()))),
        }
    }

    /// Waits for so long on the guests' clock, whichever that is.
    pub async fn pass_time(&mut self, time: Duration) -> Result<(), Stop> {
        match self.clock {
            Some(_) => self.call(vec![(0, Request::Sleep(time))]).await.map(drop),
            None => Ok(self.context.sleep(time).await?),
        }
    }

    /// Ends the set-up. Every guest is given the same date at the same moment, since each booted at a pace of its own.
    pub async fn start_clock(&mut self) -> Result<(), Stop> {
        let Some(clock) = &self.clock else { return Ok(()) };
        clock.timeline.end_set_up();
        let date = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.origin = date.saturating_sub(Duration::from_nanos(clock.timeline.now()));
        self.call(self.to_everyone(&Request::Wake(date))).await.map(drop)
    }

    /// Gives a guest that has booted again the date that the others have.
    pub(super) async fn set_date(&mut self, node: NodeId) -> Result<(), Stop> {
        let Some(now) = self.simulated_time().await? else { return Ok(()) };
        self.call(vec![(node, Request::Wake(self.origin + now))]).await.map(drop)
    }

    /// For the last words of a cell that has failed.
    pub(super) fn let_time_run(&self) {
        self.clock.iter().for_each(|clock| clock.timeline.ignore_holds());
    }
}
