//! The models' source. Like shared memory, it makes its descriptor readable only when armed, and then only once.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use loom::thread::{self, JoinHandle};

use super::kernel;
use crate::{Grade, Guard, Interest, Look, Polled, Server, Source, Waiter};

/// The letter that no caller waits for. Reading it leaves a chore for the background thread.
pub const LEFT: u64 = 9;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// It can wait for the program's next call.
    Plain,
    /// It ends any sleep.
    Pressing,
    /// Plain, and the poll releases the lock to read it.
    Bulky,
    /// Bulky, but other polls meanwhile find the source idle.
    Hidden,
}

/// What a peer can reach without the lock.
#[derive(Default)]
struct Wire {
    letters: RefCell<Vec<(u64, Kind)>>,
    wanted: Cell<Option<Interest>>,
}

#[derive(Default)]
pub struct Mailbox {
    wire: Rc<Wire>,
    /// The keys of the letters that have been read.
    pub read: Vec<u64>,
    /// It is busy until it has read `LEFT`.
    pub expecting: bool,
    pub chore_done: bool,
    /// Letters that are being read without the lock.
    in_hand: u32,
    pub armed: bool,
    /// A poll has used up the wake-up, so it has to be armed afresh.
    spent: bool,
}

impl Mailbox {
    pub fn has_chore(&self) -> bool {
        self.is_over(LEFT) && !self.chore_done
    }
}

impl Source for Mailbox {
    fn news(&self) -> u64 {
        self.read.len() as u64
    }

    fn is_over(&self, key: u64) -> bool {
        self.read.contains(&key)
    }

    fn is_busy(&self) -> bool {
        self.spent || self.has_chore() || (self.expecting && !self.is_over(LEFT))
    }

    fn arm(&mut self, interest: Interest) -> Option<Duration> {
        assert!(!std::mem::replace(&mut self.armed, true), "armed twice");
        kernel::call(|_| self.wire.wanted.set(Some(interest)));
        // A distant limit, like a real source's, replaces whatever the timer was set to.
        Some(if self.wire.letters.borrow().is_empty() && !self.has_chore() { kernel::NEVER } else { Duration::ZERO })
    }

    fn disarm(&mut self) {
        assert!(std::mem::take(&mut self.armed), "disarmed twice");
        kernel::call(|_| self.wire.wanted.set(None));
        self.spent = false;
    }
}

/// Reads one letter, if there is one.
pub fn poll(mailbox: &mut Guard<'_, Mailbox>, look: Look) -> Polled {
    if kernel::call(|kernel| look == Look::Thorough && std::mem::take(&mut kernel.readable)) {
        mailbox.spent |= mailbox.armed;
    }
    let Some((key, kind)) = mailbox.wire.letters.borrow_mut().pop() else {
        return if mailbox.in_hand > 0 { Polled::Held } else { Polled::Idle };
    };
    let (long, held) = (matches!(kind, Kind::Bulky | Kind::Hidden), u32::from(kind == Kind::Bulky));
    if long {
        mailbox.in_hand += held;
        mailbox.unlocked(kernel::step);
        mailbox.in_hand -= held;
    }
    mailbox.read.push(key);
    if long { Polled::Long } else { Polled::Short }
}

pub fn wait_for(mailbox: &mut Guard<'_, Mailbox>, key: u64, grade: Grade) {
    assert!(mailbox.wait(Waiter { grade, key: Some(key), deadline: None }, |mailbox, look| {
        let polled = poll(mailbox, look);
        if mailbox.is_over(key) { Polled::Done } else { polled }
    }));
}

/// A server, and the peer's end of its source.
#[derive(Clone)]
pub struct Rig {
    pub server: Rc<Server<Mailbox>>,
    wire: Rc<Wire>,
}

impl Rig {
    pub fn new() -> Rig {
        let mailbox = Mailbox::default();
        Rig { wire: mailbox.wire.clone(), server: Rc::new(Server::new(mailbox, Vec::new()).unwrap()) }
    }

    pub fn send(&self, key: u64, kind: Kind) {
        kernel::call(|kernel| {
            self.wire.letters.borrow_mut().insert(0, (key, kind));
            if kind == Kind::Pressing || self.wire.wanted.get() == Some(Interest::All) {
                kernel.readable |= self.wire.wanted.take().is_some();
            }
        });
    }

    pub fn wait_for(&self, key: u64, grade: Grade) {
        wait_for(&mut self.server.lock(), key, grade);
    }

    pub fn spawn(&self, work: impl FnOnce(&Rig) + 'static) -> JoinHandle<()> {
        let rig = self.clone();
        thread::spawn(move || work(&rig))
    }

    pub fn waiter(&self, key: u64, grade: Grade) -> JoinHandle<()> {
        self.spawn(move |rig| rig.wait_for(key, grade))
    }

    /// Returns once a thread has armed the source, and so is asleep or about to be.
    pub fn until_armed(&self) {
        let wire = self.wire.clone();
        kernel::sleep_until(move |_| wire.wanted.get().is_some());
    }

    /// Checks that nothing is left that would cut the next sleep short.
    pub fn assert_at_rest(&self) {
        assert!(!self.server.lock().armed, "the source is still armed");
        assert_eq!(kernel::with(|kernel| kernel.alarms), [0; 3], "an alarm still rings");
    }
}
