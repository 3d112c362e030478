//! Credits, which bound what a receiver holds for receives that are not yet posted.
//!
//! Each lane of each link has credit in two currencies: bytes of eager messages, and envelopes. A little is the link's
//! own. The rest it borrows from the session's pool for that lane, so a flood on main lanes leaves room for urgent flows.

use stratos_drivers::Lane;

use super::wire::{Credit, Violation};

/// A link's own bytes, by lane: twice the longest eager message, so that half of it always covers one.
const OWN_BYTES: [usize; 2] = [16 * 1024, 64 * 1024];
const OWN_ENVELOPES: usize = 256;

/// What a busy link is topped up to. Trades credit records and stalls against pool that lies idle with senders.
const TARGET_BYTES: usize = 1024 * 1024;
const TARGET_ENVELOPES: usize = 8192;

/// The express lanes' part of a limit is one in this many.
const EXPRESS_PART: usize = 8;

/// What a session may hold of unexpected messages, besides each link's own credit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub bytes: usize,
    pub envelopes: usize,
    /// The longest message for which a receive allocates.
    pub allocation: usize,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { bytes: 64 * 1024 * 1024, envelopes: 1_200_000, allocation: 1 << 30 }
    }
}

/// What a sender may still send on a lane.
pub(crate) struct Allowance {
    pub bytes: usize,
    pub envelopes: usize,
    /// The receiver is at its cap: a message that `bytes` does not cover goes by rendezvous rather than wait.
    pub dry: bool,
}

impl Allowance {
    pub fn new(lane: Lane) -> Allowance {
        Allowance { bytes: OWN_BYTES[lane as usize], envelopes: OWN_ENVELOPES, dry: false }
    }

    #[inline]
    pub fn covers(&self, bytes: usize) -> bool {
        self.envelopes > 0 && self.bytes >= bytes
    }

    #[inline]
    pub fn spend(&mut self, bytes: usize) {
        self.bytes -= bytes;
        self.envelopes -= 1;
    }

    pub fn add(&mut self, credit: Credit) {
        self.bytes = self.bytes.saturating_add(credit.bytes as usize);
        self.envelopes = self.envelopes.saturating_add(credit.envelopes as usize);
        self.dry = credit.dry != 0;
    }
}

/// One currency of a [`Pool`].
struct Fund {
    size: usize,
    free: usize,
    own: usize,
    target: usize,
}

/// The session's credit for one kind of lane.
pub(crate) struct Pool {
    bytes: Fund,
    envelopes: Fund,
}

impl Pool {
    pub fn new(lane: Lane, limits: Limits) -> Pool {
        let fund = |limit: usize, own, target| {
            let size = if lane == Lane::Express { limit / EXPRESS_PART } else { limit - limit / EXPRESS_PART };
            Fund { size, free: size, own, target }
        };
        Pool {
            bytes: fund(limits.bytes, OWN_BYTES[lane as usize], TARGET_BYTES),
            envelopes: fund(limits.envelopes, OWN_ENVELOPES, TARGET_ENVELOPES),
        }
    }

    /// Panics unless all that is not free is with `accounts`, and covers them. Each comes with whether it is closed.
    pub fn check<'a>(&self, accounts: impl Iterator<Item = (&'a Account, bool)>) {
        let (funds, mut lent) = ([&self.bytes, &self.envelopes], [0; 2]);
        for (account, closed) in accounts {
            for (index, balance) in [&account.bytes, &account.envelopes].into_iter().enumerate() {
                let needed = (balance.unspent + balance.held).saturating_sub(funds[index].own);
                assert!(needed <= balance.borrowed, "an account has given more credit than it has");
                assert!(!closed || (balance.unspent, balance.borrowed) == (0, needed), "a peer has gone with credit");
                lent[index] += balance.borrowed;
            }
        }
        assert_eq!(funds.map(|fund| fund.size - fund.free), lent, "what a pool has lent, and its accounts borrowed");
    }
}

/// One currency of an [`Account`]. Always `unspent + held <= own + borrowed`.
struct Balance {
    /// Given to the sender, and not seen again yet.
    unspent: usize,
    held: usize,
    borrowed: usize,
    /// Below this, `unspent` is topped up.
    low: usize,
}

