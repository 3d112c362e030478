//! The first bytes on a connection, by which those of one link find each other, and the answer to them.

use std::io::{self, Read};

use socket2::Socket;

use crate::door::refused;
use crate::system::{hung_up, invalid};

/// Changes with the framing.
const MAGIC: [u8; 8] = *b"STRTCP01";
const LEN: usize = MAGIC.len() + 2 + size_of::<Token>();

/// Answers the first connection of a link, once all have come.
const JOINED: u8 = 1;

/// Answers any connection for which there is no descriptor.
pub(super) const REFUSAL: &[u8] = &[2];

/// A random number that the connections of a link share.
pub(super) type Token = [u8; 16];

pub(super) struct Preamble {
    /// Which of the link's connections this is, and how many it has: 2, or 3 with a pulse.
    pub index: usize,
    pub count: usize,
    pub token: Token,
}

impl Preamble {
    /// Sends it on a socket whose `connect` has ended.
    pub fn send(&self, socket: &Socket) -> io::Result<()> {
        if let Some(error) = socket.take_error()? {
            return Err(error);
        }
        send(socket, &[&MAGIC[..], &[self.index as u8, self.count as u8], &self.token].concat())
    }

    /// Reads on in one, and gives it once it is whole.
    pub fn read(socket: &Socket, so_far: &mut Vec<u8>) -> io::Result<Option<Preamble>> {
        let mut bytes = [0; LEN];
        let count = read(socket, &mut bytes[so_far.len()..])?;
        so_far.extend_from_slice(&bytes[so_far.len()..][..count]);
        Preamble::parse(so_far)
    }

    fn parse(bytes: &[u8]) -> io::Result<Option<Preamble>> {
        match bytes.split_at(MAGIC.len().min(bytes.len())) {
            (start, _) if MAGIC.starts_with(start) && bytes.len() < LEN => Ok(None),
            (magic, &[index, count @ (2 | 3), ref token @ ..]) if magic == MAGIC && index < count => {
                Ok(token.try_into().ok().map(|token| Preamble { index: index.into(), count: count.into(), token }))
            }
            _ => Err(invalid("not a Stratos connection")),
        }
    }
}

pub(super) fn send_answer(socket: &Socket) -> io::Result<()> {
    send(socket, &[JOINED])
}

/// Gives whether the other end has said that it has all the link's connections.
pub(super) fn read_answer(socket: &Socket) -> io::Result<bool> {
    let mut answer = [0];
    match read(socket, &mut answer)? {
        0 => Ok(false),
        _ if answer == [JOINED] => Ok(true),
        _ if answer == REFUSAL => Err(refused()),
        _ => Err(invalid("it is not a Stratos session")),
    }
}

/// Whether a connection holds a refusal, which then explains whatever has gone wrong on the link.
pub(super) fn holds_refusal(socket: &Socket) -> bool {
    let mut answer = [0];
    read(socket, &mut answer).is_ok() && answer == REFUSAL
}

fn send(socket: &Socket, bytes: &[u8]) -> io::Result<()> {
    let sent = socket.send_with_flags(bytes, libc::MSG_NOSIGNAL)?;
    if sent == bytes.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
}

fn read(mut socket: &Socket, into: &mut [u8]) -> io::Result<usize> {
    match socket.read(into) {
        Ok(0) => Err(hung_up()),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(0),
        other => other,
    }
}
