//! One lane of the side channel, which is a `tcp` link whose frames are records.

use std::collections::VecDeque;
use std::io;

use super::wire::Record;
use crate::system::invalid;
use crate::{Receiver, Sender};

pub(super) struct Side {
    sender: Box<dyn Sender>,
    receiver: Box<dyn Receiver>,
    /// Records that the socket had no room for, and whether it has part of one more.
    queue: VecDeque<Vec<u8>>,
    is_midway: bool,
    /// A write has failed. It is a read that reports the end, after all that has come.
    is_mute: bool,
    has_ended: bool,
    /// It is to be read until it has no more.
    pub is_readable: bool,
}

impl Side {
    pub fn new(sender: Box<dyn Sender>, receiver: Box<dyn Receiver>) -> Side {
        let queue = VecDeque::new();
        Side { sender, receiver, queue, is_midway: false, is_mute: false, has_ended: false, is_readable: false }
    }

    /// A record replaces one of its kind that is still queued, so repeats are to be said only when it `is_clear`.
    pub fn say(&mut self, record: Record<'_>) {
        let bytes = record.to_bytes();
        self.queue.retain(|queued| queued[0] != bytes[0]);
        self.queue.push_back(bytes);
        self.flush();
    }

    pub fn flush(&mut self) {
        while !self.is_mute {
            if !self.is_midway {
                let Some(bytes) = self.queue.front() else { return };
                let Some(mut head) = self.sender.reserve(bytes.len(), 0) else { return };
                head.put_bytes(bytes);
                self.queue.pop_front();
            }
            let committed = self.sender.commit(&[]);
            (self.is_midway, self.is_mute) = (matches!(committed, Ok(false)), committed.is_err());
            if self.is_midway {
                return;
            }
        }
    }

    /// Whether the kernel has taken all that was said.
    pub fn is_clear(&self) -> bool {
        !self.is_mute && !self.is_midway && self.queue.is_empty()
    }

    /// Whether all that was said would still arrive if this process ended now.
    pub fn is_settled(&self) -> bool {
        self.is_clear() && self.sender.is_settled()
    }

    pub fn has_unread(&self) -> bool {
        self.is_readable || self.receiver.has_unreported()
    }

    /// Reads the next record into `bytes`, and gives whether there was one. It gives one error at most.
    pub fn hear(&mut self, bytes: &mut Vec<u8>) -> io::Result<bool> {
        if self.has_ended {
            self.is_readable = false;
            return Ok(false);
        }
        let heard = self.receiver.head().and_then(|frame| match frame {
            Some(frame) if frame.payload > 0 => Err(invalid("a record has a payload")),
            Some(mut frame) => {
                bytes.resize(frame.head.len(), 0);
                frame.head.copy_to(bytes);
                Ok(true)
            }
            None => Ok(false),
        });
        (self.is_readable, self.has_ended) = (matches!(heard, Ok(true)), heard.is_err());
        heard
    }
}
