//! The trait that every driver implements.

use std::io;
use std::os::fd::BorrowedFd;

use crate::{Lane, Link};

/// A driver's number for a link. Numbers are small, and one is used again only after [`Driver::close`] has succeeded.
pub type LinkId = usize;

/// Opens links of one kind, and says which of them need attention.
pub trait Driver: Send {
    /// The name by which settings and addresses know the driver.
    fn name(&self) -> &'static str;

    /// What another process needs to reach this one: printable, with no space, `/`, `=` or `;`.
    fn address(&self) -> String;

    /// The ways to reach `address` from here, best first. There are none if this driver cannot.
    fn routes(&self, address: &str) -> Vec<String>;

    /// The routes for further links to `address`, beside one that is open along `taken`. They are best first, and each
    /// has a card of its own at both ends.
    fn other_routes(&self, _address: &str, _taken: &str) -> Vec<String> {
        Vec::new()
    }

    /// The names of the rails, by [`Profile::rail`](crate::Profile::rail). A card's is the system's name for it.
    fn rails(&self) -> Vec<String> {
        vec![self.name().into()]
    }

    /// Starts to open a link along a route. A [`LinkEvent`] gives the outcome.
    fn dial(&mut self, route: &str) -> io::Result<LinkId>;

    /// Accepts at most this many more connections, until it is told again. The others are left waiting.
    fn set_room(&mut self, _connections: usize) {}

    /// Adds what has happened to `events`.
    fn poll(&mut self, effort: Effort, events: &mut Events);

    /// A descriptor that is readable when an armed driver has something to report.
    fn descriptor(&self) -> Option<BorrowedFd<'_>>;

    /// Prepares to sleep on the descriptor. Gives false if there is already something to report.
    fn arm(&mut self, _wake: Wake) -> bool {
        true
    }

    /// Wakes the peer of an open link, after what has been committed, even if it sleeps with [`Wake::Roused`].
    fn rouse(&mut self, _link: LinkId) {}

    /// Undoes [`Driver::arm`], whatever that gave.
    fn disarm(&mut self) {}

    /// Ends a link, or a dial. Gives false, and must be called again, while the peer may still touch a region.
    fn close(&mut self, link: LinkId) -> bool;
}

/// How hard a poll looks. A driver may always look harder than it is asked to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// The caller is spinning and will be back at once, so a system call for quiet links can be put off.
    Spin,
    /// Every open link.
    Links,
    /// New links and dead peers too.
    All,
}

/// What makes an armed driver's descriptor readable. A driver may always wake for more than it is asked to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    /// New links, dead peers, and a peer's [`Driver::rouse`].
    Roused = 1,
    /// Any frame, and any new room, too.
    Always = 2,
}

/// What polls have found.
#[derive(Default)]
pub struct Events {
    /// Links that came in, opened or failed. These come before `ready`.
    pub links: Vec<LinkEvent>,
    /// Lanes to serve.
    pub ready: Vec<(LinkId, Ready)>,
    /// A poll of an armed driver has used up a wake-up. Only the caller clears this.
    pub roused: bool,
    /// A driver has work that its descriptor will not tell of, and wants a poll of [`Effort::All`] before long. Only
    /// the caller clears this.
    pub stuck: bool,
}

/// What has become of a link, whichever side dialled. Its number stays taken until it is closed.
pub enum LinkEvent {
    /// Someone has dialled in, and holds a descriptor. A driver whose links open at once need not say so.
    Accepted(LinkId),
    /// The link can carry frames. Nothing is known yet of who is at its other end.
    Opened(LinkId, Box<Link>),
    /// It will not open; or it was open, and its lanes end with what they hold now.
    Failed(LinkId, io::Error),
}

/// The lanes of one link that are worth a try.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ready(u8);

impl Ready {
    /// Whether no lane is ready.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Adds, if `ready`, that `lane` has bytes or has ended. The caller reads until it is told there is nothing more.
    #[inline]
    pub fn with_read(self, lane: Lane, ready: bool) -> Ready {
        Ready(self.0 | u8::from(ready) << lane as u8)
    }

    /// Adds, if `ready`, that `lane`, which was full, may have room. It may be said only once, until a write fails
    /// again.
    #[inline]
    pub fn with_write(self, lane: Lane, ready: bool) -> Ready {
        Ready(self.0 | u8::from(ready) << (2 + lane as u8))
    }

    /// Whether to read `lane`.
    #[inline]
    pub fn can_read(self, lane: Lane) -> bool {
        self.0 & 1 << lane as u8 != 0
    }

    /// Whether to write to `lane` again.
    #[inline]
    pub fn can_write(self, lane: Lane) -> bool {
        self.0 & 4 << lane as u8 != 0
    }
}
