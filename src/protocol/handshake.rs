//! The first frames on a link: each end shows that it has the session's key, without giving it away.
//!
//! Both ends send a hello with a fresh nonce. The end that dialled then sends its proof, and the other answers with its
//! own, which is also its welcome. A proof is an HMAC-SHA-256 of the prover's role and the two hellos.

use bytemuck::{Pod, Zeroable};
use hmac::{Hmac, Mac};
use sha2::Sha256;
use stratos_drivers::Reader;

use super::wire::VERSION;
use crate::Key;

const MAGIC: [u8; 8] = *b"STRATOS\0";

/// Sent instead of a welcome, so that the dialler can tell its user why.
pub(crate) const WRONG_KEY: [u8; 1] = [0];
pub(crate) const ALREADY_KNOWN: [u8; 1] = [1];

/// A random number that names a session.
pub(crate) type SessionId = [u8; 16];

/// Who a session is.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Identity {
    pub id: SessionId,
    /// A random number that the ranks of one job share.
    pub job: [u8; 12],
    pub rank: u32,
}

/// `magic` and `version` stay first in every version.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Hello {
    magic: [u8; 8],
    version: u32,
    identity: Identity,
    nonce: [u8; 16],
    /// From the dialler: the link's number among those between the two sessions.
    link: u32,
}

pub(crate) struct Handshake {
    /// The session that this end dialled, or `None` if it was dialled.
    wanted: Option<SessionId>,
    ours: Hello,
    theirs: Option<Hello>,
}

/// What to do after a frame.
pub(crate) enum Next {
    Wait,
    Send([u8; 32]),
    /// The dialler is a member. Send it `welcome` to open the link.
    Verified {
        identity: Identity,
        link: u32,
        welcome: [u8; 32],
    },
    /// The link that this end dialled is open.
    Welcomed,
    /// Send [`WRONG_KEY`], and end the link.
    Reject,
    Fail(String),
}

impl Handshake {
    pub fn new(identity: Identity, wanted: Option<SessionId>, nonce: [u8; 16]) -> Handshake {
        Handshake { wanted, ours: Hello { magic: MAGIC, version: VERSION, identity, nonce, link: 0 }, theirs: None }
    }

    /// For the dial of a link that has this number.
    pub fn numbered(self, link: u8) -> Handshake {
        Handshake { ours: Hello { link: link.into(), ..self.ours }, ..self }
    }

    /// This end's first frame.
    pub fn hello(&self) -> &[u8] {
        bytemuck::bytes_of(&self.ours)
    }

    /// Whether the other end's hello has been read. If this end dialled, the other may then have opened the link.
    pub fn is_answered(&self) -> bool {
        self.theirs.is_some()
    }

    fn proof(&self, key: &Key, theirs: &Hello, of_dialler: bool) -> Hmac<Sha256> {
        let hellos = if self.wanted.is_some() { [self.ours, *theirs] } else { [*theirs, self.ours] };
        let mac = Hmac::<Sha256>::new_from_slice(&key.to_bytes()).expect("HMAC takes a key of any length");
        mac.chain_update([u8::from(of_dialler)]).chain_update(bytemuck::bytes_of(&hellos))
    }

    pub fn handle_frame(&mut self, key: &Key, mut head: Reader<'_>) -> Next {
        let Some(theirs) = self.theirs else { return self.handle_hello(key, head) };
        let dialled = self.wanted.is_some();
        let proof = head.get::<[u8; 32]>().unwrap_or_default();
        if dialled && head.len() == ALREADY_KNOWN.len() && head.get() == Some(ALREADY_KNOWN) {
            return Next::Fail("it has a link to this session already, or has given up on its rank".into());
        }
        // The comparison takes constant time.
        match (self.proof(key, &theirs, !dialled).verify_slice(&proof), dialled) {
            (Ok(()), true) => Next::Welcomed,
            (Ok(()), false) => {
                let welcome = self.proof(key, &theirs, false).finalize().into_bytes().into();
                Next::Verified { identity: theirs.identity, link: theirs.link, welcome }
            }
            (Err(_), true) => Next::Fail("its session has another key; give both sessions the same".into()),
            (Err(_), false) => Next::Reject,
        }
    }

    fn handle_hello(&mut self, key: &Key, mut head: Reader<'_>) -> Next {
        let (Some(MAGIC), Some(version)) = (head.get(), head.get::<u32>()) else {
            return Next::Fail("it is not a Stratos session".into());
        };
        if version != VERSION {
            return Next::Fail(format!("it speaks wire version {version}, not {VERSION}; run one release everywhere"));
        }
        let (Some(identity), Some(nonce), Some(link)) = (head.get::<Identity>(), head.get(), head.get()) else {
            return Next::Fail("its hello is cut short".into());
        };
        let theirs = *self.theirs.insert(Hello { magic: MAGIC, version, identity, nonce, link });
        match self.wanted {
            None => Next::Wait,
            Some(id) if id == identity.id => Next::Send(self.proof(key, &theirs, true).finalize().into_bytes().into()),
            Some(_) => Next::Fail("another session answers there".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use ntest::timeout;

    use super::*;

    fn ends() -> (Handshake, Handshake) {
        let identity = |n| Identity { id: [n; 16], job: [0; 12], rank: 0 };
        (Handshake::new(identity(1), Some([2; 16]), [3; 16]), Handshake::new(identity(2), None, [4; 16]))
    }

    /// Runs both ends up to the acceptor's verdict, and gives the dialler, its proof and the verdict.
    fn verdict(dialler_key: &Key, acceptor_key: &Key) -> (Handshake, [u8; 32], Next) {
        let (mut dialler, mut acceptor) = ends();
        assert!(matches!(acceptor.handle_frame(acceptor_key, dialler.hello().into()), Next::Wait));
        let Next::Send(proof) = dialler.handle_frame(dialler_key, acceptor.hello().into()) else { panic!() };
        (dialler, proof, acceptor.handle_frame(acceptor_key, proof[..].into()))
    }

    #[test]
    #[timeout(10_000)]
    fn only_the_same_key_opens_a_link() {
        let (key, other) = (Key::from_bytes([7; 32]), Key::from_bytes([8; 32]));
        let (mut dialler, _, Next::Verified { welcome, .. }) = verdict(&key, &key) else { panic!() };
        assert!(matches!(dialler.handle_frame(&key, welcome[..].into()), Next::Welcomed));
        assert!(matches!(verdict(&key, &other).2, Next::Reject));
    }

    #[test]
    #[timeout(10_000)]
    fn a_proof_sent_back_is_no_welcome() {
        let key = Key::from_bytes([7; 32]);
        let (mut dialler, proof, _) = verdict(&key, &key);
        assert!(matches!(dialler.handle_frame(&key, proof[..].into()), Next::Fail(_)));
    }

    #[test]
    #[timeout(10_000)]
    fn another_wire_version_is_named() {
        let (mut dialler, mut acceptor) = ends();
        acceptor.ours.version = 99;
        let next = dialler.handle_frame(&Key::from_bytes([7; 32]), acceptor.hello().into());
        assert!(matches!(next, Next::Fail(why) if why.contains("wire version 99")));
    }
}
