/* The last rank ends the job in the way that the argument names, while the others wait for a message for ever. */
#include "check.h"

static bool is(const char *name) { return only_case && !strcmp(only_case, name); }

static void end_the_job(void) {
    MPI_Win window;
    MPI_Datatype type;
    /* This stays in the buffer of stdout, which is a pipe. */
    printf("last words\n");
    if (is("abort")) MPI_Abort(WORLD, 42);
    if (is("unsupported")) MPI_Win_create(&rank, sizeof rank, 1, MPI_INFO_NULL, WORLD, &window);
    if (is("errors_abort")) MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ABORT);
    if (is("errors_abort") || is("bad_rank")) MPI_Send(&rank, 1, MPI_INT, size, 0, WORLD);
    if (is("no_communicator")) {
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        /* Until MPI_COMM_SELF has been given a handler, that of MPI_COMM_WORLD serves. */
        CHECK_CLASS(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT);
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
        MPI_Type_contiguous(-1, MPI_INT, &type);
    }
    if (is("after_finalize")) MPI_Finalize(), MPI_Barrier(WORLD);
}

int main(int argc, char **argv) {
    if (argc > 1 && !strcmp(argv[1], "before_init")) MPI_Barrier(WORLD), FAIL("the call returned");
    start(argc, argv);
    if (rank == size - 1) end_the_job();
    else MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
    FAIL("the call returned");
}
