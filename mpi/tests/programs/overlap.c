/* Barriers, and collectives that are under way beside each other and beside point-to-point messages. */
#include "check.h"

/* Every other rank tells the late one as soon as it has left the barrier. */
static void nobody_leaves_a_barrier_before_the_last_has_come(void) {
    MPI_Request persistent, request;
    MPI_Barrier_init(WORLD, MPI_INFO_NULL, &persistent);
    for (int turn = 0; turn < 3 * size; turn++) {
        int late = turn / 3, left;
        if (rank == late) {
            nap(5);
            MPI_Iprobe(MPI_ANY_SOURCE, turn, WORLD, &left, MPI_STATUS_IGNORE);
            CHECK(!left);
        }
        if (turn % 3 == 0) MPI_Barrier(WORLD);
        if (turn % 3 == 1) MPI_Ibarrier(WORLD, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (turn % 3 == 2) MPI_Start(&persistent), MPI_Wait(&persistent, MPI_STATUS_IGNORE);
        if (rank != late) MPI_Send(NULL, 0, MPI_INT, late, turn, WORLD);
        for (int r = 1; rank == late && r < size; r++)
            MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, turn, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&persistent);
}

/* Each rank starts only once the one before it has started them all. */
static void many_collectives_are_outstanding_at_once(void) {
    enum { MANY = 40 };
    MPI_Request requests[MANY];
    int *data[MANY], counts[MANY], one = 1, sum;
    if (rank > 0) MPI_Recv(NULL, 0, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < MANY; i++) {
        counts[i] = i % 7 ? SHORT : LONG / 4;
        data[i] = numbers(counts[i], i + rank);
        if (i % 2) MPI_Ibcast(data[i], counts[i], MPI_INT, i % size, WORLD, &requests[i]);
        else MPI_Iallreduce(MPI_IN_PLACE, data[i], counts[i], MPI_INT, MPI_MAX, WORLD, &requests[i]);
    }
    if (next > 0) MPI_Send(NULL, 0, MPI_INT, next, 0, WORLD);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQ(sum, size);
    for (int turn = 0; turn < MANY; turn++) {
        int i = rank % 2 ? turn : MANY - 1 - turn;
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        CHECK_NUMBERS(data[i], counts[i], i + (i % 2 ? i % size : size - 1));
        free(data[i]);
    }
}

/* Persistent collectives match by the order in which they were made, not started. */
static void persistent_collectives_start_in_any_order(void) {
    int values[3];
    MPI_Request requests[3];
    for (int i = 0; i < 3; i++)
        MPI_Allreduce_init(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[i]);
    for (int step = 0; step < 6; step++) {
        for (int i = 0; i < 3; i++) values[i] = 10 * step + i;
        if (step == 0) MPI_Startall(3, requests);
        else
            for (int turn = 0; turn < 3; turn++) MPI_Start(&requests[(turn + rank + step) % 3]);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < 3; i++) CHECK_EQ(values[i], size * (10 * step + i));
    }
    for (int i = 0; i < 3; i++) MPI_Request_free(&requests[i]);
}

static void collectives_of_two_communicators_start_in_either_order(void) {
    MPI_Comm comms[2];
    MPI_Request requests[2];
    int values[2] = {1, 100};
    for (int i = 0; i < 2; i++) MPI_Comm_dup(WORLD, &comms[i]);
    for (int turn = 0; turn < 2; turn++) {
        int i = (turn + rank) % 2;
        MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, comms[i], &requests[i]);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK_INTS(values, size, 100 * size);
    for (int i = 0; i < 2; i++) MPI_Comm_free(&comms[i]);
}

static void a_wildcard_receive_never_takes_a_collectives_message(void) {
    int in = BLANK, *data = numbers(LONG, rank), ranks[MAX_RANKS], done;
    MPI_Comm ring, copy;
    MPI_Request wildcard;
    MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring);
    MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, ring, &wildcard);
    MPI_Bcast(data, LONG, MPI_INT, 0, ring);
    MPI_Allgather(&rank, 1, MPI_INT, ranks, 1, MPI_INT, ring);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, ranks, 1, MPI_INT, ring);
    MPI_Comm_dup(ring, &copy);
    MPI_Test(&wildcard, &done, MPI_STATUS_IGNORE);
    CHECK(!done);
    MPI_Barrier(ring);
    MPI_Send(&rank, 1, MPI_INT, next, 0, ring);
    MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
    CHECK_EQ(in, previous);
    MPI_Comm_free(&ring), MPI_Comm_free(&copy);
    free(data);
}

