//! One message from a session to itself, beside many that are pending. The cost should not depend on their number.

use criterion::{BenchmarkId, Criterion};
use stratos::{CompletionQueue, Flow, Peer, Qos, Request, Session};

const PENDING: [u64; 3] = [0, 1_000, 100_000];

/// The tag of the message that is timed. Those that are pending have others.
const TAG: u64 = u64::MAX;

fn open() -> (Session, Flow, Peer) {
    let session = Session::builder().drivers("shm").build().unwrap();
    let (flow, me) = (session.flow(0, Qos::fifo()).unwrap(), session.peer(0).unwrap());
    (session, flow, me)
}

/// Receives that no message will match, half of them from any peer.
fn post_idle(flow: &Flow, me: Peer, count: u64) -> impl Iterator<Item = Request<Vec<u8>>> {
    (0..count).map(move |tag| flow.irecv((tag % 2 == 0).then_some(me), tag, Vec::new()).unwrap())
}

fn posted_receives(criterion: &mut Criterion) {
    for pending in PENDING {
        let (_session, flow, me) = open();
        let _idle: Vec<_> = post_idle(&flow, me, pending).collect();
        let mut buffer = vec![0_u8; 8];
        criterion.bench_function(&format!("matching/posted_receives/{pending}"), |bencher| {
            bencher.iter(|| {
                let receiving = flow.irecv(me, TAG, std::mem::take(&mut buffer)).unwrap();
                flow.send(me, TAG, &1_u64).unwrap();
                buffer = receiving.wait().unwrap().1;
            });
        });
    }
}

fn unexpected_messages(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("matching/unexpected_messages");
    for pending in PENDING {
        let (_session, flow, me) = open();
        (0..pending).for_each(|tag| flow.send(me, tag, &tag).unwrap());
        for (name, from) in [("one_peer", Some(me)), ("any_peer", None)] {
            group.bench_function(BenchmarkId::new(name, pending), |bencher| {
                bencher.iter(|| {
                    flow.send(me, TAG, &1_u64).unwrap();
                    // The probe makes the message arrive before its receive.
                    flow.probe(from, TAG).unwrap();
                    flow.recv(from, TAG, &mut 0_u64).unwrap()
                });
            });
        }
    }
}

fn completion_queue(criterion: &mut Criterion) {
    for pending in PENDING {
        let (session, flow, me) = open();
        let mut queue = CompletionQueue::new(&session);
        post_idle(&flow, me, pending).for_each(|request| queue.push((), request).unwrap());
        let mut buffer = vec![0_u8; 8];
        criterion.bench_function(&format!("matching/completion_queue/{pending}"), |bencher| {
            bencher.iter(|| {
                queue.push((), flow.irecv(me, TAG, std::mem::take(&mut buffer)).unwrap()).unwrap();
                flow.send(me, TAG, &1_u64).unwrap();
                buffer = queue.wait().unwrap().1.unwrap().1;
            });
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    posted_receives(&mut criterion);
    unexpected_messages(&mut criterion);
    completion_queue(&mut criterion);
}
