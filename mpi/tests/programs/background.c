/* Transfers and collectives advance while a rank makes no call. The standard does not promise that; Stratos does.
 *
 * The sleeper starts its part, and then waits for a signal from each other rank, sent once that rank's part is over.
 */
#include "check.h"
#include <signal.h>
#include <unistd.h>

static sigset_t wake_up;
static int pids[MAX_RANKS];

static void complete_without(int sleeper, int count, MPI_Request *requests) {
    /* Real-time signals queue, so none is lost. */
    for (int r = 1, signal; rank == sleeper && r < size; r++) CHECK_EQ(sigwait(&wake_up, &signal), 0);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    if (rank != sleeper) CHECK_EQ(sigqueue(pids[sleeper], SIGRTMIN, (union sigval){0}), 0);
}

static void collectives_advance_while_a_rank_sleeps(void) {
    for (int sleeper = 0; sleeper < size; sleeper++) {
        int *largest = numbers(LONG, rank), *copied = numbers(LONG, rank), sum = 1;
        MPI_Request requests[4];
        MPI_Allreduce_init(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[0]);
        /* The others start late, so the sleeper's own calls cannot have done the work. */
        if (rank != sleeper) nap(5);
        MPI_Start(&requests[0]);
        MPI_Iallreduce(MPI_IN_PLACE, largest, LONG, MPI_INT, MPI_MAX, WORLD, &requests[1]);
        MPI_Ibcast(copied, LONG, MPI_INT, 0, WORLD, &requests[2]);
        MPI_Ibarrier(WORLD, &requests[3]);
        complete_without(sleeper, 4, requests);
        MPI_Request_free(&requests[0]);
        CHECK_EQ(sum, size);
        CHECK_NUMBERS(largest, LONG, size - 1);
        CHECK_NUMBERS(copied, LONG, 0);
        free(largest), free(copied);
    }
}

static void messages_advance_while_a_rank_sleeps(void) {
    for (int stride = 1; stride <= 2; stride++) {
        int *out = numbers(stride * LONG, rank), *in = blanks(stride * LONG);
        MPI_Datatype type;
        MPI_Request requests[2];
        MPI_Type_vector(LONG, 1, stride, MPI_INT, &type);
        MPI_Type_commit(&type);
        if (rank != 0) nap(5);
        MPI_Issend(out, 1, type, next, 0, WORLD, &requests[0]);
        MPI_Irecv(in, 1, type, previous, 0, WORLD, &requests[1]);
        complete_without(0, 2, requests);
        for (int i = 0; i < stride * LONG; i += stride) CHECK_EQ(in[i], number(previous, i));
        MPI_Type_free(&type);
        free(out), free(in);
    }
}

int main(int argc, char **argv) {
    sigemptyset(&wake_up);
    sigaddset(&wake_up, SIGRTMIN);
    sigprocmask(SIG_BLOCK, &wake_up, NULL);
    start(argc, argv);
    MPI_Allgather(&(int){getpid()}, 1, MPI_INT, pids, 1, MPI_INT, WORLD);
    RUN(collectives_advance_while_a_rank_sleeps);
    RUN(messages_advance_while_a_rank_sleeps);
    return finish();
}
