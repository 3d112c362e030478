/* A tool replaces some MPI_ functions, and reaches the library through their PMPI_ twins. */
#include "check.h"

static int sends, receives, waits, reductions, level;

int MPI_Send(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
    sends++;
    return PMPI_Send(data, count, type, to, tag, comm);
}

int MPI_Irecv(void *data, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm, MPI_Request *request) {
    receives++;
    return PMPI_Irecv_c(data, count, type, from, tag, comm, request);
}

int MPI_Wait(MPI_Request *request, MPI_Status *status) {
    waits++;
    return PMPI_Wait(request, status);
}

int MPI_Allreduce(const void *out, void *in, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    reductions++;
    return PMPI_Allreduce(out, in, count, type, op, comm);
}

int MPI_Pcontrol(const int new_level, ...) {
    level = new_level;
    return PMPI_Pcontrol(new_level);
}

static void the_tool_sees_each_of_the_programs_calls_once(void) {
    MPI_Request request;
    int in, sum = 1;
    MPI_Pcontrol(2);
    MPI_Irecv(&in, 1, MPI_INT, previous, 0, WORLD, &request);
    MPI_Send(&rank, 1, MPI_INT, next, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(in == previous && sum == size);
    CHECK_INTS(((int[]){sends, receives, waits, reductions, level}), 1, 1, 1, 1, 2);
}

static void the_tool_sees_nothing_of_the_librarys_own_work(void) {
    MPI_Comm comm;
    MPI_Request request;
    int value = 1;
    sends = receives = waits = reductions = 0;
    MPI_Comm_split(WORLD, 0, 0, &comm);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, next, 0, previous, 0, comm, MPI_STATUS_IGNORE);
    MPI_Allreduce_c(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm);
    MPI_Ibarrier(comm, &request);
    MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    MPI_Comm_free(&comm);
    CHECK_EQ(value, size);
    CHECK_EQ(sends + receives + waits + reductions, 0);
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(the_tool_sees_each_of_the_programs_calls_once);
    RUN(the_tool_sees_nothing_of_the_librarys_own_work);
    return finish();
}
