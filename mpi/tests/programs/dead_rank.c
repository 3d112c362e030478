/* Rank 1 kills itself. Calls that name it fail, none hangs, and the others go on and finalize.
 *
 * The argument says what the survivors are doing when it dies. The launcher must have been told to keep going.
 */
#include "check.h"
#include <signal.h>

enum { VICTIM = 1, GO = 100, LAST_WORDS };

#define CHECK_ABORTED(call) CHECK_CLASS(call, MPI_ERR_PROC_ABORTED)
/* A request may fail as it starts, or in its wait. */
#define CHECK_REQUEST_ABORTED(call) \
    do { \
        int code = (call); \
        CHECK_ABORTED(code != MPI_SUCCESS ? code : MPI_Wait(&request, MPI_STATUS_IGNORE)); \
    } while (0)

static int out[LONG], in[LONG];
static MPI_Request request;
static MPI_Status status;

/* The victim waits for every survivor's word, and then gives them time to block. */
static void let_it_die(void) {
    if (rank != VICTIM) {
        OK(MPI_Send(NULL, 0, MPI_INT, VICTIM, GO, WORLD));
        return;
    }
    for (int r = 1; r < size; r++) OK(MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, GO, WORLD, &status));
    nap(30);
    raise(SIGKILL);
}

static void with_requests_pending(void) {
    MPI_Request requests[5];
    MPI_Status statuses[2];
    int place, done = 0, code = MPI_SUCCESS;
    if (rank == VICTIM) let_it_die();
    OK(MPI_Irecv(in, 1, MPI_INT, VICTIM, 0, WORLD, &requests[0]));
    OK(MPI_Issend(out, 1, MPI_INT, VICTIM, 0, WORLD, &requests[1]));
    OK(MPI_Isend(out, LONG, MPI_INT, VICTIM, 0, WORLD, &requests[2]));
    OK(MPI_Ibarrier(WORLD, &requests[3]));
    OK(MPI_Irecv(in + 1, 1, MPI_INT, VICTIM, MPI_ANY_TAG, WORLD, &requests[4]));
    let_it_die();

    CHECK_ABORTED(MPI_Waitany(1, requests, &place, &status));
    CHECK(place == 0 && requests[0] == MPI_REQUEST_NULL);
    CHECK_CLASS(MPI_Waitall(2, &requests[1], statuses), MPI_ERR_IN_STATUS);
    for (int i = 0; i < 2; i++) {
        bool pending = class_of(statuses[i].MPI_ERROR) == MPI_ERR_PENDING;
        CHECK_ABORTED(pending ? MPI_Wait(&requests[1 + i], &status) : statuses[i].MPI_ERROR);
    }
    CHECK_ABORTED(MPI_Wait(&requests[3], &status));
    while (!done && code == MPI_SUCCESS) code = MPI_Test(&requests[4], &done, &status);
    CHECK_ABORTED(code);
}

static void in_a_probe(void) {
    let_it_die();
    CHECK_ABORTED(MPI_Probe(VICTIM, 0, WORLD, &status));
}

/* Some survivors wait only for other survivors, and must hear that those have given up. */
static void in_a_collective(void) {
    let_it_die();
    CHECK_ABORTED(MPI_Allreduce(out, in, LONG, MPI_INT, MPI_SUM, WORLD));
}

static void before_any_contact(void) {
    if (rank == VICTIM) raise(SIGKILL);
    nap(30);
    CHECK_ABORTED(MPI_Bcast(in, 1, MPI_INT, VICTIM, WORLD));
}

static void after_its_last_words(void) {
    for (int r = 0; rank == VICTIM && r < size; r++)
        if (r != VICTIM) OK(MPI_Send(&r, 1, MPI_INT, r, LAST_WORDS, WORLD));
    if (rank != VICTIM) OK(MPI_Probe(VICTIM, LAST_WORDS, WORLD, &status));
    let_it_die();
    CHECK_ABORTED(MPI_Recv(in, 1, MPI_INT, VICTIM, 0, WORLD, &status));
    OK(MPI_Recv(in, 1, MPI_INT, VICTIM, LAST_WORDS, WORLD, &status));
    CHECK_EQ(in[0], rank);
}

