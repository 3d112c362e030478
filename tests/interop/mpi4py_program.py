"""NumPy buffers and pickled objects through mpi4py, on any number of ranks."""

import json
from fractions import Fraction

import numpy as np
from mpi4py import MPI
from mpi4py.util import dtlib, pkl5

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
after, before = (rank + 1) % size, (rank - 1) % size


def with_priority(level):
    comm = world.Dup(MPI.Info.Create({"stratos_policy": "priority", "stratos_priority": level}))
    assert comm.Get_info()["stratos_priority"] == level
    return comm


def an_object_passes_an_array_in_flight():
    bulk, urgent = with_priority("low"), with_priority("high")
    sending = bulk.Isend(np.arange(2_000_000.0) + rank, after)
    assert urgent.sendrecv({"from": rank}, after, source=before) == {"from": before}
    received = np.empty(2_000_000)
    bulk.Recv(received, before)
    sending.Wait()
    assert np.array_equal(received, np.arange(2_000_000.0) + before)
    bulk.Free()
    urgent.Free()


def records_and_columns_keep_their_layout():
    dtype = np.dtype([("id", "i2"), ("position", "f8", 3)], align=True)
    record = dtlib.from_numpy_dtype(dtype).Commit()
    everyone = np.zeros(size, dtype)
    world.Allgather([np.array([(rank, (rank, 0.5, -1))], dtype), record], [everyone, record])
    assert np.array_equal(everyone, np.array([(r, (r, 0.5, -1)) for r in range(size)], dtype))

    column = MPI.INT64_T.Create_vector(100, 1, 100).Commit()
    matrix, received = np.arange(10_000, dtype="i8").reshape(100, 100), np.zeros(100, "i8")
    world.Sendrecv([matrix + rank, 1, column], after, recvbuf=received, source=before)
    assert np.array_equal(received, matrix[:, 0] + before)
    record.Free()
    column.Free()


def arrays_are_reduced_in_place():
    numbers = np.arange(300_000) * (1 + 1j) * (rank + 1)
    world.Allreduce(MPI.IN_PLACE, numbers)
    assert np.array_equal(numbers, np.arange(300_000) * (1 + 1j) * sum(range(size + 1)))


def objects_go_through_collectives():
    assert world.bcast({"root": rank, "set": {1, 2}}, root=size - 1) == {"root": size - 1, "set": {1, 2}}
    assert world.allreduce(Fraction(1, rank + 1)) == sum(Fraction(1, r + 1) for r in range(size))
    assert world.alltoall(["x" * 9999 * rank + str(to) for to in range(size)]) == [
        "x" * 9999 * r + str(rank) for r in range(size)
    ]


def large_objects_go_out_of_band():
    received = pkl5.Intracomm(world).sendrecv([rank, np.full(1_000_000, rank)], after, source=before)
    assert received[0] == before and np.array_equal(received[1], np.full(1_000_000, before))


an_object_passes_an_array_in_flight()
records_and_columns_keep_their_layout()
arrays_are_reduced_in_place()
objects_go_through_collectives()
large_objects_go_out_of_band()
print(json.dumps({"library": MPI.Get_library_version(), "rank": rank}))
