//! The forms of a send and of a receive: blocking, owned, scoped, raw and synchronous.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use stratos::raw::{self, Buffer};
use stratos::{Any, Bytes, BytesMut, Error, Priority, Qos};

use crate::harness::*;

on_every_driver! {
    any_plain_data_travels_as_its_bytes,
    owned_buffers_come_back_from_their_requests,
    a_buffer_may_change_once_its_send_has_completed,
    a_scope_waits_for_the_requests_that_it_started,
    a_scoped_request_gives_its_borrow_back,
    raw_calls_move_every_kind_of_message,
    raw_requests_can_be_tested_cancelled_and_handed_over,
    the_cheapest_raw_calls_leave_a_failure_to_be_collected,
    a_synchronous_send_completes_only_once_it_is_matched,
    handles_of_another_session_are_refused,
}

fn any_plain_data_travels_as_its_bytes(job: Job) {
    #[derive(Clone, Copy, Debug, Default, PartialEq, stratos::Pod, stratos::bytemuck::Zeroable)]
    #[repr(C)]
    struct Particle {
        position: [f64; 3],
        id: u64,
    }

    let particles = [Particle { position: [1.0, -2.5, 1e300], id: 7 }; 3];
    job.pair(|me, peer| {
        if me.leads() {
            me.flow.send(peer, 0, &particles)?;
            me.flow.send(peer, 1, &-1.5_f64)?;
            me.flow.send(peer, u64::MAX, "déjà")?;
        } else {
            let (mut received, mut bits, mut text) = ([Particle::default(); 3], 0_u64, [0_u8; 6]);
            assert_eq!(me.flow.recv(peer, 0, &mut received)?.len(), size_of_val(&particles));
            me.flow.recv(peer, 1, &mut bits)?;
            me.flow.recv(peer, u64::MAX, &mut text)?;
            assert_eq!((received, f64::from_bits(bits), &text[..]), (particles, -1.5, "déjà".as_bytes()));
        }
        Ok(())
    });
}

fn owned_buffers_come_back_from_their_requests(job: Job) {
    job.pair(|me, peer| {
        for len in SIZES {
            let (out, into) = (payload(0, len), blank(len));
            let places = (out.as_ptr(), into.as_ptr());
            let vec = (me.flow.isend(peer, 0, out)?, me.flow.irecv(peer, 0, into)?);
            let shared = me.flow.isend(peer, 1, Arc::<[u8]>::from(payload(1, len)))?;
            let bytes = me.flow.isend(peer, 2, Bytes::from(payload(2, len)))?;
            let growable = me.flow.irecv(peer, 1, BytesMut::zeroed(len))?;
            let leaked = me.flow.irecv(peer, 2, blank(len).leak())?;

            let ((sent, out), (_, into)) = (vec.0.wait()?, vec.1.wait()?);
            assert_eq!((sent.peer(), sent.tag(), sent.len()), (peer, 0, len));
            assert_eq!((out.as_ptr(), into.as_ptr()), places);
            assert_same(&into, &out);
            assert_same(&growable.wait()?.1, &shared.wait()?.1);
            assert_same(leaked.wait()?.1, &bytes.wait()?.1);
        }
        Ok(())
    });
}

fn a_buffer_may_change_once_its_send_has_completed(job: Job) {
    job.pair(|me, peer| {
        for (tag, len) in (0..).zip(SIZES.repeat(20)) {
            if me.leads() {
                let mut buffer = payload(tag, len);
                me.flow.send(peer, tag, &buffer)?;
                std::hint::black_box(&mut buffer).fill(0);
                std::hint::black_box(buffer);
            } else {
                expect_payload(&me.flow, peer, tag, len);
            }
        }
        Ok(())
    });
}

fn a_scope_waits_for_the_requests_that_it_started(job: Job) {
    job.pair(|me, peer| {
        let (out, mut into) = (SIZES.map(|len| payload(me.index as u64, len)), SIZES.map(blank));
        me.session.scope(|scope| {
            for (out, into) in out.iter().zip(&mut into) {
                scope.isend(&me.flow, peer, 0, out)?;
                std::mem::forget(scope.irecv(&me.flow, peer, 0, into)?);
            }
            Ok(())
        })?;
        into.iter().zip(SIZES).for_each(|(into, len)| assert_payload(into, 1 - me.index as u64, len));
        Ok(())
    });
}

fn a_scoped_request_gives_its_borrow_back(job: Job) {
    job.pair(|me, peer| {
        for len in SIZES {
            let (out, mut into) = (payload(1, len), blank(len));
            let status = me.session.scope(|scope| {
                scope.isend(me.flow.with_priority(Priority::HIGH), peer, 5, &out)?;
                let (status, into) = scope.irecv(&me.flow, Any, Any, &mut into[..])?.wait()?;
                assert_payload(into, 1, len);
                into.reverse();
                Ok(status)
            })?;
            assert_eq!((status.peer(), status.tag(), status.len()), (peer, 5, len));
            assert!(into.iter().rev().eq(&out));
        }
        Ok(())
    });
}

