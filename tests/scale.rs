//! Thousands of ranks on a simulated network, in one process with few descriptors.

use ntest::timeout;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use stratos::sim::{Cluster, Model};
use stratos::{Qos, Session};

/// The ranks lie on a torus of this many by this many.
const SIDE: usize = 64;
const RANKS: usize = SIDE * SIDE;

fn cluster() -> Cluster {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.current.min(Some(1024)), ..limit }).unwrap();
    Cluster::new(RANKS as u32, Model::default()).unwrap()
}

fn neighbours(rank: usize) -> [usize; 4] {
    let (row, column) = (rank / SIDE, rank % SIDE);
    let at = |down: usize, right: usize| (row + down) % SIDE * SIDE + (column + right) % SIDE;
    [at(0, 1), at(0, SIDE - 1), at(1, 0), at(SIDE - 1, 0)]
}

#[test]
#[timeout(300_000)]
fn four_thousand_ranks_exchange_with_their_neighbours() {
    let cluster = cluster();
    let sessions: Vec<&Session> = (0..RANKS).map(|rank| cluster.session(rank)).collect();
    let flows: Vec<_> = sessions.iter().map(|session| session.flow(0, Qos::fifo()).unwrap()).collect();
    let pairs = || (0..RANKS).flat_map(|rank| neighbours(rank).map(|other| (rank, other)));
    // Eager, with both ends of every link dialling at once; then by rendezvous.
    for (tag, len) in [(0, 1), (1, 1100)] {
        let message = |from: usize, to: usize| vec![[from as u32, to as u32]; len];
        let post = |(rank, other): (usize, usize)| {
            let peer = sessions[rank].peer(other).unwrap();
            (flows[rank].irecv_vec(peer, tag).unwrap(), flows[rank].isend(peer, tag, message(rank, other)).unwrap())
        };
        for ((rank, other), (receive, send)) in pairs().zip(Vec::from_iter(pairs().map(post))) {
            let received: Vec<[u32; 2]> = receive.wait().unwrap().1;
            assert!(received == message(other, rank), "from rank {other} to rank {rank}");
            send.wait().unwrap();
        }
    }
    cluster.run();
    cluster.check_invariants();
    assert!(sessions.iter().all(|session| session.peers().len() == 4), "a rank has links that it does not use");
    assert!(cluster.now().as_micros() < 200, "the exchanges did not overlap: they took {:?}", cluster.now());
    sessions.iter().for_each(|session| session.close().unwrap());
}

/// Each hop takes several turns of the cluster, so this is quick only if a turn passes over the idle ranks.
#[test]
#[timeout(300_000)]
fn a_token_goes_round_four_thousand_ranks() {
    let (cluster, mut token) = (cluster(), 0_usize);
    let flows: Vec<_> = (0..RANKS).map(|rank| cluster.session(rank).flow(0, Qos::fifo()).unwrap()).collect();
    for (from, to) in (0..RANKS).map(|rank| (rank, (rank + 1) % RANKS)) {
        flows[from].send(cluster.session(from).peer(to).unwrap(), 0, &(token + 1)).unwrap();
        flows[to].recv(cluster.session(to).peer(from).unwrap(), 0, &mut token).unwrap();
    }
    assert_eq!(token, RANKS);
}
