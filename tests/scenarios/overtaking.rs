//! Urgent messages behind bulk, judged by how much of the bulk arrives first.
//!
//! There is no background thread, so a rank that makes no call stands still, and no count depends on speed.

use std::sync::Arc;

use stratos::{Any, CompletionQueue, Flow, Peer, Priority, Qos, Request, Strategy, wait_all};

use crate::support::*;

without_thread! {
    eight_urgent_bytes_arrive_behind_one_window_of_a_thousand_low_sends,
    an_urgent_mebibyte_overtakes_bulk_that_fills_both_directions,
}

on_rows! {
    // Where it may copy, the receiver fetches half of each payload itself, and those bytes are in no queue of the
    // sender's.
    under_the_aggregate_strategy_the_urgent_bytes_arrive_last: [thread_off] [shm_without_copies, tcp],
    pings_over_tcp_are_served_between_the_slices_of_a_flood_over_shm: [thread_off] [shm, shm_without_copies],
}

const COUNT: usize = 1000;
const LEN: usize = 64 * KIB;

/// The bulk messages that fit in the driver's window, and one more that may be half way through.
fn window(me: &Rank) -> usize {
    1 + if me.driver() == "shm" { 128 * KIB } else { 256 * KIB } / LEN
}

/// The urgent flow, and the bulk one.
fn flows(session: &stratos::Session) -> [Flow; 2] {
    [(1, Priority::HIGH), (2, Priority::LOW)].map(|(label, level)| session.flow(label, Qos::priority(level)).unwrap())
}

fn send_bulk(bulk: &Flow, to: Peer) -> Vec<Request<Arc<[u8]>>> {
    let bytes = Arc::<[u8]>::from(payload(0, LEN));
    (0..COUNT as u64).map(|tag| bulk.isend(to, tag, bytes.clone()).unwrap()).collect()
}

/// Receives, in the order in which they complete. Each has a token that says whether it is urgent.
struct Arrivals(CompletionQueue<Vec<u8>, bool>);

impl Arrivals {
    fn of_bulk(session: &stratos::Session, bulk: &Flow) -> Arrivals {
        let mut queue = CompletionQueue::new(session);
        (0..COUNT).for_each(|_| queue.push(false, bulk.irecv(Any, Any, blank(LEN)).unwrap()).unwrap());
        Arrivals(queue)
    }

    fn add_urgent(&mut self, urgent: &Flow, len: usize) {
        self.0.push(true, urgent.irecv(Any, 0, blank(len)).unwrap()).unwrap();
    }

    /// Waits for the next message, and gives whether it is urgent.
    fn next(&mut self) -> Option<bool> {
        self.0.wait().map(Arrivals::check)
    }

    /// As `next`, but it takes one step at most.
    fn step(&mut self) -> Option<bool> {
        self.0.test().map(Arrivals::check)
    }

    fn check((urgent, completion): (bool, stratos::Completion<Vec<u8>>)) -> bool {
        let (_, buffer) = completion.unwrap();
        assert_payload(&buffer, 0, buffer.len());
        urgent
    }

    fn skip(&mut self, count: usize) {
        (0..count).for_each(|_| assert_eq!(self.next(), Some(false)));
    }

    fn count_until_urgent(&mut self) -> usize {
        (0..).find(|_| self.next().unwrap()).unwrap()
    }

    fn finish(mut self) {
        self.skip(self.0.len());
    }
}

/// The bulk is in full flow when the urgent bytes are sent. `judge` is told how many of its messages came between, and
/// how many after.
fn urgent_behind_bulk(job: Job, judge: impl Fn(&Rank, usize, usize)) {
    job.pair(|me, peer| {
        let [urgent, bulk] = flows(&me.session);
        me.step_together(2);
        if me.leads() {
            let sends = send_bulk(&bulk, peer);
            me.meet();
            let send = urgent.isend(peer, 0, payload(0, 8))?;
            me.meet_idle();
            assert!(wait_all(sends).iter().all(Result::is_ok));
            return Ok(send.wait().map(drop)?);
        }
        // One queue cannot hold what has not been granted, so every request has to have come.
        bulk.probe(peer, COUNT as u64 - 1)?;
        let mut arrivals = Arrivals::of_bulk(&me.session, &bulk);
        arrivals.add_urgent(&urgent, 8);
        arrivals.skip(50);
        me.meet_idle();
        me.meet_idle();
        judge(me, arrivals.count_until_urgent(), arrivals.0.len());
        arrivals.finish();
        Ok(())
    });
}

