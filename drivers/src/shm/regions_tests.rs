use ntest::timeout;

use super::*;
use crate::shm::{Shm, State, remote};
use crate::{Driver, Effort, Events, Link, LinkEvent};

fn poll(driver: &mut Shm) -> Option<Link> {
    let mut events = Events::default();
    driver.poll(Effort::All, &mut events);
    events.links.into_iter().find_map(|event| if let LinkEvent::Opened(_, link) = event { Some(*link) } else { None })
}

#[test]
#[timeout(60_000)]
fn a_stray_write_to_the_gate_does_not_keep_a_link_for_ever() {
    let [mut ours, mut theirs] = [(); 2].map(|()| Shm::new().unwrap());
    let id = ours.dial(&theirs.name).unwrap();
    let mut their_link = (0..100).find_map(|_| poll(&mut theirs)).unwrap();
    let (link, mut buffer) = (poll(&mut ours).unwrap(), [0; 8]);
    // SAFETY: nothing is copied.
    assert!(matches!(unsafe { link.regions.unwrap().expose(buffer.as_mut_ptr(), 8) }, Attempt::Accepted(_)));
    let State::Open { watch, .. } = &ours.links[id] else { panic!("the link has opened") };
    remote(watch).segment.ours().gate.0.store(0x1234, SeqCst);
    assert!(!ours.close(id), "the peer may be copying");

    poll(&mut theirs);
    assert!(their_link.receivers[0].head().is_err(), "the peer has not heard of the end");
    assert!(theirs.close(0) && ours.close(id));
}
