//! The events that each subscriber has yet to take, and the requests that watch for them.

use std::collections::VecDeque;

use super::requests::Stage;
use super::{Core, RequestId, SELF};
use crate::data::Layout;
use crate::observe::log;
use crate::{Error, Event, Result, Status};

pub(crate) type SubscriptionId = usize;

/// At most one of the two has any.
pub(super) struct Subscription {
    events: VecDeque<Event>,
    watchers: Vec<RequestId>,
}

impl Core {
    /// Adds a subscription, in which the peers that are linked now have just joined.
    pub fn subscribe(&mut self) -> SubscriptionId {
        let linked = self.peers[SELF as usize + 1..].iter().filter(|state| state.is_linked());
        let events = linked.map(|state| Event::Joined { peer: state.handle }).collect();
        self.subscriptions.insert(Subscription { events, watchers: Vec::new() })
    }

    pub fn unsubscribe(&mut self, id: SubscriptionId) {
        let watchers = self.subscriptions.remove(id).watchers;
        watchers.into_iter().for_each(|request| self.end_watch(request, Err(Error::Cancelled)));
    }

    /// Fails if there is no event and none can come.
    pub fn has_event(&self, id: SubscriptionId) -> Result<bool> {
        if self.subscriptions[id].events.is_empty() { self.check_open(None).map(|()| false) } else { Ok(true) }
    }

    pub fn take_event(&mut self, id: SubscriptionId) -> Result<Option<Event>> {
        self.has_event(id).map(|_| self.subscriptions[id].events.pop_front())
    }

    /// Makes a request that ends once the subscription has an event.
    pub fn watch_events(&mut self, id: SubscriptionId) -> RequestId {
        let (flow, status) = (self.flows.hidden(), Status { peer: self.peer_handle(SELF), tag: 0, len: 0 });
        let request = self.new_request(flow, status, Layout::default(), Stage::Watching(id));
        self.requests.set_aside();
        match self.has_event(id) {
            Ok(false) => self.subscriptions[id].watchers.push(request),
            answer => self.end_watch(request, answer.map(drop)),
        }
        request
    }

    pub(super) fn cancel_watch(&mut self, id: SubscriptionId, request: RequestId) {
        self.subscriptions[id].watchers.retain(|&other| other != request);
        self.end_watch(request, Err(Error::Cancelled));
    }

    /// Tells every subscriber, unless the event is about the session itself or comes after its close.
    pub(super) fn publish(&mut self, event: Event) {
        if event.peer().index != SELF && !self.closing {
            match &event {
                Event::Joined { peer } => log::event!(info, rank = self.rank(), "{peer} has joined"),
                Event::Left { peer } => log::event!(info, rank = self.rank(), "{peer} has left"),
                Event::Failed { peer, cause } => log::event!(warn, rank = self.rank(), "{peer} has failed: {cause}"),
            }
            self.subscriptions.iter_mut().for_each(|(_, each)| each.events.push_back(event.clone()));
            self.end_all_watches(Ok(()));
        }
    }

    pub(super) fn end_all_watches(&mut self, result: Result<()>) {
        let watchers: Vec<_> = self.subscriptions.iter_mut().flat_map(|(_, each)| each.watchers.drain(..)).collect();
        watchers.into_iter().for_each(|request| self.end_watch(request, result.clone()));
    }

    fn end_watch(&mut self, request: RequestId, result: Result<()>) {
        self.requests.take_up();
        match result {
            Ok(()) => self.complete(request),
            Err(error) => self.fail(request, error),
        }
    }
}
