//! Policies written in C.

use std::ffi::{c_char, c_void};

use stratos::policy::{Message, Policy, Urgency};

use crate::cast::{Context, Growing, given, growing, text};
use crate::result::Result;

/// How a message stands against those of other policies.
pub type stratos_urgency = u32;
/// Level with a flow that has no QoS.
pub const STRATOS_URGENCY_NORMAL: stratos_urgency = 0;
/// Yields to a flow that has no QoS.
pub const STRATOS_URGENCY_LOW: stratos_urgency = 1;
/// Beats a flow that has no QoS.
pub const STRATOS_URGENCY_URGENT: stratos_urgency = 2;

/// What a policy may know of a message. Later versions may add fields at the end.
#[repr(C)]
pub struct stratos_policy_message {
    /// The size of this struct, as the library has it.
    pub size: usize,
    /// Its tag.
    pub tag: u64,
    /// Its length in bytes.
    pub length: usize,
    /// The label of its flow.
    pub flow: u32,
    /// Its own priority if it has one, or else its flow's.
    pub priority: i32,
}

/// A policy of your own, which orders the messages of the flows that choose it.
///
/// Its functions run on any thread, under the session's lock: they must be quick, and must not call the library.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct stratos_policy {
    /// `sizeof(stratos_policy)`
    pub size: usize,
    /// The name by which flows and settings choose it, in any letter case.
    pub name: *const c_char,
    /// Passed to the functions. It must last until the sessions that have the policy, and their flows, are freed.
    pub context: *mut c_void,
    /// The highest rank is served first. Flows of equal rank share bytes by weight.
    pub rank: Option<unsafe extern "C" fn(context: *mut c_void, message: *const stratos_policy_message) -> i64>,
    /// May be NULL. That, or a value that is no urgency, counts as STRATOS_URGENCY_NORMAL.
    pub urgency:
        Option<unsafe extern "C" fn(context: *mut c_void, message: *const stratos_policy_message) -> stratos_urgency>,
}

// SAFETY: it is a size and four pointers, which may be null.
unsafe impl Growing for stratos_policy {
    const NAME: &'static str = "stratos_policy";
    const FIRST_SIZE: usize = 40;
}

type Judge<T> = unsafe extern "C" fn(*mut c_void, *const stratos_policy_message) -> T;

#[derive(Clone)]
pub(crate) struct ForeignPolicy {
    name: String,
    context: Context,
    rank: Judge<i64>,
    urgency: Option<Judge<stratos_urgency>>,
}

impl ForeignPolicy {
    /// # Safety
    /// The header's rules hold for `policy`.
    pub unsafe fn new(policy: *const stratos_policy) -> Result<ForeignPolicy> {
        given((!policy.is_null()).then_some(()), "policy")?;
        // SAFETY: the caller's promise.
        let stratos_policy { name, context, rank, urgency, .. } = unsafe { growing(policy) }?;
        // SAFETY: the caller's promise.
        let name = unsafe { text(name, "name") }?.into();
        Ok(ForeignPolicy { name, context: Context::new(context), rank: given(rank, "rank")?, urgency })
    }

    fn ask<T>(&self, judge: Judge<T>, &Message { flow, tag, len, priority, .. }: &Message) -> T {
        let size = size_of::<stratos_policy_message>();
        // SAFETY: the program gave this function for this context, and keeps that alive.
        unsafe { judge(self.context.get(), &stratos_policy_message { size, tag, length: len, flow, priority }) }
    }
}

impl Policy for ForeignPolicy {
    fn name(&self) -> &str {
        &self.name
    }

    fn rank(&self, message: &Message) -> i64 {
        self.ask(self.rank, message)
    }

    fn urgency(&self, message: &Message) -> Urgency {
        match self.urgency.map_or(STRATOS_URGENCY_NORMAL, |urgency| self.ask(urgency, message)) {
            STRATOS_URGENCY_LOW => Urgency::Low,
            STRATOS_URGENCY_URGENT => Urgency::Urgent,
            _ => Urgency::Normal,
        }
    }
}
