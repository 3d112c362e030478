//! Which traffic can be outranked, and so has to travel in tight slices and windows.

use stratos_strategies::Standing;

use super::wire::{self, Announce, Violation, flag};

/// The highest QoS that one end has open. Each end announces its own on all its links.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ceiling(pub Option<Top>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Top {
    pub standing: Standing,
    /// The flow that stands there, if it is urgent, has no rival, and ranks all its messages alike.
    pub sole: Option<u32>,
}

impl Ceiling {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.0.is_some()
    }

    pub fn standing(&self) -> Option<Standing> {
        self.0.map(|top| top.standing)
    }

    /// Whether this end is known to give `flow` no cap, and nothing that outranks it.
    pub fn leaves_free(&self, flow: u32) -> bool {
        self.0.is_none_or(|top| top.sole == Some(flow))
    }

    /// Whether this end may have a message that goes ahead of, or shares with, one of `flow` that stands so.
    #[inline]
    pub fn contests(&self, flow: u32, standing: Standing) -> bool {
        self.0.is_some_and(|top| standing < top.standing || (standing == top.standing && top.sole != Some(flow)))
    }
}

impl From<Ceiling> for Announce {
    fn from(ceiling: Ceiling) -> Announce {
        ceiling.0.map_or(bytemuck::Zeroable::zeroed(), |Top { standing, sole }| Announce {
            flags: Announce::OPEN | flag(Announce::SOLE, sole.is_some()),
            urgency: standing.urgency as u8,
            priority: standing.priority,
            flow: sole.unwrap_or(0),
        })
    }
}

impl TryFrom<Announce> for Ceiling {
    type Error = Violation;

    fn try_from(Announce { flags, urgency, priority, flow }: Announce) -> Result<Ceiling, Violation> {
        let standing = Standing { urgency: wire::read_urgency(urgency)?, priority };
        let top = Top { standing, sole: (flags & Announce::SOLE != 0).then_some(flow) };
        Ok(Ceiling((flags & Announce::OPEN != 0).then_some(top)))
    }
}
