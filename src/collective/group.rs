//! The members of a collective.

use std::fmt;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::algorithms::{Move, moves};
use crate::{Error, Flow, Peer, Result};

/// A failure names its member in the spare bits of a tag.
const MAX_MEMBERS: usize = 1 << 22;

/// Peers in an order, this session among them, and the flow that carries their collectives.
///
/// ```
/// use stratos::{Group, Op, Priority, Qos, Session};
///
/// let session = Session::from_env()?;
/// let world = Group::all(&session.flow(0, Qos::priority(Priority::HIGH))?)?;
///
/// let mut residual = 0.25_f64;
/// world.allreduce_in_place(&mut residual, Op::max()).run()?; // blocks, and may borrow
///
/// let totals = world.allreduce_in_place(vec![1_u64; 1000], Op::sum()).start()?; // goes on in the background
/// assert_eq!(totals.wait()?.1[0], world.size() as u64);
/// # Ok::<(), stratos::Error>(())
/// ```
///
/// Making a group takes no message, and each member makes its own, with the same members in the same order.
///
/// Collectives have the flow's QoS, and no receive or probe on the flow sees their messages. **The members start the
/// collectives of one flow in the same order**, whatever their groups, so give each thread a flow of its own. Any number
/// may be under way at once. The members must agree on roots and lengths: if they do not, the collective fails or hangs,
/// and the flow is unfit for more.
///
/// If a member has gone, the collective ends at all the others. It fails at those whose results needed that member,
/// and maybe at others, with [`Error::PeerFailed`], [`Error::PeerLeft`] or [`Error::MemberFailed`]. Their outputs then hold
/// anything. Closing a session gives up its collectives.
#[derive(Clone)]
pub struct Group {
    flow: Flow,
    members: Arc<Members>,
}

struct Members {
    /// This session's.
    index: usize,
    /// A rank's address is looked up only when it is first needed.
    peers: Box<[OnceLock<Peer>]>,
    naming: Naming,
    doubling: OnceLock<Vec<(Move, usize)>>,
}

/// The maps give the members' indices.
enum Naming {
    WholeJob,
    Ranks(Vec<usize>, FxHashMap<usize, usize>),
    Peers(FxHashMap<Peer, usize>),
}

/// Numbers the members, and gives the index of `this` one.
fn indices<M: Copy + Eq + std::hash::Hash>(members: &[M], this: M) -> Result<(FxHashMap<M, usize>, usize)> {
    let indices: FxHashMap<_, _> = members.iter().copied().zip(0..).collect();
    match indices.get(&this) {
        _ if indices.len() < members.len() => Err(Error::invalid("a group cannot have the same member twice")),
        Some(&index) => Ok((indices, index)),
        None => Err(Error::invalid("a group must include the session that makes it")),
    }
}

impl Group {
    /// All the ranks of the job, so that each member's index is its rank.
    pub fn all(flow: &Flow) -> Result<Group> {
        let job = &flow.shared.job;
        Group::new(flow, job.rank as usize, (0..job.size).map(|_| OnceLock::new()), Naming::WholeJob)
    }

    /// Some ranks of the job, in this order.
    pub fn of_ranks(flow: &Flow, ranks: impl IntoIterator<Item = usize>) -> Result<Group> {
        let ranks: Vec<_> = ranks.into_iter().take(MAX_MEMBERS + 1).collect();
        ranks.iter().try_for_each(|&rank| flow.shared.check_rank(rank))?;
        let (indices, index) = indices(&ranks, flow.shared.job.rank as usize)?;
        Group::new(flow, index, (0..ranks.len()).map(|_| OnceLock::new()), Naming::Ranks(ranks, indices))
    }

