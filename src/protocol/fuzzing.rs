//! A peer for the fuzz targets. It keeps track of its link, so that its records get far, and now and then it lies.

use bytemuck::Zeroable;
use stratos_drivers::{Lane, Reader};
use stratos_strategies::{Class, PolicyId, SMALL_MESSAGE, Urgency};

use super::credit::Allowance;
use super::wire::*;
#[cfg(test)]
pub(crate) use super::wire::{Cancel, Grant, Slice};
use crate::Copying;
use crate::fuzzing::input::Input;

/// It uses the labels below this.
const LABELS: usize = 5;

pub(crate) struct Rogue {
    has_regions: bool,
    /// By label: the last number given to a message, and to one of a collective.
    counts: [(u32, u64); LABELS],
    /// Labels and numbers that later messages have overtaken.
    skipped: Vec<(u32, u32)>,
    allowances: [Allowance; 2],
    next_id: u64,
    sends: Vec<Sending>,
    receives: Vec<Receiving>,
    /// The bytes of the marks that it has yet to answer.
    marked: u64,
    is_pinged: bool,
    /// The present record may name a rendezvous that is in the wrong state for it.
    is_rash: bool,
}

#[derive(Default)]
struct Sending {
    id: u64,
    moved: u64,
    granted: u64,
    can_push: bool,
    /// Whether it has offered its region, once it has been asked to.
    has_offered: Option<bool>,
}

struct Receiving {
    id: u64,
    len: u64,
    /// The last that it sent.
    grant: Option<Grant>,
    is_contiguous: bool,
    is_cancelled: bool,
    is_offered: bool,
}

/// The head of a frame with one record.
pub(crate) fn head_of(record: impl Into<Record>) -> Vec<u8> {
    let mut head = Vec::new();
    record.into().write(&mut head);
    head
}

/// The request for a message with tag 0, which has no QoS unless it has a priority above 0.
pub(crate) fn request(flow: u32, seq: u32, id: u64, len: u64, priority: Option<i32>) -> Vec<u8> {
    let urgent =
        |rank: i32| Class { policy: PolicyId::PRIORITY, urgency: Urgency::Urgent, rank: rank.into(), weight: 1 };
    let class = priority.map_or(Class::PLAIN, urgent);
    let terms = Terms { class, ..Terms::PLAIN };
    head_of(Request { flow, seq, tag: 0, len, id, terms: terms.into() })
}

/// Whether a head starts with a record. Panics if that would be written otherwise.
pub(crate) fn reads_as_written(head: &[u8]) -> bool {
    let record = head.split_first().and_then(|(&kind, rest)| Record::read(kind, &mut rest.into()).ok());
    record.map(head_of).inspect(|again| assert!(head.starts_with(again) && again.len() <= Record::MAX_LEN)).is_some()
}

fn choose_terms(input: &mut Input<'_>) -> WireTerms {
    let urgency = input.pick(&[Urgency::Normal, Urgency::Urgent, Urgency::Low]);
    let policy = PolicyId::new(input.pick(&[0, 1, 1, 2, 3, 15])).expect("it is within the limit");
    let (rank, weight) = input.pick(&[(0, 0), (0, 1), (100, 1), (-100, 7), (i64::MAX, u16::MAX), (i64::MIN, 0)]);
    let flags = input.below(256);
    WireTerms::from(Terms {
        class: Class { policy, urgency, rank, weight },
        priority: (flags & 3 == 3).then_some(rank as i32),
        copying: [Copying::Auto, Copying::Auto, Copying::ZeroCopy, Copying::Copy][flags >> 2 & 3],
        capped: flags >> 4 & 3 == 3,
        segmented: flags >> 5 == 7,
        pin: (flags % 13 == 12).then_some(flags as u8 % 4),
    })
}

/// For the numbers that become addresses, which [`twist`] alone would seldom reach.
fn mostly(right: u64, input: &mut Input<'_>) -> u64 {
    if input.one_in(16) { input.instead_of(right) } else { right }
}

/// One of the items that are `ready`, or of all if it is `rash`.
fn choose<'a, T>(items: &'a mut [T], rash: bool, input: &mut Input<'_>, ready: fn(&T) -> bool) -> Option<&'a mut T> {
    let mut fit: Vec<_> = items.iter_mut().rev().filter(|item| rash || ready(item)).take(8).collect();
    (!fit.is_empty()).then(|| fit.swap_remove(input.below(fit.len())))
}

