//! Messages, derived types, collectives and communicators through rsmpi, on any number of ranks.

use mpi::collective::{SystemOperation, UserOperation};
use mpi::datatype::PartitionMut;
use mpi::point_to_point::send_receive_into;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::*;
use mpi::{Threading, ffi, request};

#[derive(Equivalence, Clone, Debug, Default, PartialEq)]
struct Particle {
    charged: bool,
    position: [f64; 3],
    id: i16,
}

fn ring(world: &SimpleCommunicator) {
    let (rank, size) = (world.rank(), world.size());
    let (next, previous) = (world.process_at_rank((rank + 1) % size), world.process_at_rank((rank + size - 1) % size));
    let numbers = |rank| Vec::from_iter(rank..500_000);
    let ours = numbers(rank);
    request::scope(|scope| {
        let sending = next.immediate_send_with_tag(scope, &ours[..], 7);
        let (theirs, status) = world.any_process().receive_vec::<i32>();
        assert_eq!((status.source_rank(), status.tag()), (previous.rank(), 7));
        assert!(theirs == numbers(previous.rank()));
        sending.wait();
    });
    world.barrier();

    let particle = |rank| Particle { charged: rank % 2 == 1, position: [f64::from(rank), 0.5, -1.0], id: rank as i16 };
    let mut received = vec![Particle::default(); 3];
    send_receive_into(&vec![particle(rank); 3][..], &next, &mut received[..], &previous);
    assert_eq!(received, vec![particle(previous.rank()); 3]);
}

fn collectives(world: &SimpleCommunicator) {
    let (rank, size) = (world.rank(), world.size());
    let mut word = rank;
    world.process_at_rank(size - 1).broadcast_into(&mut word);
    assert_eq!(word, size - 1);

    let counts = Vec::from_iter(0..size);
    let starts = Vec::from_iter((0..size).map(|rank| (0..rank).sum::<i32>()));
    let mut all = vec![-1; (0..size).sum::<i32>() as usize];
    world
        .all_gather_varcount_into(&vec![rank; rank as usize][..], &mut PartitionMut::new(&mut all[..], counts, starts));
    assert_eq!(all, Vec::from_iter((0..size).flat_map(|rank| vec![rank; rank as usize])));

    let keep_first = UserOperation::associative(|first, second| {
        second.downcast::<i32>().unwrap().copy_from_slice(first.downcast().unwrap());
    });
    world.all_reduce_into(&(rank + 100), &mut word, &keep_first);
    assert_eq!(word, 100);
}

fn communicators(world: &SimpleCommunicator) {
    let (rank, size) = (world.rank(), world.size());
    let half = world.split_by_color(Color::with_value(rank % 2)).unwrap();
    let mut sum = 0;
    half.all_reduce_into(&rank, &mut sum, SystemOperation::sum());
    assert_eq!(sum, (rank % 2..size).step_by(2).sum());

    // SAFETY: the handle is that of a live communicator.
    assert!(unsafe { ffi::RSMPI_Comm_f2c(ffi::RSMPI_Comm_c2f(half.as_raw())) } == half.as_raw());

    let circle = world.create_cartesian_communicator(&[size], &[true], false).unwrap();
    assert_eq!(circle.shift(0, 1), (Some((rank + size - 1) % size), Some((rank + 1) % size)));
}

fn main() {
    let (universe, threading) = mpi::initialize_with_threading(Threading::Multiple).unwrap();
    assert_eq!(threading, Threading::Multiple);
    let world = universe.world();
    ring(&world);
    collectives(&world);
    communicators(&world);
    println!("rank {} on {:.7}", world.rank(), mpi::environment::library_version().unwrap());
}
