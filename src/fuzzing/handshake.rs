//! Strangers who dial a session, or are dialled by it, and say what they like before their links are open.

use std::mem::ManuallyDrop;

use stratos_drivers::Lane;

use super::cable::End;
use super::input::Input;
use super::rig::{GOOD, JOB, KEY, Rig, SECOND, VICTIM, dial, step};
use crate::Key;
use crate::protocol::handshake::{Handshake, Identity, Next};

struct Stranger {
    link: End,
    handshake: Handshake,
    has_key: bool,
    has_greeted: bool,
}

/// Only a stranger with the key gets a link, and no other peer notices. Gives the most that had one at a time.
pub fn handshake(data: &[u8]) -> usize {
    let input = &mut Input(data);
    // After a panic, closing would wait, or panic again.
    let mut rig = ManuallyDrop::new(Rig::chosen(input).0);
    let (mut strangers, mut overheard, mut most) = (Vec::<Stranger>::new(), Vec::new(), 0);
    while !input.is_empty() {
        // The latest are the likeliest to have more to say.
        let (act, chosen) = (input.below(16), strangers.len().wrapping_sub(1 + input.pick(&[0, 0, 0, 1, 1, 2, 3, 9])));
        match (act, strangers.get_mut(chosen)) {
            (0..=9, Some(stranger)) => stranger.go_on(&mut overheard, input),
            (10, Some(stranger)) => stranger.say(input.bytes(100), input),
            (11, Some(stranger)) if !overheard.is_empty() => {
                stranger.say(&overheard[overheard.len() - 1 - input.below(overheard.len().min(8))], input);
            }
            (12, Some(stranger)) => match input.below(4) {
                0 => stranger.link.incoming(Lane::Express).is_full = true,
                1 => stranger.link.incoming(Lane::Express).ended = Some(std::io::ErrorKind::BrokenPipe),
                _ => stranger.link.hang_up(),
            },
            _ => strangers.push(Stranger::new(&rig, input)),
        }
        match input.below(16) {
            0..=2 => {}
            3..=5 => _ = step(&rig.victim),
            6 => rig.pass(input.pick(&[SECOND, 20 * SECOND])),
            _ => rig.settle(),
        }
        rig.victim.shared.lock().core.check_invariants();
        let peers = rig.victim.peers();
        let members = strangers.iter().filter(|each| each.has_key && each.has_greeted).count();
        assert!(peers.contains(&rig.good_peer()) && peers.len() <= 1 + members, "a stranger has got in");
        let ranks: Vec<_> = peers.iter().filter_map(|peer| peer.rank()).collect();
        assert_eq!(ranks, [1], "a stranger has a rank that is another's, or that the job lacks");
        most = most.max(peers.len() - 1);
    }
    assert!(overheard.iter().all(|head| !head.windows(KEY.len()).any(|part| part == KEY)), "the key has been sent");
    rig.check_good_peer();
    strangers.iter().for_each(|stranger| stranger.link.hang_up());
    rig.run_until("a stranger's link", |rig| rig.victim.peers().len() == 1 && rig.port.links() == 1);
    rig.admit([200; 16], &End::new(false));
    ManuallyDrop::into_inner(rig).end();
    most
}

impl Stranger {
    /// It may take another's name, and may be the one that the victim has meant to dial.
    fn new(rig: &Rig, input: &mut Input<'_>) -> Stranger {
        const IDS: [[u8; 16]; 8] = [[1; 16], [2; 16], [150; 16], [151; 16], [152; 16], [153; 16], VICTIM, GOOD];
        let (id, link, dials) = (input.pick(&IDS), End::new(false), input.one_in(2));
        if dials {
            rig.port.plug(link.other());
        } else {
            dial(&rig.victim, &rig.port, if input.one_in(8) { input.pick(&IDS) } else { id }, link.other());
        }
        let identity = Identity { id, job: input.pick(&[JOB, [1; 12]]), rank: input.pick(&[0, 1, 2, u32::MAX]) };
        let handshake = Handshake::new(identity, dials.then_some(VICTIM), [0; 16]);
        Stranger { link, handshake, has_key: input.one_in(2), has_greeted: false }
    }

    /// Takes its next step in a right handshake, with the key that it has.
    fn go_on(&mut self, overheard: &mut Vec<Vec<u8>>, input: &mut Input<'_>) {
        if !std::mem::replace(&mut self.has_greeted, true) {
            return self.say(self.handshake.hello(), input);
        }
        let key = Key::from_bytes(if self.has_key { KEY } else { [0; 32] });
        while let Some(head) = self.link.take(Lane::Express) {
            if let Next::Send(proof) | Next::Verified { welcome: proof, .. } =
                self.handshake.handle_frame(&key, head[..].into())
            {
                self.say(&proof, input);
            }
            overheard.push(head);
        }
    }

    /// Sends a frame, most often as it is.
    fn say(&self, head: &[u8], input: &mut Input<'_>) {
        let (mut head, mut lane, mut payload) = (head.to_vec(), Lane::Express, 0);
        match input.below(32) {
            31 => lane = Lane::Main,
            30 => payload = input.pick(&[1, u32::MAX as usize]),
            29 => head.truncate(input.below(64)),
            28 => head.extend_from_slice(input.bytes(64)),
            26 | 27 => head.iter_mut().skip(input.below(64)).take(1).for_each(|byte| *byte ^= 1 << input.below(8)),
            _ => {}
        }
        self.link.send(lane, &head, payload);
    }
}

#[test]
#[ntest::timeout(120_000)]
fn random_strangers_get_in_only_with_the_key() {
    assert!(super::run_seeded(handshake, 300, 400) > 100);
}