impl Rogue {
    pub fn new(has_regions: bool) -> Rogue {
        Rogue {
            has_regions,
            counts: Default::default(),
            skipped: Vec::new(),
            allowances: Lane::BOTH.map(Allowance::new),
            next_id: 0,
            sends: Vec::new(),
            receives: Vec::new(),
            marked: 0,
            is_pinged: false,
            is_rash: false,
        }
    }

    /// The envelopes that it has been given on a lane, less those that `compose` has spent.
    #[cfg(test)]
    pub fn envelopes(&self, lane: Lane) -> usize {
        self.allowances[lane as usize].envelopes
    }

    /// Takes in a head from the other end, which must be well formed whatever that has been told.
    pub fn hear(&mut self, head: &[u8]) {
        let mut head = Reader::from(head);
        while let Some(kind) = head.get::<u8>() {
            if kind == Channel::Program as u8 || kind == Channel::Collective as u8 {
                head.get::<Eager>().and_then(|eager| head.take(eager.len.into())).expect("an eager message is whole");
            } else {
                self.note(Record::read(kind, &mut head).expect("a record is well formed"));
            }
        }
    }

    fn note(&mut self, record: Record) {
        let (sends, receives) = (self.sends.iter_mut(), self.receives.iter_mut());
        match record {
            Record::Request(request) | Record::CollectiveRequest(CollectiveRequest { request }) => {
                let is_contiguous = !Terms::try_from(request.terms).expect("terms are well formed").segmented;
                let Request { id, len, .. } = request;
                let new = Receiving { id, len, grant: None, is_contiguous, is_cancelled: false, is_offered: false };
                self.receives.push(new);
            }
            Record::Grant(Grant { id, upto, flags, .. }) => sends.filter(|send| send.id == id).for_each(|send| {
                (send.granted, send.can_push) = (upto, flags & Grant::HAS_KEY != 0);
                send.has_offered = send.has_offered.or((flags & Grant::PULLS != 0).then_some(false));
            }),
            Record::Offer(Offer { id, .. }) => {
                receives.filter(|each| each.id == id).for_each(|each| each.is_offered = true)
            }
            Record::Cancel(Cancel { id }) => {
                receives.filter(|each| each.id == id).for_each(|each| each.is_cancelled = true)
            }
            Record::Refuse(Refuse { id, .. }) => self.sends.retain(|send| send.id != id),
            Record::Credit(credit) => self.allowances[usize::from(credit.lane)].add(credit),
            Record::Mark(mark) => self.marked += u64::from(mark.tight),
            Record::Ping(_) => self.is_pinged = true,
            _ => {}
        }
    }

    /// The head of its next frame, which may be empty, and the length of the payload.
    pub fn compose(&mut self, lane: Lane, input: &mut Input<'_>) -> (Vec<u8>, usize) {
        let (mut head, mut payload) = (Vec::new(), 0);
        for _ in 0..input.pick(&[1, 1, 2, 4]) {
            let (start, fault) = (head.len(), input.below(128));
            self.is_rash = fault >= 126;
            match input.below(24) {
                0..=2 => self.add_eager(lane, input, &mut head),
                3 => {
                    // The same choices each time make a flood, which uses the credit up.
                    let choices = input.array::<5>();
                    (0..input.pick(&[3, 100])).for_each(|_| self.add_eager(lane, &mut Input(&choices), &mut head));
                }
                kind => self.record(kind, lane, input, &mut payload).iter().for_each(|record| record.write(&mut head)),
            }
            match fault {
                125 | 124 => twist(&mut head[start..], input),
                123 => payload = input.instead_of(payload as u64) as u32 as usize,
                122 => head.truncate(start + input.below(64)),
                _ => {}
            }
        }
        (head, payload)
    }

