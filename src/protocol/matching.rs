//! Matching in constant time.
//!
//! Receives fall in four families: (a peer or any) × (a tag or any). A posted receive waits in the chain of its own
//! key, and a message takes the oldest of the four heads that accept it. An unexpected message waits in all four of its
//! chains, and a receive takes the head of one.
//!
//! Entries join their chains only when a search has to pass them. So traffic that is received in the order in which it
//! arrives is never hashed, and each entry is indexed at most once. A table of a few entries is simply walked.

use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;

use super::Channel;

/// A message's envelope, or a receive's pattern, which may leave the peer or the tag open.
///
/// It is two plain words, so that it passes in registers and is compared and hashed in a few instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    /// From the top: the flow's 32 bits, the peer's 29, the channel's one, and the family's two.
    origin: u64,
    tag: u64,
}

const ANY_PEER: u64 = 1;
const ANY_TAG: u64 = 2;
const COLLECTIVE: u64 = 4;
const PEER_SHIFT: u32 = 3;
const PEER_BITS: u64 = u32::MAX as u64 >> PEER_SHIFT << PEER_SHIFT;

impl Key {
    /// `None` means any. Each peer takes kilobytes of memory, so their numbers stay far below the bits that there are.
    #[inline(always)]
    pub fn new(flow: u32, channel: Channel, peer: Option<u32>, tag: Option<u64>) -> Key {
        let peer = peer.map_or(ANY_PEER, |peer| u64::from(peer << PEER_SHIFT));
        let flags = if tag.is_none() { ANY_TAG } else { 0 } | if channel == Channel::Program { 0 } else { COLLECTIVE };
        Key { origin: u64::from(flow) << 32 | peer | flags, tag: tag.unwrap_or(0) }
    }

    #[inline(always)]
    pub fn of_message(flow: u32, channel: Channel, peer: u32, tag: u64) -> Key {
        Key::new(flow, channel, Some(peer), Some(channel.matched_part(tag)))
    }

    pub fn flow(&self) -> u32 {
        (self.origin >> 32) as u32
    }

    pub fn peer(&self) -> Option<u32> {
        (self.origin & ANY_PEER == 0).then_some(self.origin as u32 >> PEER_SHIFT)
    }

    #[inline(always)]
    fn accepts(&self, message: &Key) -> bool {
        self == message || (self.family() != 0 && *self == message.widened(self.family()))
    }

    fn family(&self) -> usize {
        (self.origin & (ANY_PEER | ANY_TAG)) as usize
    }

    /// The pattern of `family` that accepts this envelope. Family 0 leaves any key as it is.
    fn widened(&self, family: usize) -> Key {
        let family = family as u64;
        let origin = if family & ANY_PEER == 0 { self.origin } else { self.origin & !PEER_BITS };
        Key { origin: origin | family, tag: if family & ANY_TAG == 0 { self.tag } else { 0 } }
    }
}

/// An entry's place in its table, until it is removed.
pub(crate) type Place = u32;

const NIL: Place = Place::MAX;

/// To pass this many entries costs about as much as to index one and take it out again.
const FEW: usize = 16;

/// The ends of a chain, or an entry's neighbours in one.
#[derive(Clone, Copy)]
struct Pair {
    older: Place,
    newer: Place,
}

const EMPTY: Pair = Pair { older: NIL, newer: NIL };

struct Entry<T, const CHAINS: usize> {
    value: T,
    key: Key,
    order: u64,
    indexed: bool,
    neighbours: [Pair; CHAINS],
}

/// Entries that each wait in `CHAINS` chains.
pub(crate) struct Table<T, const CHAINS: usize> {
    entries: Slab<Entry<T, CHAINS>>,
    /// The entries not yet indexed. All are newer than those that are.
    fresh: Pair,
    chains: FxHashMap<Key, Pair>,
    /// Indexed entries by the family of their own key, so that a search skips the empty families.
    families: [usize; 4],
    next_order: u64,
}

/// Receives that wait for a message.
pub(crate) type Posted<T> = Table<T, 1>;

/// Messages that wait for a receive.
pub(crate) type Unexpected<T> = Table<T, 4>;

impl<T, const CHAINS: usize> Table<T, CHAINS> {
    pub fn new() -> Self {
        Table { entries: Slab::new(), fresh: EMPTY, chains: FxHashMap::default(), families: [0; 4], next_order: 0 }
    }

