//! Flows.

use std::mem::MaybeUninit;

use stratos::Flow;

use crate::cast::{create, given};
use crate::qos::{self, stratos_qos};
use crate::request::Owner;
use crate::result::{free, guard, guard_or, stratos_result};
use crate::session::{owner_of, stratos_session};

/// A label with a QoS, on which messages are sent and received.
///
/// The messages of one flow from one peer are matched in the order sent, whatever their sizes or priorities.
pub struct stratos_flow {
    pub(crate) flow: Flow,
    pub(crate) owner: Owner,
}

/// Opens the flow of a label. `qos` may be NULL, for none. The peer needs no word of it, and may give the flow another.
///
/// If the flow is open already, this is another handle to it and its QoS is replaced.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_flow_open(
    session: Option<&stratos_session>,
    label: u32,
    qos: *const stratos_qos,
    flow: Option<&mut MaybeUninit<*mut stratos_flow>>,
) -> stratos_result {
    let open = || {
        let owner = owner_of(session)?.clone();
        // SAFETY: the header's rules.
        let flow = owner.session.flow(label, unsafe { qos::read(qos) }?)?;
        Ok(stratos_flow { flow, owner })
    };
    guard(|| create(flow, "flow", open))
}

/// Frees a handle, which may be NULL. The flow's requests go on, with its QoS.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_flow_free(flow: Option<Box<stratos_flow>>) {
    free(flow);
}

/// Gives the flow's label, or -1 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_flow_label(flow: Option<&stratos_flow>) -> i64 {
    guard_or(-1, || Ok(given(flow, "flow")?.flow.label().into()))
}

/// Changes the QoS, for the messages that are queued or under way too. `qos` may be NULL, for none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_flow_set_qos(flow: Option<&stratos_flow>, qos: *const stratos_qos) -> stratos_result {
    // SAFETY: the header's rules.
    guard(|| Ok(given(flow, "flow")?.flow.set_qos(unsafe { qos::read(qos) }?)?))
}