fn raw_calls_move_every_kind_of_message(job: Job) {
    job.pair(|me, peer| {
        for len in SIZES {
            let mut bytes = [0, 1, 2].map(|seed| if me.leads() { payload(seed, len) } else { blank(len) });
            let [first, second, third] = bytes.each_mut().map(|bytes| Buffer::new(bytes.as_mut_ptr(), len));
            // SAFETY: the bytes are left alone until every request has been waited for.
            unsafe {
                if me.leads() {
                    raw::send(&me.flow, peer, 0, first)?;
                    let sends = [raw::isend(&me.flow, peer, 1, second)?, raw::isend(&me.flow, peer, 2, third)?];
                    sends.into_iter().flatten().try_for_each(|send| send.wait(&me.session).map(drop))?;
                } else {
                    let posted = raw::irecv(&me.flow, peer, 1, second)?;
                    assert_eq!(raw::recv(&me.flow, peer, 0, first)?.len(), len);
                    assert_eq!(raw::irecv_claimed(me.flow.claim(peer, 2)?, third)?.wait(&me.session)?.tag(), 2);
                    assert_eq!(posted.wait(&me.session)?.tag(), 1);
                }
            }
            (0..).zip(&bytes).for_each(|(seed, bytes)| assert_payload(bytes, seed, len));
        }
        Ok(())
    });
}

fn raw_requests_can_be_tested_cancelled_and_handed_over(job: Job) {
    job.pair(|me, peer| {
        let session = &me.session;
        // SAFETY: the buffers have no bytes.
        let post = |tag| unsafe { raw::irecv(&me.flow, peer, tag, Buffer::new(std::ptr::null(), 0)) }.unwrap();
        let [cancelled, released, handed, waited] = [0, 1, 2, 3].map(post);
        assert!(!waited.test(session) && !waited.wait_timeout(session, Duration::from_millis(1)));
        let (report, reports) = mpsc::channel();
        handed.then(session, move |status| report.send(status).unwrap());
        released.release(session);
        me.meet();

        (1..=3).for_each(|tag| send_payload(&me.flow, peer, tag, 0));
        assert_eq!(raw::wait_any(session, &[cancelled, waited]), Some(1));
        // SAFETY: the bits are those of a request of this session.
        assert_eq!(unsafe { raw::Request::from_bits(session, waited.to_bits()) }.wait(session)?.tag(), 3);
        assert_is!(waited.wait(session), Err(Error::Invalid { .. }));
        assert_eq!(reports.recv()??.tag(), 2);
        cancelled.cancel(session);
        assert_eq!(cancelled.wait(session), Err(Error::Cancelled));
        assert_eq!(me.flow.try_probe(peer, Any)?, None);
        Ok(())
    });
}

fn the_cheapest_raw_calls_leave_a_failure_to_be_collected(job: Job) {
    job.pair(|me, peer| {
        let (session, mut rooms) = (&me.session, [blank(8), blank(4)]);
        // SAFETY: the rooms are left alone until both requests have been waited for.
        let post = |room: &mut Vec<u8>| unsafe { raw::try_irecv(&me.flow, &peer, 0, room.as_mut_ptr(), room.len()) };
        let [whole, cut] = rooms.each_mut().map(post).map(Option::unwrap);
        assert!(whole.index() != cut.index() && whole.peek(session).is_none());
        me.meet();

        (0..2).for_each(|_| send_payload(&me.flow, peer, 0, 8));
        assert_eq!(cut.wait_for_success(session), None);
        assert_is!(cut.peek(session), Some(Err(Error::Truncated { .. })));
        assert_is!(cut.wait(session), Err(Error::Truncated { .. }));
        assert_eq!(whole.peek(session).unwrap()?.len(), 8);
        assert_eq!(whole.wait_for_success(session).unwrap().len(), 8);
        assert_eq!((whole.wait_for_success(session), whole.peek(session)), (None, None));
        assert_payload(&rooms[0], 0, 8);
        Ok(())
    });
}

fn a_synchronous_send_completes_only_once_it_is_matched(job: Job) {
    job.pair(|me, peer| {
        for (qos, len) in [Qos::fifo(), Qos::latency()].iter().flat_map(|qos| SIZES.map(|len| (qos, len))) {
            let flow = me.session.flow(1, qos.clone())?;
            if me.leads() {
                let mut send = flow.synchronous().isend(peer, 0, payload(0, len))?;
                me.meet();
                assert!(!send.wait_timeout(Duration::from_millis(5)), "{len} bytes were only probed");
                me.meet();
                send.wait()?;
                flow.synchronous().send(peer, 1, &payload(1, len))?;
            } else {
                flow.probe(peer, 0)?;
                me.meet();
                me.meet();
                expect_payload(&flow, peer, 0, len);
                expect_payload(&flow, peer, 1, len);
            }
        }
        Ok(())
    });
}

fn handles_of_another_session_are_refused(job: Job) {
    job.pair(|me, peer| {
        let other = me.builder().build()?;
        let flow = other.flow(0, Qos::fifo())?;
        let failed = flow.isend(peer, 0, vec![1_u8, 2]).unwrap_err();
        assert_is!((failed.error, &failed.buffer[..]), (Error::Invalid { .. }, [1, 2]));
        assert_is!(flow.recv(peer, 0, &mut 0_u8), Err(Error::Invalid { .. }));
        assert_is!(other.scope(|scope| scope.isend(&me.flow, peer, 0, &0_u8).map(drop)), Err(Error::Invalid { .. }));
        Ok(())
    });
}
