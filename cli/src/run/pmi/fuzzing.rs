//! The server's part of the `pmi` fuzz target, which the tests run too.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use super::{Incident, Server};

/// What the bytes from 128 on stand for. Others stand for themselves.
const WORDS: [&str; 20] = [
    "\ncmd=init pmi_version=1",
    "\ncmd=get_maxes",
    "\ncmd=get_appnum",
    "\ncmd=get_universe_size",
    "\ncmd=get_my_kvsname",
    "\ncmd=put kvsname=job key=",
    "\ncmd=get kvsname=job key=",
    "\ncmd=barrier_in",
    "\ncmd=finalize",
    "\ncmd=abort exitcode=",
    "cmd=put",
    "mcmd=",
    " kvsname=",
    " key=",
    " value=",
    "PMI_process_mapping",
    "secret",
    "\u{2003}",
    "cmd=barrier_in\n",
    "\n",
];

/// These bytes stand for a long run of letters, and for the end of a write.
const LONG: u8 = 128 + WORDS.len() as u8;
const CUT: u8 = LONG + 1;

/// The value that the good rank has put.
const SECRET: &str = "0123456789abcdef";

/// Ranks 0 and 1 send the data, and rank 2 must be served all the same. Gives the number of lines that they got back.
pub fn server(data: &[u8]) -> usize {
    let mut server = Server::new("job", 3);
    let mut ranks = [0, 1, 2].map(|rank| {
        let (ours, theirs) = UnixStream::pair().expect("there are descriptors to spare");
        server.connect(rank, theirs);
        ours.set_nonblocking(true).expect("a socket need not block");
        ours
    });
    let put = format!("cmd=put kvsname=job key=secret value={SECRET}\n");
    assert_eq!(ask(&mut server, &mut ranks[2], &put), "cmd=put_result rc=0\n");

    for (turn, write) in data.split(|&byte| byte == CUT).enumerate() {
        let (rank, text) = (turn % 2, spell(write));
        for part in text.strip_prefix(b"\n").unwrap_or(&text).chunks(4096) {
            // The server may have hung up.
            let _ = ranks[rank].write(part);
            match server.serve(rank) {
                Ok(()) => {}
                Err(Incident::Abort { .. }) => server.disconnect(rank),
                Err(Incident::Violation(reason)) => {
                    assert!(
                        reason.len() < 80 && reason.bytes().all(|byte| (b' '..=b'~').contains(&byte)),
                        "{reason:?}"
                    );
                    assert!(server.sockets().all(|(served, _)| served != rank), "a bad rank is still served");
                }
            }
        }
    }

    let get = ask(&mut server, &mut ranks[2], "cmd=get kvsname=job key=secret\n");
    assert_eq!(get, format!("cmd=get_result rc=0 value={SECRET}\n"));
    let mut release = ask(&mut server, &mut ranks[2], "cmd=barrier_in\n");
    (0..2).for_each(|rank| server.disconnect(rank));
    release += &replies(&mut ranks[2]);
    assert!(release.starts_with("cmd=barrier_out ") && release.lines().count() == 1, "{release:?}");

    let replies = replies(&mut ranks[0]) + &replies(&mut ranks[1]);
    replies.lines().inspect(|line| assert!(line.starts_with("cmd=") && line.len() < 1100, "{line:?}")).count()
}

fn spell(data: &[u8]) -> Vec<u8> {
    let word = |byte: u8| WORDS.get(usize::from(byte.checked_sub(128)?)).map(|word| word.as_bytes());
    let parts = data.iter().map(|byte| match word(*byte) {
        None if *byte == LONG => &[b'x'; 511],
        word => word.unwrap_or(std::slice::from_ref(byte)),
    });
    parts.collect::<Vec<_>>().concat()
}

fn ask(server: &mut Server, good: &mut UnixStream, line: &str) -> String {
    good.write_all(line.as_bytes()).expect("the good rank is connected");
    assert!(server.serve(2).is_ok(), "the good rank is blamed");
    replies(good)
}

fn replies(rank: &mut UnixStream) -> String {
    let mut bytes = Vec::new();
    if let Err(error) = rank.read_to_end(&mut bytes) {
        assert!(matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::ConnectionReset), "{error}");
    }
    String::from_utf8(bytes).expect("replies are text")
}

#[test]
#[ntest::timeout(60_000)]
fn random_lines_leave_the_other_ranks_served() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut run = |len| server(&Vec::from_iter((0..len).map(|_| random.u8(126..=CUT + 1))));
    assert!((0..1000).map(|turn| run(turn % 100)).sum::<usize>() > 1000);
}
