/* A heat stencil that swaps halos and residuals while it streams checkpoints to rank 0.
 *
 *     mpicc -O2 stencil.c -o stencil -lm && mpiexec -n 2 ./stencil [STEPS]
 *
 * It runs twice, and the only difference is one info key on each of its two communicators. The gain shows where the
 * link is the bottleneck. examples/stencil.rs is the same program in Rust. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each rank's part of the plate, whose rows wrap round from the last rank to the first. It has a halo row above and
 * below. With two checkpoints under way from each rank, the link does not wait for the next step. */
enum { ROWS = 512, COLUMNS = 256, CELLS = (ROWS + 2) * COLUMNS, IN_FLIGHT = 2 };

/* The rows between two looks at the checkpoints. A rank that has no spare core moves them only in its calls. */
enum { LOOK_EVERY = 16 };

static int rank, size, previous, next;
static double grids[2][CELLS];

/* Copies of the grid go to rank 0 as fast as the link takes them. A slot is for one send or, there, one receive. */
static struct {
    MPI_Comm comm;
    int slots;
    MPI_Request *requests;
    double (*buffers)[CELLS], bytes;
} saving;

static void start_slot(int slot, const double *grid) {
    MPI_Request *request = &saving.requests[slot];
    if (rank == 0) {
        MPI_Irecv(saving.buffers[slot], CELLS, MPI_DOUBLE, 1 + slot / IN_FLIGHT, 0, saving.comm, request);
    } else {
        memcpy(saving.buffers[slot], grid, sizeof *saving.buffers);
        MPI_Isend(saving.buffers[slot], CELLS, MPI_DOUBLE, 0, 0, saving.comm, request);
    }
}

/* A real program would write the checkpoint out here. An empty message ends the slot. */
static void store(int slot, const MPI_Status *status) {
    int count;
    MPI_Get_count(status, MPI_DOUBLE, &count);
    saving.bytes += count * (double)sizeof(double);
    if (count > 0) start_slot(slot, NULL);
}

static void advance_checkpoints(const double *grid) {
    int slot, done;
    MPI_Status status;
    MPI_Testany(saving.slots, saving.requests, &slot, &done, &status);
    if (!done || slot == MPI_UNDEFINED) return;
    if (rank == 0) store(slot, &status);
    else start_slot(slot, grid);
}

static void finish_checkpoints(void) {
    for (;;) {
        int slot;
        MPI_Status status;
        MPI_Waitany(saving.slots, saving.requests, &slot, &status);
        if (slot == MPI_UNDEFINED) return;
        if (rank == 0) store(slot, &status);
        else MPI_Send(NULL, 0, MPI_DOUBLE, 0, 0, saving.comm);
    }
}

static void swap_halos(MPI_Comm comm, double *grid) {
    MPI_Request requests[4];
    MPI_Irecv(grid, COLUMNS, MPI_DOUBLE, previous, 0, comm, &requests[0]);
    MPI_Irecv(grid + (ROWS + 1) * COLUMNS, COLUMNS, MPI_DOUBLE, next, 1, comm, &requests[1]);
    MPI_Isend(grid + ROWS * COLUMNS, COLUMNS, MPI_DOUBLE, next, 0, comm, &requests[2]);
    MPI_Isend(grid + COLUMNS, COLUMNS, MPI_DOUBLE, previous, 1, comm, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

/* One Jacobi step, with the first and last columns held. Gives the largest change. */
static double relax(const double *old, double *new) {
    double residual = 0;
    for (int row = 1; row <= ROWS; row++) {
        for (int at = row * COLUMNS + 1; at < (row + 1) * COLUMNS - 1; at++) {
            new[at] = (old[at - COLUMNS] + old[at + COLUMNS] + old[at - 1] + old[at + 1]) / 4;
            double change = fabs(new[at] - old[at]);
            residual = change > residual ? change : residual;
        }
        if (row % LOOK_EVERY == 0) advance_checkpoints(old);
    }
    return residual;
}

/* All that QoS asks of the program: this key, whose value is NULL for none. */
static MPI_Comm communicator(const char *name, const char *priority) {
    MPI_Info info;
    MPI_Comm comm;
    MPI_Info_create(&info);
    if (priority) MPI_Info_set(info, "stratos_priority", priority);
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
    MPI_Comm_set_name(comm, name);
    MPI_Info_free(&info);
    return comm;
}

struct outcome {
    double residual, heat;
};

/* Prints a line of the table. */
static struct outcome solve(int steps, const char *title, const char *for_steps, const char *for_checkpoints) {
    struct outcome end = {0, 0};
    MPI_Comm comm = communicator("halos", for_steps);
    saving.comm = communicator("checkpoints", for_checkpoints);
    saving.bytes = 0;
    for (int at = 0; at < CELLS; at++) grids[0][at] = grids[1][at] = (double)(((long)rank * CELLS + at) % 97);

    MPI_Barrier(comm);
    double start = MPI_Wtime();
    for (int slot = 0; slot < saving.slots; slot++) start_slot(slot, grids[0]);
    for (int step = 0; step < steps; step++) {
        swap_halos(comm, grids[step % 2]);
        end.residual = relax(grids[step % 2], grids[1 - step % 2]);
        MPI_Allreduce(MPI_IN_PLACE, &end.residual, 1, MPI_DOUBLE, MPI_MAX, comm);
    }
    double each = (MPI_Wtime() - start) * 1e6 / steps;
    finish_checkpoints();
    double rate = saving.bytes / (MPI_Wtime() - start) / 1e6;

    for (int at = COLUMNS; at < CELLS - COLUMNS; at++) end.heat += grids[steps % 2][at];
    MPI_Allreduce(MPI_IN_PLACE, &end.heat, 1, MPI_DOUBLE, MPI_SUM, comm);
    if (rank == 0) {
        printf("%-11s %9.0f µs a step, checkpoints %6.1f MB/s, residual %.9f, heat %.6f\n", title, each, rate,
               end.residual, end.heat);
    }
    MPI_Comm_free(&saving.comm);
    MPI_Comm_free(&comm);
    return end;
}

int main(int argc, char **argv) {
    int steps = argc > 1 ? atoi(argv[1]) : 500;
    if (steps < 1) {
        fputs("usage: stencil [STEPS], with at least 1 step\n", stderr);
        return 1;
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    previous = (rank + size - 1) % size;
    next = (rank + 1) % size;
    saving.slots = (rank == 0 ? size - 1 : 1) * IN_FLIGHT;
    saving.requests = calloc(saving.slots, sizeof *saving.requests);
    saving.buffers = calloc(saving.slots, sizeof *saving.buffers);
    if (saving.slots > 0 && !(saving.requests && saving.buffers)) MPI_Abort(MPI_COMM_WORLD, 1);
    struct outcome without = solve(steps, "without QoS", NULL, NULL);
    struct outcome with = solve(steps, "with QoS", "high", "low");
    free(saving.requests);
    free(saving.buffers);
    MPI_Finalize();
    if (with.residual == without.residual && with.heat == without.heat) return 0;
    fputs("the two runs gave different numbers\n", stderr);
    return 1;
}
