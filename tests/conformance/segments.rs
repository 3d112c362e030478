//! Messages whose bytes do not lie in a row, at either end or at both.

use stratos::raw::{self, Buffer};
use stratos::{Copying, Flow, Peer, Priority, Qos, Segments, Strided};

use crate::harness::*;

on_every_driver! {
    every_shape_can_be_received_into_every_other,
    a_column_lands_in_a_column,
    a_tuple_carries_fields_of_mixed_types,
    a_short_message_fills_the_first_segments,
    a_raw_stride_may_run_backwards_or_stand_still,
}

/// How one end lays a message out.
#[derive(Clone, Copy, Debug)]
enum Shape {
    Row,
    /// Segments of random lengths up to this one, some of them empty.
    Listed(usize),
    /// Blocks of this length with [`GAP`] between them.
    Blocks(usize),
}

const GAP: usize = 3;

/// Long segments are sent from where they lie, and short ones are packed.
const SHAPES: [Shape; 5] =
    [Shape::Row, Shape::Listed(40), Shape::Listed(40 * KIB), Shape::Blocks(5), Shape::Blocks(5000)];

fn cut(mut bytes: &[u8], longest: usize, seed: u64) -> Segments<Vec<u8>> {
    let (mut random, mut segments) = (fastrand::Rng::with_seed(seed), vec![Vec::new()]);
    while !bytes.is_empty() {
        segments.push(bytes.split_off(..random.usize(..=longest).min(bytes.len())).unwrap().to_vec());
    }
    Segments(segments)
}

/// Puts a blank gap before each block.
fn spread(bytes: &[u8], block: usize) -> Strided<Vec<u8>> {
    let gap = blank(GAP);
    let buffer = bytes.chunks(block).flat_map(|block| [&gap, block]).collect::<Vec<_>>().concat();
    Strided::blocks(buffer, GAP, block, block + GAP, bytes.len() / block).unwrap()
}

impl Shape {
    fn send(self, flow: &Flow, to: Peer, bytes: &[u8]) -> Outcome {
        match self {
            Shape::Row => flow.send(to, 0, bytes)?,
            Shape::Listed(longest) => flow.send(to, 0, &cut(bytes, longest, 1))?,
            Shape::Blocks(block) => drop(flow.isend(to, 0, spread(bytes, block))?.wait()?),
        }
        Ok(())
    }

    fn expect(self, flow: &Flow, from: Peer, bytes: &[u8]) -> Outcome {
        let room = blank(bytes.len());
        match self {
            Shape::Row => assert_same(&flow.irecv(from, 0, room)?.wait()?.1, bytes),
            Shape::Listed(longest) => {
                assert_same(&flow.irecv(from, 0, cut(&room, longest, 2))?.wait()?.1.0.concat(), bytes);
            }
            Shape::Blocks(block) => {
                let mut blocks = spread(&room, block);
                flow.recv(from, 0, &mut blocks)?;
                assert_same(&blocks.into_inner(), &spread(bytes, block).into_inner());
            }
        }
        Ok(())
    }
}

fn every_shape_can_be_received_into_every_other(job: Job) {
    job.pair(|me, peer| {
        let zero_copy = Qos::fifo().with_copying(Copying::ZeroCopy);
        for qos in [Qos::fifo(), zero_copy, Qos::priority(Priority::HIGH), Qos::priority(Priority::LOW)] {
            let flow = me.session.flow(1, qos.clone())?;
            for len in [0, 5000, 15_000, 30_000, 600_000] {
                for (seed, (out, into)) in (0..).zip(SHAPES.iter().flat_map(|&out| SHAPES.map(|into| (out, into)))) {
                    let bytes = payload(seed, len);
                    println!("{len} bytes from {out:?} to {into:?}");
                    if me.leads() { out.send(&flow, peer, &bytes)? } else { into.expect(&flow, peer, &bytes)? }
                }
            }
            println!("passed under {qos:?}");
        }
        Ok(())
    });
}

fn a_column_lands_in_a_column(job: Job) {
    job.pair(|me, peer| {
        for rows in [1, 10, 3000, 100_000] {
            let (out, mut into): (Vec<_>, _) = ((0..rows * 4).map(|at| at as f64).collect(), vec![-1.0; rows * 3]);
            me.session.scope(|scope| {
                scope.irecv(&me.flow, peer, 0, Strided::new(&mut into, 1, 3, rows)?)?;
                scope.isend(&me.flow, peer, 0, Strided::new(&out, 2, 4, rows)?).map(drop)
            })?;
            for (row, cells) in into.chunks(3).enumerate() {
                assert_eq!(cells, [-1.0, (row * 4 + 2) as f64, -1.0]);
            }
        }
        Ok(())
    });
}

fn a_tuple_carries_fields_of_mixed_types(job: Job) {
    job.pair(|me, peer| {
        for len in SIZES {
            if me.leads() {
                me.flow.send(peer, 0, &(7_u8, [0.5_f64, 1.5], payload(0, len), "end"))?;
            } else {
                let (mut kind, mut range, mut body, mut end) = (0_u8, [0.0_f64; 2], blank(len), [0_u8; 3]);
                let status = me.flow.recv(peer, 0, &mut (&mut kind, &mut range, &mut body, &mut end))?;
                assert_eq!((status.len(), kind, range, &end), (len + 20, 7, [0.5, 1.5], b"end"));
                assert_payload(&body, 0, len);
            }
        }
        Ok(())
    });
}

fn a_short_message_fills_the_first_segments(job: Job) {
    job.pair(|me, peer| {
        for len in SIZES {
            let receive = me.flow.irecv(peer, 0, cut(&blank(2 * len + 9), len / 3 + 2, 0))?;
            send_payload(&me.flow, peer, 0, len);
            let (status, Segments(segments)) = receive.wait()?;
            assert_eq!(status.len(), len);
            assert_same(&segments.concat(), &[payload(0, len), blank(len + 9)].concat());
        }
        Ok(())
    });
}

fn a_raw_stride_may_run_backwards_or_stand_still(job: Job) {
    job.pair(|me, peer| {
        for count in [3, 2000, 100_000] {
            let numbers: Vec<u64> = (1..=count as u64).collect();
            let receive = me.flow.irecv_vec::<u64>(peer, 0)?;
            let mut buffer = Buffer::default();
            buffer.push(numbers.as_ptr().wrapping_add(count - 1).cast(), 8, -8, count)?;
            buffer.push(numbers.as_ptr().cast(), 8, 0, count)?;
            // SAFETY: every block lies in `numbers`, which outlives the call.
            unsafe { raw::send(&me.flow, peer, 0, buffer) }?;
            assert!(receive.wait()?.1.into_iter().eq(numbers.into_iter().rev().chain(vec![1; count])));
        }
        Ok(())
    });
}
