/* A long run makes and frees objects without end, and must run out of nothing. */
#include "check.h"

enum { CYCLES = 20000 };

static void communicators_come_and_go(void) {
    for (int cycle = 0; cycle < CYCLES; cycle++) {
        MPI_Comm comm;
        int value = cycle;
        MPI_Comm_dup(WORLD, &comm);
        MPI_Sendrecv_replace(&value, 1, MPI_INT, next, 0, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
        CHECK_EQ(value, cycle);
        MPI_Comm_free(&comm);
    }
}

static void a_thousand_communicators_live_at_once(void) {
    static MPI_Comm comms[1000];
    for (int i = 0; i < LENGTH(comms); i++) MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < LENGTH(comms); i++) {
        int sum = i;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comms[i]);
        CHECK_EQ(sum, i * size);
        MPI_Comm_free(&comms[i]);
    }
}

/* Its communicator's label must stay out of use, or it would take a message of a later communicator. */
static void a_freed_receive_takes_nothing_from_later_communicators(void) {
    static int forgotten = BLANK;
    MPI_Comm comm;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Irecv(&forgotten, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &request);
    MPI_Request_free(&request);
    MPI_Comm_free(&comm);
    communicators_come_and_go();
    CHECK_EQ(forgotten, BLANK);
}

static void an_unreceived_message_stays_out_of_the_next_communicators(void) {
    for (int cycle = 0; cycle < 100; cycle++) {
        MPI_Comm comm;
        int value = cycle;
        MPI_Comm_dup(WORLD, &comm);
        MPI_Sendrecv_replace(&value, 1, MPI_INT, next, 1, previous, 1, comm, MPI_STATUS_IGNORE);
        CHECK_EQ(value, cycle);
        MPI_Send(&(int){BLANK}, 1, MPI_INT, next, 1, comm);
        MPI_Comm_free(&comm);
    }
}

/* More than there are labels, with no call that waits. */
static void communicators_of_one_rank_come_and_go(void) {
    for (int cycle = 0; cycle < 70000; cycle++) {
        MPI_Comm comm;
        OK(MPI_Comm_dup(MPI_COMM_SELF, &comm));
        MPI_Comm_free(&comm);
    }
}

/* More collectives than 16 bits can number start and end while the first is pending. */
static void collectives_do_not_run_into_an_old_one(void) {
    int old = rank == 0 ? 42 : BLANK;
    MPI_Request request;
    MPI_Ibcast(&old, 1, MPI_INT, 0, WORLD, &request);
    for (int cycle = 0; cycle < 70000; cycle++) {
        int value = rank == 0 ? cycle : BLANK;
        MPI_Bcast(&value, 1, MPI_INT, 0, WORLD);
        CHECK_EQ(value, cycle);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(old, 42);
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(a_freed_receive_takes_nothing_from_later_communicators);
    RUN(communicators_of_one_rank_come_and_go);
    RUN(a_thousand_communicators_live_at_once);
    RUN(collectives_do_not_run_into_an_old_one);
    RUN(an_unreceived_message_stays_out_of_the_next_communicators);
    return finish();
}
