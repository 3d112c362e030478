//! What a flow asks of the scheduler.

use std::ffi::c_char;

use stratos::{Copying, Priority, Qos, Reactivity};

use crate::cast::{Growing, growing, text, unknown};
use crate::result::{Result, invalid};

/// A level for bulk data. Any `int32_t` is a level, and the highest goes first.
pub const STRATOS_PRIORITY_LOW: i32 = -100;
/// Level with flows that have no QoS. Above this a message is urgent.
pub const STRATOS_PRIORITY_NORMAL: i32 = 0;
/// A level for control messages.
pub const STRATOS_PRIORITY_HIGH: i32 = 100;

// cbindgen needs the literals.
const _: () = assert!(
    STRATOS_PRIORITY_LOW == Priority::LOW.0
        && STRATOS_PRIORITY_NORMAL == Priority::NORMAL.0
        && STRATOS_PRIORITY_HIGH == Priority::HIGH.0
);

/// How much CPU time the threads that wait on a flow spend on being prompt.
pub type stratos_reactivity = u32;
/// A waiter spins for a short while, and then sleeps.
pub const STRATOS_REACTIVITY_NORMAL: stratos_reactivity = 0;
/// A waiter never spins.
pub const STRATOS_REACTIVITY_LOW: stratos_reactivity = 1;
/// A waiter spins for longer, and asks Linux to wake it ahead of threads that compute.
pub const STRATOS_REACTIVITY_HIGH: stratos_reactivity = 2;

/// A hint on how to move a flow's large messages. Results are the same whichever is given.
pub type stratos_copying = u32;
/// Whichever way is best for the size and the link.
pub const STRATOS_COPYING_AUTO: stratos_copying = 0;
/// Through the link's own buffers: the peer never touches the program's memory.
pub const STRATOS_COPYING_COPY: stratos_copying = 1;
/// Straight from buffer to buffer, where the link can.
pub const STRATOS_COPYING_ZERO_COPY: stratos_copying = 2;

/// A flow's quality of service. A field that is 0 has its default, and all the defaults make no QoS at all.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct stratos_qos {
    /// `sizeof(stratos_qos)`
    pub size: usize,
    /// "fifo", "priority", "latency", "rate" or one of your own. NULL is "fifo", or "priority" if a priority is set.
    pub policy: *const c_char,
    /// The level that "priority", or a policy of your own, ranks by.
    pub priority: i32,
    /// The flow's share of the bytes against flows that are level with it, up to 65535.
    pub weight: u32,
    /// The most bytes per second that the flow sends, to all peers together.
    pub rate_cap: u64,
    /// The grade of the flow's requests.
    pub reactivity: stratos_reactivity,
    /// How to move large messages.
    pub copying: stratos_copying,
    /// Pins the flow to the rail of this name, one of those of stratos_session_rail. It has no effect towards a peer
    /// that has no link there.
    pub rail: *const c_char,
}

// SAFETY: it is integers and pointers, with no gap.
unsafe impl Growing for stratos_qos {
    const NAME: &'static str = "stratos_qos";
    const FIRST_SIZE: usize = 48;
}

/// # Safety
/// The header's rules hold for `qos`, which may be null.
pub(crate) unsafe fn read(qos: *const stratos_qos) -> Result<Qos> {
    // SAFETY: the caller's promise.
    let stratos_qos { policy, priority, weight, rate_cap, reactivity, copying, rail, .. } = unsafe { growing(qos) }?;
    let mut qos = match (policy.is_null(), priority) {
        (true, 0) => Qos::fifo(),
        (true, _) => Qos::priority(priority),
        // SAFETY: the caller's promise.
        (false, _) => Qos::policy(unsafe { text(policy, "policy") }?.to_owned()).with_priority(priority),
    };
    if weight != 0 {
        let too_high = |_| invalid(format_args!("the weight is {weight}, which is over 65535"));
        qos = qos.with_weight(weight.try_into().map_err(too_high)?);
    }
    if rate_cap != 0 {
        qos = qos.with_rate_cap(rate_cap);
    }
    if !rail.is_null() {
        // SAFETY: the caller's promise.
        qos = qos.with_rail(unsafe { text(rail, "rail") }?.to_owned());
    }
    let reactivity = match reactivity {
        STRATOS_REACTIVITY_NORMAL => Reactivity::Normal,
        STRATOS_REACTIVITY_LOW => Reactivity::Low,
        STRATOS_REACTIVITY_HIGH => Reactivity::High,
        other => return Err(unknown("stratos_reactivity", other)),
    };
    let copying = match copying {
        STRATOS_COPYING_AUTO => Copying::Auto,
        STRATOS_COPYING_COPY => Copying::Copy,
        STRATOS_COPYING_ZERO_COPY => Copying::ZeroCopy,
        other => return Err(unknown("stratos_copying", other)),
    };
    Ok(qos.with_reactivity(reactivity).with_copying(copying))
}
