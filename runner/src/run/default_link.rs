//! The link of a matrix that names none.
//!
//! Over a socket pair, QEMU's main thread copies every packet and nothing is offloaded. An emulated guest is slower
//! still. Under KVM that thread would set the throughput, so there the guests get taps.

use crate::context::Context;
use crate::vm::tap;
use kmatrix_core::error::{Error, Result};
use kmatrix_core::matrix::Plan;
use kmatrix_core::record::Accel;

pub fn is_tap(context: &Context, plan: &Plan, accel: Accel) -> Result<bool> {
    Ok(plan.has_default_links() && host_takes_taps(context, accel)?)
}

pub fn host_takes_taps(context: &Context, accel: Accel) -> Result<bool> {
    if accel != Accel::Kvm {
        return Ok(false);
    }
    match tap::probe(context) {
        Err(Error::Host(why)) => {
            context.warn(format!("the link is a socket pair, on which QEMU may limit the throughput: {why}"));
            Ok(false)
        }
        other => other.map(|()| true),
    }
}

/// Gives the plan the link that suits this host.
pub fn settle(context: &Context, plan: &mut Plan, accel: Accel) -> Result<()> {
    if is_tap(context, plan, accel)? {
        plan.settle_default_links(true);
    }
    Ok(())
}