    #[inline(always)]
    pub fn insert(&mut self, key: Key, value: T) -> Place {
        self.next_order += 1;
        let entry = Entry { value, key, order: self.next_order, indexed: false, neighbours: [EMPTY; CHAINS] };
        let place = self.entries.insert(entry) as Place;
        Self::link(&mut self.entries, &mut self.fresh, 0, place);
        place
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, place: Place) -> &T {
        &self.entries[place as usize].value
    }

    #[inline(always)]
    pub fn remove(&mut self, place: Place) -> T {
        if self.entries[place as usize].indexed {
            self.unindex(place);
        } else {
            Self::unlink(&mut self.entries, &mut self.fresh, 0, place);
        }
        self.entries.remove(place as usize).value
    }

    /// The places of the entries that `wanted` picks, oldest first. It looks at them all.
    pub fn select(&self, wanted: impl Fn(&Key) -> bool) -> Vec<Place> {
        let mut picked: Vec<_> = self.entries.iter().filter(|(_, entry)| wanted(&entry.key)).collect();
        picked.sort_by_key(|(_, entry)| entry.order);
        picked.into_iter().map(|(place, _)| place as Place).collect()
    }

    /// The entries, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (Place, &Key, &T)> {
        self.entries.iter().map(|(place, entry)| (place as Place, &entry.key, &entry.value))
    }

    /// Panics unless each entry is in its chains, oldest first, and no chain has any other.
    pub fn check(&self) {
        let walk = |ends: &Pair, chain: usize, key: Option<&Key>| {
            let (mut last, mut place, mut order, mut count) = (NIL, ends.older, 0, 0);
            while let Some(entry) = self.entries.get(place as usize) {
                let belongs = entry.indexed.then(|| entry.key.widened(chain)).as_ref() == key;
                assert!(belongs && entry.order > order && entry.neighbours[chain].older == last, "a chain is tangled");
                (last, place, order, count) = (place, entry.neighbours[chain].newer, entry.order, count + 1);
            }
            assert_eq!((last, place), (ends.newer, NIL), "a chain is cut short");
            count
        };
        let indexed = self.families.iter().sum::<usize>();
        let chained: usize = self.chains.iter().map(|(key, ends)| walk(ends, key.family() % CHAINS, Some(key))).sum();
        assert_eq!((chained, walk(&self.fresh, 0, None) + indexed), (CHAINS * indexed, self.len()), "entries are lost");
    }

    #[inline]
    fn link(entries: &mut Slab<Entry<T, CHAINS>>, ends: &mut Pair, chain: usize, place: Place) {
        entries[place as usize].neighbours[chain] = Pair { older: ends.newer, newer: NIL };
        match std::mem::replace(&mut ends.newer, place) {
            NIL => ends.older = place,
            last => entries[last as usize].neighbours[chain].newer = place,
        }
    }

    #[inline]
    fn unlink(entries: &mut Slab<Entry<T, CHAINS>>, ends: &mut Pair, chain: usize, place: Place) {
        let Pair { older, newer } = entries[place as usize].neighbours[chain];
        match older {
            NIL => ends.older = newer,
            _ => entries[older as usize].neighbours[chain].newer = newer,
        }
        match newer {
            NIL => ends.newer = older,
            _ => entries[newer as usize].neighbours[chain].older = older,
        }
    }

    #[inline(never)]
    fn index(&mut self, place: Place) {
        Self::unlink(&mut self.entries, &mut self.fresh, 0, place);
        let entry = &mut self.entries[place as usize];
        entry.indexed = true;
        let key = entry.key;
        self.families[key.family()] += 1;
        for chain in 0..CHAINS {
            Self::link(&mut self.entries, self.chains.entry(key.widened(chain)).or_insert(EMPTY), chain, place);
        }
    }

    #[inline(never)]
    fn unindex(&mut self, place: Place) {
        let key = self.entries[place as usize].key;
        self.families[key.family()] -= 1;
        for chain in 0..CHAINS {
            if let std::collections::hash_map::Entry::Occupied(mut ends) = self.chains.entry(key.widened(chain)) {
                Self::unlink(&mut self.entries, ends.get_mut(), chain, place);
                if ends.get().older == NIL {
                    ends.remove();
                }
            }
        }
    }

    /// The oldest fresh entry that matches. Unless there are few, those before it are indexed on the way.
    #[inline(always)]
    fn search_fresh(&mut self, matches: impl Fn(&Key) -> bool) -> Option<Place> {
        let mut place = self.fresh.older;
        loop {
            let entry = self.entries.get(place as usize)?;
            if matches(&entry.key) {
                return Some(place);
            }
            let next = entry.neighbours[0].newer;
            if self.len() > FEW {
                self.index(place);
            }
            place = next;
        }
    }
}

