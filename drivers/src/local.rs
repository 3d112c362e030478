//! The link from a session to itself: two rings whose ends are both here.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use crate::shm::lanes::Watch;
use crate::shm::mapping::Mapping;
use crate::shm::ring::Ring;
use crate::shm::segment::RING_SIZES;
use crate::{Driver, Effort, Events, Link, LinkEvent, LinkId, Wake};

/// The `self` driver. It has one link, which any route opens.
#[derive(Default)]
pub struct Local {
    watch: Option<Arc<Watch>>,
    opened: Option<Box<Link>>,
}

impl Driver for Local {
    fn name(&self) -> &'static str {
        "self"
    }

    fn address(&self) -> String {
        String::new()
    }

    fn routes(&self, _address: &str) -> Vec<String> {
        Vec::new()
    }

    fn dial(&mut self, _route: &str) -> io::Result<LinkId> {
        let ring = |size| io::Result::Ok(Ring::new(&Arc::new(Mapping::create(Ring::footprint(size))?.0), 0, size));
        let rings = [ring(RING_SIZES[0])?, ring(RING_SIZES[1])?];
        let watch = self.watch.insert(Arc::new(Watch::new(rings.clone(), rings)));
        self.opened = Some(Box::new(watch.link(None)));
        Ok(0)
    }

    fn poll(&mut self, _effort: Effort, events: &mut Events) {
        events.links.extend(self.opened.take().map(|link| LinkEvent::Opened(0, link)));
        events.ready.extend(self.watch.iter().map(|watch| (0, watch.report())).filter(|(_, ready)| !ready.is_empty()));
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn arm(&mut self, _wake: Wake) -> bool {
        self.opened.is_none() && self.watch.iter().all(|watch| watch.ready().is_empty())
    }

    fn close(&mut self, _link: LinkId) -> bool {
        *self = Local::default();
        true
    }
}