    /// Any peers, in this order. The session's own is `session.peer(session.rank())`.
    pub fn of_peers(flow: &Flow, peers: impl IntoIterator<Item = Peer>) -> Result<Group> {
        let peers: Vec<_> = peers.into_iter().take(MAX_MEMBERS + 1).collect();
        let engine = flow.shared.lock();
        // One that has gone is a member all the same.
        for &peer in &peers {
            if let Err(foreign @ Error::Invalid { .. }) = engine.core.peer_id(peer) {
                return Err(foreign);
            }
        }
        drop(engine);
        let (indices, index) = indices(&peers, flow.shared.this)?;
        Group::new(flow, index, peers.into_iter().map(OnceLock::from), Naming::Peers(indices))
    }

    fn new(
        flow: &Flow,
        index: usize,
        peers: impl ExactSizeIterator<Item = OnceLock<Peer>>,
        naming: Naming,
    ) -> Result<Group> {
        if peers.len() > MAX_MEMBERS {
            return Err(Error::invalid(format!("a group has at most {MAX_MEMBERS} members")));
        }
        let members = Members { index, peers: peers.collect(), naming, doubling: OnceLock::new() };
        Ok(Group { flow: flow.clone(), members: Arc::new(members) })
    }

    /// The same members on another flow of the session.
    pub fn on(&self, flow: &Flow) -> Result<Group> {
        if !Arc::ptr_eq(&flow.shared, &self.flow.shared) {
            return Err(Error::invalid("the flow and the group belong to different sessions"));
        }
        Ok(Group { flow: flow.clone(), members: self.members.clone() })
    }

    /// The flow that carries the group's collectives.
    #[inline]
    pub fn flow(&self) -> &Flow {
        &self.flow
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> usize {
        self.members.peers.len()
    }

    /// This session's place among them, from 0.
    #[inline]
    pub fn index(&self) -> usize {
        self.members.index
    }

    /// The member at `index`.
    #[inline]
    pub fn peer(&self, index: usize) -> Result<Peer> {
        self.known_peer(index).map_or_else(|| self.look_up(index), |&peer| Ok(peer))
    }

    /// As [`peer`](Group::peer), if there is such a member and that would not have to ask the launcher for its address.
    #[inline]
    pub(crate) fn known_peer(&self, index: usize) -> Option<&Peer> {
        self.members.peers.get(index)?.get()
    }

    #[cold]
    fn look_up(&self, index: usize) -> Result<Peer> {
        self.check_member(index)?;
        let rank = if let Naming::Ranks(ranks, _) = &self.members.naming { ranks[index] } else { index };
        let peer = self.flow.shared.peer(rank)?;
        Ok(*self.members.peers[index].get_or_init(|| peer))
    }

    /// This member's moves in recursive doubling, once the peers that they name are known.
    #[inline]
    pub(super) fn doubling(&self) -> Result<&[(Move, usize)]> {
        self.members.doubling.get().map_or_else(|| self.prepare_doubling(), |moves| Ok(moves))
    }

    #[cold]
    fn prepare_doubling(&self) -> Result<&[(Move, usize)]> {
        let moves = moves(self.size(), self.index());
        moves.iter().try_for_each(|&(_, member)| self.peer(member).map(drop))?;
        Ok(self.members.doubling.get_or_init(|| moves))
    }

    /// The index of a peer, if it is a member.
    pub fn index_of(&self, peer: Peer) -> Option<usize> {
        match &self.members.naming {
            _ if peer.session != self.flow.shared.this.session => None,
            Naming::Peers(indices) => indices.get(&peer).copied(),
            // A rank that the session first met by its address does not carry its number.
            _ if peer.rank().is_none() => self.members.peers.iter().position(|member| member.get() == Some(&peer)),
            Naming::WholeJob => peer.rank(),
            Naming::Ranks(_, indices) => indices.get(&peer.rank()?).copied(),
        }
    }

    pub(crate) fn check_member(&self, index: usize) -> Result<()> {
        if index < self.size() {
            return Ok(());
        }
        Err(Error::invalid(format!("there is no member {index} in a group of {}", self.size())))
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group")
            .field("flow", &self.flow.label)
            .field("index", &self.index())
            .field("size", &self.size())
            .finish()
    }
}