impl<T> Posted<T> {
    /// The oldest receive that accepts a message.
    #[inline(always)]
    pub fn find_receive(&mut self, message: &Key) -> Option<Place> {
        if !self.chains.is_empty()
            && let Some(place) = self.oldest_head(*message)
        {
            return Some(place);
        }
        self.search_fresh(|pattern| pattern.accepts(message))
    }

    /// Whether any receive accepts any of `messages`. It looks at them all.
    pub fn accepts_any<M>(&self, messages: &Unexpected<M>) -> bool {
        if self.is_empty() || messages.is_empty() {
            return false;
        }
        let patterns: FxHashSet<_> = self.iter().map(|(_, key, _)| key).collect();
        messages.iter().any(|(_, key, _)| (0..4).any(|family| patterns.contains(&key.widened(family))))
    }

    #[inline(never)]
    fn oldest_head(&self, message: Key) -> Option<Place> {
        let families = (0..4).filter(|&family| self.families[family] > 0);
        let heads = families.filter_map(|family| Some(self.chains.get(&message.widened(family))?.older));
        heads.min_by_key(|&place| self.entries[place as usize].order)
    }
}

impl<T> Unexpected<T> {
    /// The oldest message that a receive accepts.
    #[inline(always)]
    pub fn find_message(&mut self, pattern: &Key) -> Option<Place> {
        if self.is_empty() { None } else { self.search(pattern) }
    }

    fn search(&mut self, pattern: &Key) -> Option<Place> {
        let indexed = self.chains.get(pattern).map(|ends| ends.older);
        indexed.or_else(|| self.search_fresh(|message| pattern.accepts(message)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[derive(Clone, Debug)]
    enum Step {
        Arrive(Key),
        Post(Key),
        Cancel(usize),
    }

    fn step() -> impl Strategy<Value = Step> {
        let any = prop::option::of;
        let channel = || prop_oneof![3 => Just(Channel::Program), 1 => Just(Channel::Collective)];
        prop_oneof![
            4 => (0..2_u32, channel(), 0..3_u32, 0..3_u64)
                .prop_map(|(flow, channel, peer, tag)| Step::Arrive(Key::of_message(flow, channel, peer, tag))),
            4 => (0..2_u32, channel(), any(0..3_u32), prop::option::of(0..3_u64))
                .prop_map(|(flow, channel, peer, tag)| Step::Post(Key::new(flow, channel, peer, tag))),
            1 => (0..8_usize).prop_map(Step::Cancel),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        #[ntest::timeout(60_000)]
        fn matches_as_two_plain_lists_do(steps in prop::collection::vec(step(), 0..200)) {
            let (mut posted, mut unexpected) = (Posted::new(), Unexpected::new());
            let (mut receives, mut messages) = (Vec::<(Key, usize, Place)>::new(), Vec::<(Key, usize)>::new());
            for (n, step) in steps.into_iter().enumerate() {
                match step {
                    Step::Arrive(key) => {
                        let expected = receives.iter().position(|r| r.0.accepts(&key)).map(|i| receives.remove(i).1);
                        assert_eq!(posted.find_receive(&key).map(|place| posted.remove(place)), expected);
                        if expected.is_none() {
                            unexpected.insert(key, n);
                            messages.push((key, n));
                        }
                    }
                    Step::Post(key) => {
                        let expected = messages.iter().position(|m| key.accepts(&m.0)).map(|i| messages.remove(i).1);
                        assert_eq!(unexpected.find_message(&key).map(|place| unexpected.remove(place)), expected);
                        if expected.is_none() {
                            receives.push((key, n, posted.insert(key, n)));
                        }
                    }
                    Step::Cancel(i) if i < receives.len() => {
                        let (_, n, place) = receives.remove(i);
                        assert_eq!(posted.remove(place), n);
                    }
                    Step::Cancel(_) => {}
                }
                posted.check();
                unexpected.check();
            }
        }
    }
}
