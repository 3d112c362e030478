/* Urgent messages pass bulk that was sent before them. It needs at least two ranks.
 *
 * Under its cap the bulk would take longer than the job may run, so the order is certain, and so is the job's failure
 * if lifting the cap has no effect.
 */
#include "qos.h"

enum { BULK = 1 << 20, PARTS = 2 };

#define CAPPED HINTS("stratos_policy", "priority", "stratos_priority", "low", "stratos_rate_cap", "20000")
#define LIFTED HINTS("stratos_rate_cap", "100000000000")
#define URGENT HINTS("stratos_policy", "priority", "stratos_priority", "high")

/* A short, a long and a collective urgent message each end while none of the `count` requests of the bulk does. */
static void overtake(MPI_Comm urgent, int count, MPI_Request *bulk) {
    int *out = numbers(LONG, rank), *in = blanks(LONG), ended, places[2 * PARTS];
    /* Without a cap, the bulk would be through by the end of this. */
    nap(100);
    for (int length = SHORT; length <= LONG; length += LONG - SHORT) {
        MPI_Sendrecv(out, length, MPI_INT, next, 0, in, length, MPI_INT, previous, 0, urgent, MPI_STATUS_IGNORE);
        CHECK_NUMBERS(in, length, previous);
    }
    MPI_Allreduce(out, in, LONG, MPI_INT, MPI_MIN, urgent);
    CHECK_NUMBERS(in, LONG, 0);
    MPI_Testsome(count, bulk, &ended, places, MPI_STATUSES_IGNORE);
    CHECK_EQ(ended, 0);
    MPI_Barrier(urgent);
    free(out), free(in);
}

/* The bulk is every `stride`th int of its buffers. */
static void overtake_messages(int stride) {
    MPI_Comm slow = comm_with(CAPPED), urgent = comm_with(URGENT);
    MPI_Datatype type;
    MPI_Type_vector(BULK, 1, stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Request requests[2 * PARTS];
    int *out = numbers(stride * BULK, rank), *in[PARTS];
    for (int i = 0; i < PARTS; i++) {
        in[i] = blanks(stride * BULK);
        MPI_Irecv(in[i], 1, type, previous, i, slow, &requests[i]);
        MPI_Isend(out, 1, type, next, i, slow, &requests[PARTS + i]);
    }
    overtake(urgent, 2 * PARTS, requests);
    set_hints(slow, LIFTED);
    MPI_Waitall(2 * PARTS, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < PARTS; i++) {
        for (int j = 0; j < stride * BULK; j++) CHECK_EQ(in[i][j], j % stride != 0 ? BLANK : number(previous, j));
        free(in[i]);
    }
    free(out);
    MPI_Type_free(&type), MPI_Comm_free(&slow), MPI_Comm_free(&urgent);
}

static void contiguous_bulk_is_overtaken(void) { overtake_messages(1); }

static void bulk_of_a_derived_type_is_overtaken(void) { overtake_messages(2); }

static void a_collective_has_the_qos_of_its_communicator(void) {
    MPI_Comm slow, urgent = comm_with(URGENT);
    MPI_Request request;
    int *data = numbers(BULK, rank);
    MPI_Comm_dup(WORLD, &slow);
    set_hints(slow, CAPPED);
    MPI_Iallreduce(MPI_IN_PLACE, data, BULK, MPI_INT, MPI_MIN, slow, &request);
    overtake(urgent, 1, &request);
    set_hints(slow, LIFTED);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_NUMBERS(data, BULK, 0);
    free(data);
    MPI_Comm_free(&slow), MPI_Comm_free(&urgent);
}

static void a_cap_holds_neither_a_duplicate_nor_a_successor(void) {
    MPI_Comm slow = comm_with(CAPPED), comms[2];
    MPI_Comm_dup(slow, &comms[0]);
    MPI_Comm_free(&slow);
    MPI_Comm_dup(WORLD, &comms[1]);
    for (int i = 0; i < 2; i++) {
        int *data = numbers(BULK, rank);
        MPI_Sendrecv_replace(data, BULK, MPI_INT, next, 0, previous, 0, comms[i], MPI_STATUS_IGNORE);
        CHECK_NUMBERS(data, BULK, previous);
        free(data);
        MPI_Comm_free(&comms[i]);
    }
}

int main(int argc, char **argv) {
    start(argc, argv);
    CHECK(size > 1);
    RUN(contiguous_bulk_is_overtaken);
    RUN(bulk_of_a_derived_type_is_overtaken);
    RUN(a_collective_has_the_qos_of_its_communicator);
    RUN(a_cap_holds_neither_a_duplicate_nor_a_successor);
    return finish();
}
