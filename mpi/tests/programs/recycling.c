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
    RUN(communicators_come_and_go);
    RUN(a_thousand_communicators_live_at_once);
    RUN(collectives_do_not_run_into_an_old_one);
    return finish();
}