impl Balance {
    fn new(own: usize) -> Balance {
        Balance { unspent: own, held: 0, borrowed: 0, low: own / 2 }
    }

    /// Borrows from the fund what is needed, or returns what is not.
    fn settle(&mut self, fund: &mut Fund) {
        let needed = (self.unspent + self.held).saturating_sub(fund.own);
        fund.free = fund.free + self.borrowed - needed;
        self.borrowed = needed;
    }

    /// Adds credit if it is low, or under `wanted`, and a worthwhile amount is to be had. Gives what it added.
    fn top_up(&mut self, fund: &mut Fund, links: usize, wanted: usize) -> usize {
        let room = fund.own + self.borrowed + fund.free - self.unspent - self.held;
        if self.unspent >= self.low.max(wanted) || room < fund.own / 2 {
            return 0;
        }
        // Idle senders keep what they were given, so all links together are offered no more than half the fund.
        let target = (fund.size / (2 * links.max(1))).clamp(fund.own, fund.target);
        let added = room.min(target.saturating_sub(self.unspent));
        self.unspent += added;
        self.low = (self.unspent / 2).max(fund.own / 2);
        self.settle(fund);
        added
    }
}

/// A receiver's account of one lane of one link.
pub(crate) struct Account {
    lane: Lane,
    bytes: Balance,
    envelopes: Balance,
    dry: bool,
}

impl Account {
    pub fn new(lane: Lane) -> Account {
        Account {
            lane,
            bytes: Balance::new(OWN_BYTES[lane as usize]),
            envelopes: Balance::new(OWN_ENVELOPES),
            dry: false,
        }
    }

    /// Fails unless the sender has credit for an envelope with `bytes` of eager data.
    #[inline]
    pub fn check(&self, bytes: usize) -> Result<(), Violation> {
        if self.envelopes.unspent == 0 || self.bytes.unspent < bytes {
            return Err(Violation("it sent more than its credit"));
        }
        Ok(())
    }

    /// Records the arrival of one.
    #[inline]
    pub fn arrive(&mut self, bytes: usize) -> Result<(), Violation> {
        self.check(bytes)?;
        self.envelopes.unspent -= 1;
        self.bytes.unspent -= bytes;
        Ok(())
    }

    /// Records that the envelope which just arrived has to be kept.
    pub fn hold(&mut self, bytes: usize) {
        self.envelopes.held += 1;
        self.bytes.held += bytes;
    }

    /// Undoes a `hold`.
    pub fn release(&mut self, bytes: usize, pool: &mut Pool) {
        self.envelopes.held -= 1;
        self.bytes.held -= bytes;
        self.settle(pool);
    }

    /// Takes back the credit of a sender that has gone.
    pub fn close(&mut self, pool: &mut Pool) {
        for balance in [&mut self.bytes, &mut self.envelopes] {
            (balance.unspent, balance.low) = (0, 0);
        }
        self.settle(pool);
    }

    fn settle(&mut self, pool: &mut Pool) {
        self.bytes.settle(&mut pool.bytes);
        self.envelopes.settle(&mut pool.envelopes);
    }

    #[inline]
    pub fn is_low(&self) -> bool {
        self.bytes.unspent < self.bytes.low || self.envelopes.unspent < self.envelopes.low
    }

    /// Tops up what is low, and bytes that are under `wanted`. Gives the record to send if there is anything to tell.
    pub fn top_up(&mut self, pool: &mut Pool, links: usize, wanted: usize) -> Option<Credit> {
        let bytes = self.bytes.top_up(&mut pool.bytes, links, wanted) as u32;
        let envelopes = self.envelopes.top_up(&mut pool.envelopes, links, 0) as u32;
        let was_dry = std::mem::replace(&mut self.dry, self.bytes.unspent < self.bytes.low);
        let credit = Credit { lane: self.lane as u8, dry: self.dry.into(), bytes, envelopes };
        (bytes > 0 || envelopes > 0 || was_dry != self.dry).then_some(credit)
    }

    /// The bytes and the envelopes that are held.
    pub fn held(&self) -> (usize, usize) {
        (self.bytes.held, self.envelopes.held)
    }
}