fn eight_urgent_bytes_arrive_behind_one_window_of_a_thousand_low_sends(job: Job) {
    urgent_behind_bulk(job, |me, between, _| assert!(between <= window(me), "{between} messages came first"));
}

fn under_the_aggregate_strategy_the_urgent_bytes_arrive_last(job: Job) {
    let job = job.with(|builder| builder.strategy(Strategy::Aggregate));
    urgent_behind_bulk(job, |_, between, after| assert_eq!(after, 0, "only {between} messages came first"));
}

fn an_urgent_mebibyte_overtakes_bulk_that_fills_both_directions(job: Job) {
    job.pair(|me, peer| {
        let [urgent, bulk] = flows(&me.session);
        me.step_together(2);
        let (mut arrivals, sends) = (Arrivals::of_bulk(&me.session, &bulk), send_bulk(&bulk, peer));
        while me.any_says(arrivals.0.len() > COUNT - 20) {
            arrivals.step();
        }
        let send = me.leads().then(|| me.start(&urgent, peer, 0, MIB));
        let (mut between, mut awaited) = (0, !me.leads());
        if awaited {
            arrivals.add_urgent(&urgent, MIB);
        }
        while me.any_says(awaited) {
            match arrivals.step() {
                Some(true) => awaited = false,
                Some(false) => between += 1,
                None => {}
            }
        }
        // The request and the payload pass the bulk that goes their way, which keeps its window and its small share.
        // The grant passes the other, which is free to move as many bytes meanwhile as the payload does.
        let allowed = if me.leads() { 2 * window(me) + MIB / LEN } else { window(me) + 2 };
        assert!(between <= allowed, "{between} messages came first, where {allowed} may");
        arrivals.finish();
        assert!(wait_all(sends).iter().all(Result::is_ok));
        Ok(send.into_iter().try_for_each(|send| send.wait().map(drop))?)
    });
}

fn pings_over_tcp_are_served_between_the_slices_of_a_flood_over_shm(job: Job) {
    const PINGS: usize = 10;
    job.unlinked().run(3, |me| {
        let session = me.builder().drivers(["shm,tcp", "shm", "tcp"][me.index]).build()?;
        let ([urgent, bulk], addresses) = (flows(&session), me.addresses_of(&session));
        let hub = (!me.leads()).then(|| session.connect(&addresses[0]).unwrap());
        me.meet_serving(&session);
        match (me.index, hub) {
            (1, Some(hub)) => {
                let sends = send_bulk(&bulk, hub);
                (0..2 * PINGS).for_each(|_| me.meet_serving(&session));
                assert!(wait_all(sends).iter().all(Result::is_ok));
            }
            (_, Some(hub)) => (0..PINGS).for_each(|_| {
                me.meet_serving(&session);
                send_payload(&urgent, hub, 0, 8);
                me.meet_serving(&session);
            }),
            (_, None) => {
                let mut drivers = Vec::from_iter(session.peers().into_iter().flat_map(|peer| session.driver(peer)));
                drivers.sort_unstable();
                assert_eq!(drivers, ["shm", "tcp"]);
                let mut arrivals = Arrivals::of_bulk(&session, &bulk);
                for _ in 0..PINGS {
                    // By then `tcp` has long had nothing to report.
                    arrivals.add_urgent(&urgent, 8);
                    arrivals.skip(COUNT / PINGS / 2);
                    me.meet_idle();
                    me.meet_idle();
                    let between = arrivals.count_until_urgent();
                    assert!(between <= window(me), "{between} messages of the flood came before a ping");
                }
                arrivals.finish();
            }
        }
        me.meet_serving(&session);
        Ok(())
    });
}
