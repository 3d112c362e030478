//! Tells the session's observer what happens to messages. With none, each of these is one test.

use super::{Core, FlowId, PeerId, RequestId, Way};
use crate::observe::{Message, Turn};

impl Core {
    /// A message has taken the small path.
    #[inline(always)]
    pub(super) fn observe_pass(&mut self, way: Way, label: u32, peer: PeerId, tag: u64, len: usize) {
        #[cold]
        #[inline(never)]
        fn tell(core: &mut Core, way: Way, flow: u32, peer: PeerId, tag: u64, len: usize) {
            let (state, Some(observer)) = (&core.peers[peer as usize], &mut core.observer) else { return };
            observer.pass(Message { flow, peer: state.handle, tag, len, way }, state.links.first.rail(), &core.clock);
        }
        if self.observer.is_some() {
            tell(self, way, label, peer, tag, len);
        }
    }

    /// A send has been posted, or a receive matched.
    #[inline(always)]
    pub(super) fn observe_begin(&mut self, way: Way, id: RequestId) {
        #[cold]
        #[inline(never)]
        fn tell(core: &mut Core, way: Way, id: RequestId) {
            let (request, Some(observer)) = (core.requests.get(id), &mut core.observer) else { return };
            let (flow, crate::Status { peer, tag, len }) = (core.flows[request.flow].label, request.status);
            observer.begin(id, Message { flow, peer, tag, len, way }, (core.clock)());
        }
        if self.observer.is_some() {
            tell(self, way, id);
        }
    }

    #[inline(always)]
    pub(super) fn observe(&mut self, id: RequestId, turn: impl FnOnce(&mut Core) -> Turn) {
        #[cold]
        #[inline(never)]
        fn tell(core: &mut Core, id: RequestId, turn: Turn) {
            let Some(observer) = &mut core.observer else { return };
            observer.follow(id, turn, &core.clock);
        }
        if self.observer.is_some() {
            let turn = turn(self);
            tell(self, id, turn);
        }
    }

    /// A flow has been given a QoS, or a name.
    pub(super) fn observe_flow(&mut self, flow: FlowId, qos: &crate::Qos) {
        let state = &self.flows[flow];
        crate::observe::log::event!(debug, rank = self.rank(), "flow {} has the QoS {}", state.label, qos.summary());
        if let Some(observer) = &mut self.observer {
            observer.describe(state.label, qos.summary(), state.asked.communicator.clone());
        }
    }

    /// This session's, for the log.
    pub fn rank(&self) -> u32 {
        self.peer_handle(super::SELF).rank
    }
}