    /// The channel, label, number and tag of a new message, if there is credit for it.
    fn envelope(&mut self, lane: Lane, bytes: usize, input: &mut Input<'_>) -> Option<(Channel, u32, u32, u64)> {
        if self.allowances[lane as usize].covers(bytes) {
            self.allowances[lane as usize].spend(bytes);
        } else if !self.is_rash {
            return None;
        }
        let (label, order) = (input.pick(&[0, 0, 0, 0, 1, 1, 1, 2, 3, 4]), input.below(16));
        let (count, numbered) = &mut self.counts[label as usize];
        if order == 15 {
            self.skipped.push((label, *count));
            *count += 1;
        }
        let (label, seq) = self.skipped.pop_if(|_| order < 8).unwrap_or_else(|| {
            *count += 1;
            (label, *count - 1)
        });
        Some(match input.below(16) {
            kind @ 13.. => {
                *numbered += 1;
                let notice = if kind == 15 { input.instead_of(2) << Channel::NUMBER_BITS } else { 0 };
                (Channel::Collective, label, seq, *numbered << 1 | notice)
            }
            kind => (Channel::Program, label, seq, (kind > 9).into()),
        })
    }

    fn add_eager(&mut self, lane: Lane, input: &mut Input<'_>, head: &mut Vec<u8>) {
        let len = input.pick(&[8, 0, 1, 100, 5000, 8192, 20_000]);
        // Records may yet follow it.
        if head.len() + Eager::OVERHEAD + len + 4 * Record::MAX_LEN <= lane.max_head()
            && let Some((channel, flow, seq, tag)) = self.envelope(lane, len, input)
        {
            head.push(channel as u8);
            head.extend_from_slice(bytemuck::bytes_of(&Eager { flow, seq, tag, len: len as u16 }));
            head.extend_from_slice(&[1; 20_000][..len]);
        }
    }

    fn record(&mut self, kind: usize, lane: Lane, input: &mut Input<'_>, payload: &mut usize) -> Option<Record> {
        let (sends, receives, rash) = (&mut self.sends[..], &mut self.receives[..], self.is_rash);
        Some(match kind {
            6 if (lane == Lane::Main && *payload == 0) || rash => {
                let len = input.pick(&[20_000, 8193, 40_001, 1]);
                let (channel, flow, seq, tag) = self.envelope(lane, len, input)?;
                *payload = mostly(len as u64, input) as u32 as usize;
                LongEager { flow, seq, tag, collective: (channel == Channel::Collective).into() }.into()
            }
            4..=6 => {
                let len = input.pick(&[40_001, 70_000, 20_000, 16_384, 8193, 100, 0, 1 << 31, 1 << 63, u64::MAX]);
                let ((channel, flow, seq, tag), id) = (self.envelope(lane, 0, input)?, self.next_id);
                self.next_id += 1;
                self.sends.push(Sending { id, ..Sending::default() });
                let request = Request { flow, seq, tag, len, id, terms: choose_terms(input) };
                if channel == Channel::Program { request.into() } else { CollectiveRequest { request }.into() }
            }
            7..=11 if *payload == 0 || rash => {
                let send = choose(sends, rash, input, |send| send.moved < send.granted)?;
                let len = send.granted.saturating_sub(send.moved).clamp(1, input.pick(&[1 << 20, 1 << 20, 8192, 1]));
                let (id, offset) = (send.id, send.moved);
                send.moved += len;
                let (len, offset) = (mostly(len, input), mostly(offset, input));
                if (send.can_push || rash) && !input.one_in(4) {
                    return Some(Pushed { id, len, link: 0 }.into());
                }
                *payload = len as u32 as usize;
                Slice { id, offset }.into()
            }
            12 => {
                let send = choose(sends, rash, input, |send| send.has_offered == Some(false))?;
                send.has_offered = Some(true);
                Offer { id: send.id, exposed: (!input.one_in(4)).into(), key: [1, 2] }.into()
            }
            13..=15 => {
                let ready = |each: &Receiving| each.grant.is_none_or(|grant| grant.upto < each.len);
                choose(receives, rash, input, ready)?.widen(self.has_regions, rash, input).into()
            }
            16 => {
                let receive = choose(receives, rash, input, |each| each.is_offered)?;
                receive.is_offered = false;
                Pulled { id: receive.id }.into()
            }
            17 => {
                let send = choose(sends, rash || input.one_in(2), input, |send| send.has_offered.is_some())?;
                Retune { id: send.id, terms: choose_terms(input) }.into()
            }
            18 if input.one_in(2) => Cancel { id: choose(sends, true, input, |_| true)?.id }.into(),
            18 => {
                let receive = choose(receives, rash, input, |each| each.grant.is_none())?;
                Refuse { id: receive.id, closing: (receive.is_cancelled == rash).into() }.into()
            }
            19 => {
                let (bytes, envelopes) = input.pick(&[(65_536, 256), (0, 0), (1, 1), (0, 9), (u32::MAX, u32::MAX)]);
                Credit { lane: input.below(2) as u8, dry: input.below(2) as u8, bytes, envelopes }.into()
            }
            20 => {
                let (bytes, nanos) = input.pick(&[(1 << 20, 1 << 22), (0, 1), (u64::MAX, 1), (1, u64::MAX), (1, 0)]);
                match input.below(8) {
                    0..=2 => Mark { tight: bytes as u32, loose: nanos as u32 }.into(),
                    3 if std::mem::take(&mut self.is_pinged) || rash => Pong { quiet: nanos as u32 }.into(),
                    3 | 4 => Ping {}.into(),
                    5 => Rate { bytes, nanos }.into(),
                    6 => Took { bytes, nanos }.into(),
                    _ => {
                        let ready = |each: &Receiving| each.grant.is_none() && each.is_contiguous && each.len > 8192;
                        Region { id: choose(receives, rash, input, ready)?.id, link: input.below(4) as u8, key: [3, 4] }
                            .into()
                    }
                }
            }
            21 if input.one_in(4) => Seen { tight: input.instead_of(self.marked) as u32, loose: 1 }.into(),
            21 => Seen { tight: std::mem::take(&mut self.marked) as u32, loose: 0 }.into(),
            22 => {
                let (flags, urgency) = (input.below(4) as u8, input.below(3) as u8);
                let priority = input.pick(&[100, 0, i32::MAX, i32::MIN]);
                Announce { flags, urgency, priority, flow: input.below(LABELS) as u32 }.into()
            }
            23 if input.one_in(4) => Goodbye { links: input.pick(&[1, 1, 1, 0, 2]) }.into(),
            23 if input.one_in(2) => {
                // The names of the other end's messages are easy to guess, those to other peers too.
                let id = (2 * input.below(4) as u64 + 1) << 32 | (1 + input.below(3) as u64);
                Grant { id, ..Grant::zeroed() }.into()
            }
            _ => return None,
        })
    }
}

