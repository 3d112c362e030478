/* The four send modes, in their blocking, non-blocking and persistent forms; and sendrecv. */
#include "check.h"

/* On both sides of each length at which a message changes its way of travelling. */
static const int counts[] = {0, 1, 9, 10, 2048, 2049, 4096, 4097, 8193, 16384, LONG};

static const struct {
    const char *name;
    int (*blocking)(const void *, Count, MPI_Datatype, int, int, MPI_Comm);
    int (*nonblocking)(const void *, Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
    int (*persistent)(const void *, Count, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
} modes[] = {
    {"standard", MPI_Send, MPI_Isend, MPI_Send_init},
    {"synchronous", MPI_Ssend, MPI_Issend, MPI_Ssend_init},
    {"buffered", MPI_Bsend, MPI_Ibsend, MPI_Bsend_init},
    {"ready", MPI_Rsend, MPI_Irsend, MPI_Rsend_init},
};

enum form { BLOCKING, NONBLOCKING, PERSISTENT, RESTARTED };

static void deliver(int mode, int count) {
    int *out = blanks(count), *in = blanks(count + 5);
    MPI_Request send, receive, persistent;
    modes[mode].persistent(out, count, MPI_INT, next, mode, WORLD, &persistent);
    for (enum form form = BLOCKING; form <= RESTARTED; form++) {
        CONTEXT("%s mode, %d ints, form %d", modes[mode].name, count, form);
        fill(out, count, rank + 10 * form);
        MPI_Irecv(in, count + 5, MPI_INT, previous, mode, WORLD, &receive);
        /* A ready send needs its receive to be posted. */
        MPI_Barrier(WORLD);
        if (form == BLOCKING) {
            modes[mode].blocking(out, count, MPI_INT, next, mode, WORLD);
        } else if (form == NONBLOCKING) {
            modes[mode].nonblocking(out, count, MPI_INT, next, mode, WORLD, &send);
            MPI_Wait(&send, MPI_STATUS_IGNORE);
            CHECK(send == MPI_REQUEST_NULL);
        } else {
            MPI_Start(&persistent);
            MPI_Wait(&persistent, MPI_STATUS_IGNORE);
            CHECK(persistent != MPI_REQUEST_NULL);
        }
        /* The buffer is the sender's again. */
        fill(out, count, 99);
        MPI_Status status;
        MPI_Wait(&receive, &status);
        CHECK_STATUS(status, previous, mode, count);
        CHECK_NUMBERS(in, count, previous + 10 * form);
        CHECK_EQ(in[count], BLANK);
    }
    MPI_Request_free(&persistent);
    CHECK(persistent == MPI_REQUEST_NULL);
    free(out), free(in);
}

static void every_mode_delivers_in_every_form(void) {
    static char buffer[2 * (LONG * sizeof(int) + MPI_BSEND_OVERHEAD)];
    MPI_Buffer_attach(buffer, sizeof buffer);
    for (int mode = 0; mode < LENGTH(modes); mode++)
        for (int i = 0; i < LENGTH(counts); i++) deliver(mode, counts[i]);
    void *detached;
    Count bytes;
    MPI_Buffer_detach(&detached, &bytes);
}

static void a_message_waits_for_a_late_receive(void) {
    for (int i = 0; i < LENGTH(counts); i++) {
        int *out = numbers(counts[i], rank), *in = blanks(counts[i]);
        MPI_Request send;
        MPI_Status status;
        MPI_Isend(out, counts[i], MPI_INT, next, i, WORLD, &send);
        MPI_Barrier(WORLD);
        MPI_Recv(in, counts[i], MPI_INT, previous, i, WORLD, &status);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        CHECK_STATUS(status, previous, i, counts[i]);
        CHECK_NUMBERS(in, counts[i], previous);
        free(out), free(in);
    }
}

static void a_synchronous_request_waits_for_its_receive_and_a_probe_is_not_one(void) {
    for (int persistent = 0; persistent <= 1; persistent++)
        for (int count = 0; count <= 1; count++) {
            MPI_Request send = MPI_REQUEST_NULL;
            int in, done;
            (persistent ? MPI_Ssend_init : MPI_Issend)(&rank, count, MPI_INT, next, 0, WORLD, &send);
            if (persistent) MPI_Start(&send);
            MPI_Probe(previous, 0, WORLD, MPI_STATUS_IGNORE);
            MPI_Barrier(WORLD);
            nap(5);
            MPI_Test(&send, &done, MPI_STATUS_IGNORE);
            CHECK(!done);
            MPI_Barrier(WORLD);
            MPI_Recv(&in, count, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
            MPI_Wait(&send, MPI_STATUS_IGNORE);
            if (persistent) MPI_Request_free(&send);
        }
}

static void a_blocking_synchronous_send_waits_for_its_receive(void) {
    int value = 5, returned;
    if (rank == 1) {
        MPI_Ssend(&value, 1, MPI_INT, 0, 0, WORLD);
        MPI_Send(NULL, 0, MPI_INT, 0, 1, WORLD);
    } else if (rank == 0 && size > 1) {
        MPI_Probe(1, 0, WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < 10; i++) {
            nap(3);
            MPI_Iprobe(1, 1, WORLD, &returned, MPI_STATUS_IGNORE);
            CHECK(!returned);
        }
        MPI_Recv(&value, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(NULL, 0, MPI_INT, 1, 1, WORLD, MPI_STATUS_IGNORE);
    }
}

static void sendrecv_shifts_a_ring(void) {
    for (int i = 0; i < LENGTH(counts); i++) {
        int count = counts[i], *out = numbers(count, rank), *in = blanks(count + 1);
        MPI_Status status;
        MPI_Sendrecv(out, count, MPI_INT, next, rank, in, count + 1, MPI_INT, previous, MPI_ANY_TAG, WORLD, &status);
        CHECK_STATUS(status, previous, previous, count);
        CHECK_NUMBERS(in, count, previous);
        MPI_Sendrecv_replace(out, count, MPI_INT, previous, 50, next, 50, WORLD, &status);
        CHECK_STATUS(status, next, 50, count);
        CHECK_NUMBERS(out, count, next);
        free(out), free(in);
    }
}

static void isendrecv_shifts_a_ring_both_ways_at_once(void) {
    for (int i = 0; i < LENGTH(counts); i++) {
        int count = counts[i], *out = numbers(count, rank), *in = blanks(count), *both = numbers(count, rank);
        MPI_Request requests[2];
        MPI_Isendrecv(out, count, MPI_INT, next, 1, in, count, MPI_INT, previous, 1, WORLD, &requests[0]);
        MPI_Isendrecv_replace(both, count, MPI_INT, previous, 2, next, 2, WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK_NUMBERS(in, count, previous);
        CHECK_NUMBERS(both, count, next);
        free(out), free(in), free(both);
    }
}

static void isendrecv_gives_the_status_of_its_receive(void) {
    int in[2];
    MPI_Request request;
    MPI_Status status;
    MPI_Isendrecv(&rank, 1, MPI_INT, next, rank, in, 2, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
    MPI_Wait(&request, &status);
    CHECK_STATUS(status, previous, previous, 1);
}

static void persistent_requests_start_together_again_and_again(void) {
    int out[2], in[2];
    MPI_Request requests[4];
    MPI_Recv_init(&in[0], 1, MPI_INT, previous, 0, WORLD, &requests[0]);
    MPI_Recv_init(&in[1], 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &requests[1]);
    MPI_Send_init(&out[0], 1, MPI_INT, next, 0, WORLD, &requests[2]);
    MPI_Ssend_init(&out[1], 1, MPI_INT, previous, 1, WORLD, &requests[3]);
    for (int step = 0; step < 50; step++) {
        MPI_Status statuses[4];
        out[0] = rank + step, out[1] = rank - step;
        MPI_Startall(4, requests);
        MPI_Waitall(4, requests, statuses);
        CHECK_INTS(in, previous + step, next - step);
        CHECK_STATUS(statuses[1], next, 1, 1);
    }
    for (int i = 0; i < 4; i++) MPI_Request_free(&requests[i]);
}

static void every_mode_may_name_the_null_process(void) {
    for (int mode = 0; mode < LENGTH(modes); mode++) {
        MPI_Request requests[2];
        modes[mode].blocking(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
        modes[mode].nonblocking(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[0]);
        modes[mode].persistent(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[1]);
        MPI_Start(&requests[1]);
        int done;
        MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);
        CHECK(done);
        MPI_Request_free(&requests[1]);
    }
}

static void a_receive_from_the_null_process_is_empty(void) {
    int in = BLANK;
    MPI_Request requests[2];
    MPI_Status statuses[3];
    MPI_Irecv(&in, 1, MPI_INT, MPI_PROC_NULL, 3, WORLD, &requests[0]);
    MPI_Recv_init(&in, 1, MPI_INT, MPI_PROC_NULL, 3, WORLD, &requests[1]);
    MPI_Start(&requests[1]);
    MPI_Waitall(2, requests, statuses);
    MPI_Request_free(&requests[1]);
    MPI_Recv(&in, 1, MPI_INT, MPI_PROC_NULL, 3, WORLD, &statuses[2]);
    for (int i = 0; i < 3; i++) {
        CONTEXT("receive %d", i);
        CHECK_STATUS(statuses[i], MPI_PROC_NULL, MPI_ANY_TAG, 0);
    }
    CHECK_EQ(in, BLANK);
}

static void sendrecv_shifts_a_line_with_open_ends(void) {
    int to = rank + 1 < size ? next : MPI_PROC_NULL, from = rank > 0 ? previous : MPI_PROC_NULL, value = rank;
    MPI_Status status;
    MPI_Sendrecv_replace(&value, 1, MPI_INT, to, 0, from, 0, WORLD, &status);
    CHECK_STATUS(status, from, rank > 0 ? 0 : MPI_ANY_TAG, rank > 0);
    CHECK_EQ(value, rank > 0 ? previous : rank);
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(every_mode_delivers_in_every_form);
    RUN(a_message_waits_for_a_late_receive);
    RUN(a_synchronous_request_waits_for_its_receive_and_a_probe_is_not_one);
    RUN(a_blocking_synchronous_send_waits_for_its_receive);
    RUN(sendrecv_shifts_a_ring);
    RUN(isendrecv_shifts_a_ring_both_ways_at_once);
    RUN(isendrecv_gives_the_status_of_its_receive);
    RUN(persistent_requests_start_together_again_and_again);
    RUN(every_mode_may_name_the_null_process);
    RUN(a_receive_from_the_null_process_is_empty);
    RUN(sendrecv_shifts_a_line_with_open_ends);
    return finish();
}
