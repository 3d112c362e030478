//! Learning that requests are over: tests, waits, queues and callbacks.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use stratos::{Any, CompletionQueue, Error, Flow, Peer, wait_all, wait_any};

use crate::harness::*;

on_every_driver! {
    testing_alone_completes_a_request,
    progress_finds_nothing_to_do_on_an_idle_session,
    a_request_goes_on_after_its_time_limit,
    a_receive_that_has_gone_to_sleep_is_woken,
    wait_any_gives_the_request_that_is_over,
    wait_all_gives_the_results_in_the_order_of_the_requests,
    a_queue_gives_requests_in_the_order_in_which_they_end,
    a_queue_gives_back_each_of_thousands_of_requests_once,
    callbacks_can_post_more_requests,
    a_callback_can_block,
}

without_thread! {
    progress_alone_completes_a_request,
}

const MOMENT: Duration = Duration::from_millis(10);

/// Calls `progress` until a callback has reported.
fn progress_until<T>(me: &Rank, reports: &mpsc::Receiver<T>) -> T {
    loop {
        match reports.try_recv() {
            Ok(report) => return report,
            Err(error) => assert_eq!(error, mpsc::TryRecvError::Empty, "the callback was dropped"),
        }
        if !me.session.progress() {
            thread::yield_now();
        }
    }
}

fn testing_alone_completes_a_request(job: Job) {
    job.pair(|me, peer| {
        for len in SIZES {
            let mut request = me.start(&me.flow, peer, 0, len);
            while !request.test() {
                thread::yield_now();
            }
            assert!(request.test());
            // Whatever the peer needs to complete has left by now.
            me.meet_idle();
            assert_payload(&request.wait()?.1, 0, len);
        }
        Ok(())
    });
}

fn progress_alone_completes_a_request(job: Job) {
    job.pair(|me, peer| {
        for len in SIZES {
            let (report, reports) = mpsc::channel();
            for request in [me.flow.isend(peer, 0, payload(0, len))?, me.flow.irecv(peer, 0, blank(len))?] {
                let report = report.clone();
                request.then(move |completion| report.send(completion).unwrap());
            }
            assert!(reports.try_recv().is_err(), "a callback ran inside `then`");
            (0..2).for_each(|_| assert_payload(&progress_until(me, &reports).unwrap().1, 0, len));
        }
        Ok(())
    });
}

fn progress_finds_nothing_to_do_on_an_idle_session(job: Job) {
    job.pair(|me, peer| {
        let _unmatched = (me.flow.irecv(peer, 0, blank(8))?, me.flow.irecv(Any, Any, blank(MIB))?);
        me.step_together(5);
        assert!((0..1000).all(|_| !me.session.progress()));
        Ok(())
    });
}

fn a_request_goes_on_after_its_time_limit(job: Job) {
    job.pair(|me, peer| {
        let mut send = me.flow.isend(peer, 1, payload(1, MIB))?;
        let mut receive = me.flow.irecv(peer, 2, blank(MIB))?;
        for limit in [Duration::ZERO, Duration::from_nanos(1), MOMENT] {
            let start = Instant::now();
            assert!(!send.wait_timeout(limit) && !receive.wait_timeout(limit));
            assert!(start.elapsed() >= 2 * limit, "a wait gave up early");
        }
        me.meet();
        let late = me.flow.isend(peer, 2, payload(2, MIB))?;
        assert!(receive.wait_timeout(Duration::MAX));
        assert_payload(&receive.wait()?.1, 2, MIB);
        expect_payload(&me.flow, peer, 1, MIB);
        assert!(send.wait_timeout(Duration::from_secs(100)) && send.wait_timeout(Duration::ZERO));
        late.wait()?;
        Ok(())
    });
}

fn a_receive_that_has_gone_to_sleep_is_woken(job: Job) {
    job.pair(|me, peer| {
        // The pauses straddle the time for which a wait spins, where a wake-up is most easily lost.
        let mut random = fastrand::Rng::with_seed(me.index as u64);
        for tag in 0..2000 {
            let len = if tag % 50 < 2 { 100 * KIB } else { 8 };
            if tag as usize % 2 == me.index {
                let scale = random.u32(4..11);
                thread::sleep(Duration::from_micros(random.u64(..1 << scale)));
                send_payload(&me.flow, peer, tag, len);
            } else {
                expect_payload(&me.flow, peer, tag, len);
            }
        }
        Ok(())
    });
}

/// The order in which the peer's messages, tagged by their place in `SIZES`, are sent.
const SHUFFLED: [usize; 6] = [3, 5, 0, 4, 1, 2];

fn post_each_size(flow: &Flow, from: Peer) -> Vec<stratos::Request<Vec<u8>>> {
    (0..).zip(SIZES).map(|(tag, len)| flow.irecv(from, tag, blank(len)).unwrap()).collect()
}

fn wait_any_gives_the_request_that_is_over(job: Job) {
    job.pair(|me, peer| {
        let (mut receives, mut tags) = (post_each_size(&me.flow, peer), Vec::from_iter(0..SIZES.len()));
        for tag in SHUFFLED {
            me.meet();
            send_payload(&me.flow, peer, tag as u64, SIZES[tag]);
            let index = wait_any(&mut receives).unwrap();
            assert_eq!(tags.remove(index), tag);
            assert_payload(&receives.remove(index).wait()?.1, tag as u64, SIZES[tag]);
        }
        assert_eq!(wait_any(&mut receives), None);
        Ok(())
    });
}

