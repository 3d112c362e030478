//! Futures that are dropped or cancelled part of the way through a transfer.

use futures_lite::future::{block_on, poll_once, yield_now, zip};
use ntest::timeout;
use stratos::{Any, Error, Priority, Qos, Request};

use crate::executors::check;
use crate::payload::*;
use crate::quarantine::Watch;
use crate::{End, in_every_setting, serving};

/// Tags: the message in question, and one behind it that shows that no more will come.
const MESSAGE: u64 = 1;
const MARKER: u64 = 2;

/// Runs `case` with a sender, a receiver, a length and a number of steps.
///
/// With no background thread the steps stop an eager message, a short rendezvous and a long one at each stage.
/// With one, they race against it.
fn at_every_stage(case: impl AsyncFn(&End, &End, usize, usize)) {
    in_every_setting(|sender, receiver| {
        // Beside this flow slices are short, so that a transfer takes many steps.
        let _urgent = receiver.session.flow(1, Qos::priority(Priority::HIGH)).unwrap();
        for (len, steps) in [9, 40 * KIB + 1, 2 * MIB + 1].into_iter().flat_map(|len| (0..8).map(move |n| (len, n))) {
            println!("{len} bytes, after {steps} steps");
            block_on(case(&sender, &receiver, len, steps));
        }
    });
}

/// Polls `request` and has the other end make progress, by turns. Gives it back unless it came to its end.
async fn advance(mut request: Request<Vec<u8>>, other: &End, steps: usize) -> Option<Request<Vec<u8>>> {
    for _ in 0..steps {
        if let Some(completion) = poll_once(&mut request).await {
            let (status, buffer) = completion.unwrap();
            assert_payload(&buffer, MESSAGE, status.len());
            return None;
        }
        other.session.progress();
    }
    Some(request)
}

/// Sends the marker, and receives up to it. Gives whether the message was still there to be received.
async fn drain(sender: &End, receiver: &End, len: usize) -> bool {
    let receive = async {
        let (status, bytes) = receiver.flow.irecv_vec(receiver.peer, Any).unwrap().await.unwrap();
        if status.tag() == MESSAGE {
            assert_payload(&bytes, MESSAGE, len);
            check(receiver.receive(MARKER, 0), MARKER, 0).await;
        }
        status.tag() == MESSAGE
    };
    zip(check(sender.send(MARKER, 0), MARKER, 0), serving(&sender.session, receive)).await.1
}

async fn until_freed(watch: &Watch, ends: [&End; 2]) {
    let freed = async {
        while !watch.is_freed() {
            yield_now().await;
        }
    };
    serving(&ends[0].session, serving(&ends[1].session, freed)).await;
}

#[test]
#[timeout(120_000)]
fn a_receive_dropped_at_any_stage_is_not_written_to_once_its_buffer_is_freed() {
    at_every_stage(async |sender, receiver, len, steps| {
        let buffer = blank(len);
        let watch = Watch::of(&buffer);
        let receive = receiver.flow.irecv(receiver.peer, MESSAGE, buffer).unwrap();
        let send = sender.send(MESSAGE, len);
        drop(advance(receive, sender, steps).await);
        drain(sender, receiver, len).await;
        serving(&receiver.session, check(send, MESSAGE, len)).await;
        until_freed(&watch, [sender, receiver]).await;
        assert!(!drain(sender, receiver, len).await, "the message came twice");
        watch.assert_left_alone();
    });
}

#[test]
#[timeout(120_000)]
fn a_send_dropped_at_any_stage_is_delivered_before_its_buffer_is_freed() {
    at_every_stage(async |sender, receiver, len, steps| {
        let buffer = payload(MESSAGE, len);
        let watch = Watch::of(&buffer);
        let receive = receiver.receive(MESSAGE, len);
        drop(advance(sender.flow.isend(sender.peer, MESSAGE, buffer).unwrap(), receiver, steps).await);
        serving(&sender.session, check(receive, MESSAGE, len)).await;
        until_freed(&watch, [sender, receiver]).await;
        watch.assert_left_alone();
    });
}

#[test]
#[timeout(120_000)]
fn a_receive_dropped_before_its_message_is_sent_leaves_it() {
    at_every_stage(async |sender, receiver, len, steps| {
        drop(advance(receiver.receive(MESSAGE, len), sender, steps).await.unwrap());
        drop(sender.send(MESSAGE, len));
        assert!(drain(sender, receiver, len).await, "the message was lost");
    });
}

#[test]
#[timeout(120_000)]
fn a_receive_cancelled_at_any_stage_and_then_awaited_has_its_message_or_leaves_it() {
    at_every_stage(async |sender, receiver, len, steps| {
        let receive = receiver.receive(MESSAGE, len);
        drop(sender.send(MESSAGE, len));
        let mut cancelled = false;
        if let Some(mut receive) = advance(receive, sender, steps).await {
            receive.cancel();
            match serving(&sender.session, receive).await {
                Ok((_, buffer)) => assert_payload(&buffer, MESSAGE, len),
                Err(failed) => {
                    assert_eq!(failed.error, Error::Cancelled);
                    assert_blank(&failed.buffer);
                    cancelled = true;
                }
            }
        }
        assert_eq!(drain(sender, receiver, len).await, cancelled);
    });
}