impl Receiving {
    /// Its next grant. The first says how the bytes are to move, and how many.
    fn widen(&mut self, has_regions: bool, rash: bool, input: &mut Input<'_>) -> Grant {
        let mut grant = self.grant.unwrap_or_else(|| {
            let direct = rash || (has_regions && self.is_contiguous && self.len > SMALL_MESSAGE as u64);
            let flags =
                if direct { input.pick(&[0, Grant::HAS_KEY, Grant::HAS_KEY | Grant::PULLS, Grant::PULLS]) } else { 0 };
            let end =
                if flags & Grant::PULLS != 0 { self.len / 2 } else { input.pick(&[self.len, self.len, self.len / 3]) };
            Grant { id: self.id, end, flags, ..Grant::zeroed() }
        });
        if { grant.upto } == { grant.end } {
            grant.end = self.len;
        }
        grant.end = mostly(grant.end, input);
        let upto = { grant.upto }.saturating_add(input.pick(&[1 << 20, 1 << 20, 8192, 1, 0]));
        grant.upto = mostly(upto.min(grant.end), input);
        if input.one_in(4) {
            (grant.flags, grant.terms) = (grant.flags ^ Grant::HAS_TERMS, choose_terms(input));
        }
        *self.grant.insert(grant)
    }
}

/// Changes up to eight bytes of a record, most often where a field starts.
fn twist(record: &mut [u8], input: &mut Input<'_>) {
    let offset = if input.one_in(4) { input.below(64) } else { input.pick(&[1, 5, 9, 17, 25]) };
    let Some(bytes) = record.get_mut(offset..).and_then(|rest| rest.chunks_mut(8).next()) else { return };
    let twisted = input.instead_of(u64::from_le_bytes(Input(bytes).array())).to_le_bytes();
    bytes.copy_from_slice(&twisted[..bytes.len()]);
}