fn wait_all_gives_the_results_in_the_order_of_the_requests(job: Job) {
    job.pair(|me, peer| {
        let receives = post_each_size(&me.flow, peer);
        let too_short = me.flow.irecv(peer, 9, blank(1))?;
        send_payload(&me.flow, peer, 9, 2);
        let sends = SHUFFLED.map(|tag| me.flow.isend(peer, tag as u64, payload(tag as u64, SIZES[tag])).unwrap());
        let mut results = wait_all([too_short].into_iter().chain(sends).chain(receives)).into_iter();
        assert_is!(results.next().unwrap().unwrap_err().error, Error::Truncated { .. });
        for tag in SHUFFLED.into_iter().chain(0..SIZES.len()) {
            assert_payload(&results.next().unwrap()?.1, tag as u64, SIZES[tag]);
        }
        Ok(())
    });
}

fn a_queue_gives_requests_in_the_order_in_which_they_end(job: Job) {
    job.pair(|me, peer| {
        let mut queue = CompletionQueue::new(&me.session);
        for (tag, receive) in post_each_size(&me.flow, peer).into_iter().enumerate() {
            queue.push(tag, receive)?;
        }
        queue.push(9, me.flow.irecv(peer, 9, blank(8))?)?;
        assert!(queue.test().is_none() && queue.wait_timeout(MOMENT).is_none());
        for tag in SHUFFLED {
            me.meet();
            send_payload(&me.flow, peer, tag as u64, SIZES[tag]);
            let (token, completion) = queue.wait().unwrap();
            assert_eq!(token, tag);
            assert_payload(&completion?.1, tag as u64, SIZES[tag]);
        }
        // These all end before the first is taken out.
        for tag in 10..14 {
            queue.push(tag, me.flow.irecv(peer, tag as u64, blank(8))?)?;
        }
        me.meet();
        [12, 10, 13, 11, 14].into_iter().for_each(|tag| send_payload(&me.flow, peer, tag, 8));
        expect_payload(&me.flow, peer, 14, 8);
        assert_eq!([(); 4].map(|()| queue.test().unwrap().0), [12, 10, 13, 11]);

        queue.cancel(|&token| token == 9);
        assert_is!(queue.wait(), Some((9, Err(failed))) if failed.error == Error::Cancelled);
        assert!(queue.is_empty() && queue.wait().is_none());
        Ok(())
    });
}

fn a_queue_gives_back_each_of_thousands_of_requests_once(job: Job) {
    const COUNT: u64 = 10_000;
    let len = |tag| if tag % 100 == 0 { 70 * KIB } else { tag as usize % 200 };
    job.pair(|me, peer| {
        let mut queue = CompletionQueue::new(&me.session);
        for (tag, mirrored) in (0..COUNT).zip((0..COUNT).rev()) {
            queue.push(tag, me.flow.isend(peer, tag, payload(tag, len(tag)))?)?;
            queue.push(COUNT + mirrored, me.flow.irecv(peer, mirrored, blank(len(mirrored)))?)?;
        }
        let mut tokens = Vec::new();
        while let Some((token, completion)) = queue.wait() {
            assert_payload(&completion?.1, token % COUNT, len(token % COUNT));
            tokens.push(token);
        }
        tokens.sort_unstable();
        assert!(tokens.into_iter().eq(0..2 * COUNT));
        Ok(())
    });
}

fn callbacks_can_post_more_requests(job: Job) {
    relay_by_callbacks(job, progress_until);
}

/// Passes messages to and fro by callbacks alone, while the program is in `wait` for the last of them to report.
pub fn relay_by_callbacks(job: Job, wait: fn(&Rank, &mpsc::Receiver<u64>) -> u64) {
    const LAST: u64 = 300;

    fn len(tag: u64) -> usize {
        SIZES[tag as usize / 2 % SIZES.len()]
    }

    /// Receives `tag`, then sends the next, and once that is over starts again.
    fn relay(flow: Flow, peer: Peer, tag: u64, done: mpsc::Sender<u64>) {
        if tag >= LAST {
            return done.send(tag).unwrap();
        }
        flow.irecv_vec(peer, Any).unwrap().then(move |received| {
            assert_payload(&received.unwrap().1, tag, len(tag));
            flow.isend(peer, tag + 1, payload(tag + 1, len(tag + 1))).unwrap().then(move |sent| {
                sent.unwrap();
                relay(flow, peer, tag + 2, done);
            });
        });
    }

    job.pair(|me, peer| {
        let ((done, reports), first) = (mpsc::channel(), 1 - me.index as u64);
        relay(me.flow.clone(), peer, first, done);
        if me.leads() {
            send_payload(&me.flow, peer, 0, len(0));
        }
        assert_eq!(wait(me, &reports), LAST + first);
        Ok(())
    });
}

fn a_callback_can_block(job: Job) {
    job.pair(|me, peer| {
        if me.leads() {
            send_payload(&me.flow, peer, 0, 8);
            expect_payload(&me.flow, peer, 1, MIB);
            (2..4).for_each(|tag| send_payload(&me.flow, peer, tag, MIB));
        } else {
            let (flow, (done, reports)) = (me.flow.clone(), mpsc::channel());
            me.flow.irecv(peer, 0, blank(8))?.then(move |_| {
                send_payload(&flow, peer, 1, MIB);
                done.send(flow.recv_vec(peer, 2)).unwrap();
            });
            // The callback runs inside this wait, unless a background thread is there first.
            assert_payload(&me.flow.recv_vec(peer, 3)?.1, 3, MIB);
            assert_payload(&reports.recv()??.1, 2, MIB);
        }
        Ok(())
    });
}
