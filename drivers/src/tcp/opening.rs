//! From a dial or an accepted connection to an open link.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use rustix::event::epoll::EventFlags;
use socket2::Socket;

use super::lanes::{Connection, TcpReceiver, TcpSender};
use super::preamble::{self, Preamble};
use super::{PULSE, State, Tcp, epoll_token, pulse, setup};
use crate::door::refused;
use crate::fork::Private;
use crate::system::{invalid, random_bytes};
use crate::{Driver, Events, Lane, Link, LinkEvent, LinkId};

impl Tcp {
    pub(super) fn start_dial(&mut self, address: SocketAddr) -> io::Result<LinkId> {
        let source = self.source_for(address)?;
        let connect = || setup::connect(source, address, self.peer_timeout);
        let mut sockets = vec![connect()?, connect()?];
        if !setup::is_on_this_host(&sockets[0], address)? {
            sockets.push(connect()?);
        }
        for (index, socket) in sockets.iter().enumerate() {
            self.epoll.add(socket, epoll_token(self.links.vacant_key(), index), EventFlags::OUT)?;
        }
        Ok(self.links.insert(State::Dialling { sockets, token: random_bytes()?, connected: [false; 3] }))
    }

    pub(super) fn accept(&mut self, events: &mut Events) {
        let mut admitted = Vec::new();
        for door in &mut self.doors {
            door.set_room(self.room - admitted.len());
            admitted.append(&mut door.admit(events));
        }
        self.set_room(self.room - admitted.len());
        // Each door takes its turn at being first to the room.
        self.doors.rotate_left(1);
        for socket in admitted {
            // A dialler that is accepted and then dropped learns it from its socket.
            if self.epoll.add(&socket, epoll_token(self.links.vacant_key(), 0), EventFlags::IN).is_ok() {
                events
                    .links
                    .push(LinkEvent::Accepted(self.links.insert(State::Accepted { socket, so_far: Vec::new() })));
            }
        }
    }

    /// Takes a link that is not yet open one step further, as one of its connections is ready.
    pub(super) fn advance(&mut self, id: LinkId, index: usize, events: &mut Events) {
        let advanced = match &mut self.links[id] {
            State::Dialling { .. } => self.advance_dial(id, index, events),
            State::Accepted { socket, so_far } => match Preamble::read(socket, so_far) {
                Ok(Some(preamble)) => self.gather(id, &preamble, events),
                other => other.map(drop),
            },
            // These connections are watched only for their end.
            State::Gathering { .. } => Err(io::ErrorKind::ConnectionAborted.into()),
            State::Open { .. } | State::Failed => Ok(()),
        };
        if let Err(error) = advanced {
            let was_refused = matches!(self.detach(id), State::Dialling { sockets, .. }
                if sockets.iter().any(|socket| preamble::holds_refusal(socket)));
            events.links.push(LinkEvent::Failed(id, if was_refused { refused() } else { error }));
        }
    }

    fn advance_dial(&mut self, id: LinkId, index: usize, events: &mut Events) -> io::Result<()> {
        let State::Dialling { sockets, token, connected } = &mut self.links[id] else { return Ok(()) };
        let (socket, count) = (&sockets[index], sockets.len());
        if !std::mem::replace(&mut connected[index], true) {
            Preamble { index, count, token: *token }.send(socket)?;
            self.epoll.modify(socket, epoll_token(id, index), EventFlags::IN)?;
            // The other end may take any time to answer, so long as its host is there.
            if index == PULSE {
                pulse::start(socket, self.peer_timeout)?;
            }
        } else if preamble::read_answer(socket)? {
            if index > 0 || connected[..count].contains(&false) {
                return Err(invalid("it is not a Stratos session"));
            } else if let State::Dialling { sockets, .. } = self.detach(id) {
                self.open(id, sockets, events)?;
            }
        }
        Ok(())
    }

    /// Puts a connection with the others of its link, which go on under the number of this, the latest.
    fn gather(&mut self, id: LinkId, preamble: &Preamble, events: &mut Events) -> io::Result<()> {
        let &Preamble { index, count, token } = preamble;
        let State::Accepted { socket, .. } = self.detach(id) else { return Ok(()) };
        let mut sockets: Vec<_> = (0..count).map(|_| None).collect();
        if let Some(&earlier) = self.gathering.get(&token)
            && let State::Gathering { sockets: so_far, .. } = self.detach(earlier)
        {
            events.links.push(LinkEvent::Failed(earlier, io::ErrorKind::AlreadyExists.into()));
            sockets = so_far;
        }
        if sockets.len() != count || sockets[index].replace(socket).is_some() {
            return Err(invalid("the connections of a link do not agree"));
        }
        if sockets.iter().all(Option::is_some) {
            let sockets: Vec<_> = sockets.into_iter().flatten().collect();
            preamble::send_answer(&sockets[0])?;
            return self.open(id, sockets, events);
        }
        for socket in sockets.iter().flatten() {
            self.epoll.add(socket, epoll_token(id, 0), EventFlags::RDHUP)?;
        }
        self.gathering.insert(token, id);
        self.links[id] = State::Gathering { sockets, token };
        Ok(())
    }

    fn open(&mut self, id: LinkId, mut sockets: Vec<Private<Socket>>, events: &mut Events) -> io::Result<()> {
        let pulse = sockets.split_off(PULSE).pop();
        let profile = self.cards.profile(pulse.as_ref().map(|pulse| setup::local_ip(pulse)).transpose()?);
        if let Some(pulse) = &pulse {
            pulse::start(pulse, self.peer_timeout)?;
            // An error is reported unasked.
            self.epoll.add(pulse, epoll_token(id, PULSE), EventFlags::empty())?;
        }
        let lanes = Lane::BOTH.map(|lane| {
            let token = epoll_token(id, lane as usize);
            Arc::new(Connection { socket: sockets.remove(0), epoll: self.epoll.clone(), token })
        });
        self.links[id] = State::Open { lanes: lanes.clone(), pulse };
        for connection in &lanes {
            setup::tune(&connection.socket)?;
            self.epoll.add(&connection.socket, connection.token, EventFlags::IN)?;
        }
        let link = Link {
            profile,
            senders: lanes.clone().map(|connection| Box::new(TcpSender::new(connection)) as _),
            receivers: Lane::BOTH.map(|lane| Box::new(TcpReceiver::new(lanes[lane as usize].clone(), lane)) as _),
            regions: None,
        };
        events.links.push(LinkEvent::Opened(id, Box::new(link)));
        Ok(())
    }
}
