//! The members of a collective, and how one is run.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use stratos::raw::Collective;
use stratos::{Flow, Group};

use crate::cast::{self, array, create, given, number, out};
use crate::flow::stratos_flow;
use crate::peer::stratos_peer;
use crate::request::{Owner, stratos_request};
use crate::result::{Result, free, guard, guard_or, stratos_result};

/// Peers in an order, this session among them, and the flow that carries their collectives, with its QoS.
///
/// Making one takes no message: each member makes its own, with the same members in the same order.
///
/// The members start the collectives of one flow in the same order, and agree on roots and lengths. An argument that is
/// wrong in itself is refused, and nothing starts. Each collective takes a `request`: with NULL it blocks, and else it
/// goes on in the background. Its buffers must not overlap, but where it says so one may be STRATOS_IN_PLACE.
pub struct stratos_group {
    group: Group,
    owner: Owner,
}

fn make(
    flow: Option<&stratos_flow>,
    group: Option<&mut MaybeUninit<*mut stratos_group>>,
    members: impl FnOnce(&Flow) -> Result<Group>,
) -> stratos_result {
    let make = || {
        let stratos_flow { flow, owner } = given(flow, "flow")?;
        Ok(stratos_group { group: members(flow)?, owner: owner.clone() })
    };
    guard(|| create(group, "group", make))
}

/// Runs an entry point that plans a collective: to its end, or in the background if there is a place for a request.
///
/// # Safety
/// The header's rules hold for the buffers of the plan.
#[inline]
pub(crate) unsafe fn perform<'g>(
    group: Option<&'g stratos_group>,
    request: Option<&mut MaybeUninit<stratos_request>>,
    plan: impl FnOnce(&'g Group) -> Result<Collective<'g>>,
) -> stratos_result {
    guard(|| {
        let request = request.map(|request| request.write(stratos_request::NULL));
        let stratos_group { group, owner } = given(group, "group")?;
        let collective = plan(group)?;
        match request {
            // SAFETY: the caller's promise.
            None => unsafe { collective.run() }?,
            // SAFETY: the caller's promise.
            Some(request) => *request = owner.plain(Some(unsafe { collective.start() }?)),
        }
        Ok(())
    })
}

/// Makes the group of all the ranks of the job, in which each member's index is its rank.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_group_all(
    flow: Option<&stratos_flow>,
    group: Option<&mut MaybeUninit<*mut stratos_group>>,
) -> stratos_result {
    make(flow, group, |flow| Ok(Group::all(flow)?))
}

/// Makes a group of some ranks of the job, in this order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_group_of_ranks(
    flow: Option<&stratos_flow>,
    ranks: *const c_int,
    count: usize,
    group: Option<&mut MaybeUninit<*mut stratos_group>>,
) -> stratos_result {
    make(flow, group, |flow| {
        // SAFETY: the header's rules.
        let ranks = unsafe { array(ranks, count, "ranks") }?.iter().map(|&rank| cast::index(rank, "ranks[i]"));
        Ok(Group::of_ranks(flow, ranks.collect::<Result<Vec<_>>>()?)?)
    })
}

/// Makes a group of any peers, in this order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stratos_group_of_peers(
    flow: Option<&stratos_flow>,
    peers: *const stratos_peer,
    count: usize,
    group: Option<&mut MaybeUninit<*mut stratos_group>>,
) -> stratos_result {
    make(flow, group, |flow| {
        // SAFETY: the header's rules.
        let peers = unsafe { array(peers, count, "peers") }?.iter().map(|peer| peer.get());
        Ok(Group::of_peers(flow, peers.collect::<Result<Vec<_>>>()?)?)
    })
}

/// Makes a group with the same members as another, on another flow of their session.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_group_on(
    flow: Option<&stratos_flow>,
    members: Option<&stratos_group>,
    group: Option<&mut MaybeUninit<*mut stratos_group>>,
) -> stratos_result {
    make(flow, group, |flow| Ok(given(members, "members")?.group.on(flow)?))
}

/// Frees a group, which may be NULL. Its collectives go on.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_group_free(group: Option<Box<stratos_group>>) {
    free(group);
}

/// Gives the number of members, or -1 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_group_size(group: Option<&stratos_group>) -> c_int {
    guard_or(-1, || Ok(number(given(group, "group")?.group.size())))
}

/// Gives this session's place among the members, from 0, or -1 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_group_index(group: Option<&stratos_group>) -> c_int {
    guard_or(-1, || Ok(number(given(group, "group")?.group.index())))
}

/// Gives the index of a peer, or -1 if it is not a member.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_group_index_of(group: Option<&stratos_group>, peer: stratos_peer) -> c_int {
    guard_or(-1, || Ok(number(given(group, "group")?.group.index_of(peer.get()?))))
}

/// Finds the member at an index.
#[unsafe(no_mangle)]
pub extern "C" fn stratos_group_peer(
    group: Option<&stratos_group>,
    index: c_int,
    peer: Option<&mut MaybeUninit<stratos_peer>>,
) -> stratos_result {
    guard(|| {
        let peer = out(peer, "peer", stratos_peer::NONE)?;
        *peer = given(group, "group")?.group.peer(cast::index(index, "index")?)?.into();
        Ok(())
    })
}