static void messages_that_name_it_fail(void) {
    MPI_Message message;
    int found;
    /* Until a rank knows of the death, a short send may still seem to leave. */
    CHECK_ABORTED(MPI_Recv(in, 1, MPI_INT, VICTIM, 0, WORLD, &status));
    CHECK_ABORTED(MPI_Send(out, 1, MPI_INT, VICTIM, 0, WORLD));
    CHECK_ABORTED(MPI_Send(out, LONG, MPI_INT, VICTIM, 0, WORLD));
    CHECK_ABORTED(MPI_Ssend(out, 1, MPI_INT, VICTIM, 0, WORLD));
    CHECK_ABORTED(MPI_Sendrecv(out, 1, MPI_INT, VICTIM, 0, in, 1, MPI_INT, VICTIM, 0, WORLD, &status));
    CHECK_ABORTED(MPI_Probe(VICTIM, 0, WORLD, &status));
    CHECK_ABORTED(MPI_Iprobe(VICTIM, 0, WORLD, &found, &status));
    CHECK_ABORTED(MPI_Mprobe(VICTIM, MPI_ANY_TAG, WORLD, &message, &status));
    CHECK_REQUEST_ABORTED(MPI_Isend(out, 1, MPI_INT, VICTIM, 0, WORLD, &request));
    CHECK_REQUEST_ABORTED(MPI_Irecv(in, 1, MPI_INT, VICTIM, 0, WORLD, &request));
    OK(MPI_Recv_init(in, 1, MPI_INT, VICTIM, 0, WORLD, &request));
    CHECK_REQUEST_ABORTED(MPI_Start(&request));
    OK(MPI_Request_free(&request));
}

static void collectives_that_need_it_fail(void) {
    MPI_Comm comm;
    CHECK_ABORTED(MPI_Barrier(WORLD));
    CHECK_ABORTED(MPI_Bcast(in, LONG, MPI_INT, VICTIM, WORLD));
    CHECK_ABORTED(MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD));
    CHECK_ABORTED(MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, WORLD));
    CHECK_REQUEST_ABORTED(MPI_Iallgather(out, 1, MPI_INT, in, 1, MPI_INT, WORLD, &request));
    CHECK_ABORTED(MPI_Comm_split(WORLD, 0, 0, &comm));

    /* A rank whose part does not depend on the dead one may succeed. */
    int code = MPI_Reduce(out, in, LONG, MPI_INT, MPI_SUM, 0, WORLD);
    if (rank == 0 || code != MPI_SUCCESS) CHECK_ABORTED(code);
    fill(in, LONG, rank);
    code = MPI_Bcast(in, LONG, MPI_INT, 0, WORLD);
    if (code == MPI_SUCCESS) CHECK_NUMBERS(in, LONG, 0);
    else CHECK_ABORTED(code);
}

static void the_survivors_go_on(void) {
    int to = next == VICTIM ? (VICTIM + 1) % size : next, from = previous == VICTIM ? 0 : previous, sum = 1;
    fill(out, LONG, rank);
    OK(MPI_Sendrecv(out, LONG, MPI_INT, to, 0, in, LONG, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &status));
    CHECK_STATUS(status, from, 0, LONG);
    CHECK_NUMBERS(in, LONG, from);

    MPI_Group world, group;
    MPI_Comm survivors, copy;
    OK(MPI_Comm_group(WORLD, &world));
    OK(MPI_Group_excl(world, 1, (int[]){VICTIM}, &group));
    OK(MPI_Comm_create_group(WORLD, group, 0, &survivors));
    OK(MPI_Comm_dup(survivors, &copy));
    OK(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, copy));
    CHECK_EQ(sum, size - 1);
    OK(MPI_Bcast(out, LONG, MPI_INT, 0, survivors));
    CHECK_NUMBERS(out, LONG, 0);
    OK(MPI_Comm_free(&copy)), OK(MPI_Comm_free(&survivors));
    OK(MPI_Group_free(&group)), OK(MPI_Group_free(&world));
}

/* As RUN, whose barriers cannot be used here. */
#define STEP(function) (CONTEXT(#function), fprintf(stderr, "rank %d: %s\n", rank, context), function())
#define DEATH(function) (strcmp(only_case, #function) ? 0 : (STEP(function), 1))

int main(int argc, char **argv) {
    start(argc, argv);
    return_errors();
    CHECK(only_case != NULL && size > VICTIM);
    CHECK(DEATH(with_requests_pending) || DEATH(in_a_probe) || DEATH(in_a_collective) || DEATH(before_any_contact) ||
          DEATH(after_its_last_words));
    STEP(messages_that_name_it_fail);
    STEP(collectives_that_need_it_fail);
    STEP(the_survivors_go_on);
    return finish();
}