/* Rank 0 joins the collectives late, so the others' messages are waiting there when it probes. */
static void a_probe_never_sees_a_collectives_message(void) {
    int ranks[MAX_RANKS], found;
    MPI_Request requests[2];
    if (rank == 0) {
        for (int r = 1; r < size; r++) MPI_Recv(NULL, 0, MPI_INT, r, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Message message;
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
        CHECK(!found);
        MPI_Improbe(next, MPI_ANY_TAG, WORLD, &found, &message, MPI_STATUS_IGNORE);
        CHECK(!found);
    }
    MPI_Igather(&rank, 1, MPI_INT, ranks, 1, MPI_INT, 0, WORLD, &requests[0]);
    MPI_Ibarrier(WORLD, &requests[1]);
    if (rank > 0) MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int r = 0; rank == 0 && r < size; r++) CHECK_EQ(ranks[r], r);
}

static void a_collective_never_takes_a_users_message(void) {
    enum { TAGS = 32 };
    MPI_Comm comm;
    MPI_Request sends[TAGS];
    int sum = 1, in;
    MPI_Comm_dup(WORLD, &comm);
    for (int tag = 0; tag < TAGS; tag++) MPI_Isend(&rank, 1, MPI_INT, next, tag, comm, &sends[tag]);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQ(sum, size);
    for (int tag = 0; tag < TAGS; tag++) {
        MPI_Recv(&in, 1, MPI_INT, previous, tag, comm, MPI_STATUS_IGNORE);
        CHECK_EQ(in, previous);
    }
    MPI_Waitall(TAGS, sends, MPI_STATUSES_IGNORE);
    MPI_Comm_free(&comm);
}

/* cppcheck-suppress constParameter ; MPI_User_function fixes the signature */
static void add(void *left, void *right, Count *count, MPI_Datatype *type) {
    (void)type;
    for (Count i = 0; i < *count; i++) ((int *)right)[i] += ((int *)left)[i];
}

/* Rank 0 blocks in a receive that is answered only once the others' reduction is over. */
static void a_collective_advances_inside_other_calls(void) {
    MPI_Op ops[2] = {MPI_SUM};
    MPI_Op_create(add, 1, &ops[1]);
    for (int i = 0; i < 2; i++) {
        MPI_Request request;
        int *data = numbers(LONG, 0);
        MPI_Iallreduce(MPI_IN_PLACE, data, LONG, MPI_INT, ops[i], WORLD, &request);
        for (int r = 1; rank == 0 && r < size; r++) MPI_Recv(NULL, 0, MPI_INT, r, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (rank > 0) MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
        CHECK_EQ(data[LONG - 1], size * (LONG - 1));
        free(data);
    }
    MPI_Op_free(&ops[1]);
}

/* The usual exchange between ranks that do not know who will write to them. */
static void synchronous_sends_and_a_barrier_detect_the_end(void) {
    MPI_Request sends[MAX_RANKS], barrier = MPI_REQUEST_NULL;
    int heard = 0, done = 0;
    for (int r = 0; r <= rank; r++) MPI_Issend(&rank, 1, MPI_INT, r, 0, WORLD, &sends[r]);
    while (!done) {
        int flag, in;
        MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &flag, MPI_STATUS_IGNORE);
        if (flag) MPI_Recv(&in, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE), heard++;
        if (barrier != MPI_REQUEST_NULL) {
            MPI_Test(&barrier, &done, MPI_STATUS_IGNORE);
        } else {
            MPI_Testall(rank + 1, sends, &flag, MPI_STATUSES_IGNORE);
            if (flag) MPI_Ibarrier(WORLD, &barrier);
        }
    }
    CHECK_EQ(heard, size - rank);
}

/* The standard forbids this, but other libraries allow it. */
static void a_blocking_collective_may_pass_a_started_one(void) {
    int sum = 1;
    MPI_Request request;
    if (rank != 0) MPI_Barrier(WORLD);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
    if (rank == 0) MPI_Barrier(WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(sum, size);
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(nobody_leaves_a_barrier_before_the_last_has_come);
    RUN(many_collectives_are_outstanding_at_once);
    RUN(persistent_collectives_start_in_any_order);
    RUN(collectives_of_two_communicators_start_in_either_order);
    RUN(a_wildcard_receive_never_takes_a_collectives_message);
    RUN(a_probe_never_sees_a_collectives_message);
    RUN(a_collective_never_takes_a_users_message);
    RUN(a_collective_advances_inside_other_calls);
    RUN(synchronous_sends_and_a_barrier_detect_the_end);
    RUN(a_blocking_collective_may_pass_a_started_one);
    return finish();
}
