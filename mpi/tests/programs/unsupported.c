/* Stratos says what it is, and names each function that it does not offer. */
#include "check.h"

#define CHECK_UNSUPPORTED(function, ...) \
    do { \
        int code = function(__VA_ARGS__); \
        CONTEXT("%s", #function); \
        CHECK_CLASS(code, MPI_ERR_UNSUPPORTED_OPERATION); \
        CHECK(error_mentions(code, #function)); \
    } while (0)

static void the_library_version_starts_with_its_name(void) {
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(text, &length);
    CHECK(!strncmp(text, "Stratos", 7));
    CHECK_EQ(length, strlen(text));
}

static void the_error_goes_to_the_calls_communicator(void) {
    MPI_Comm comm, made;
    MPI_Win window;
    int data;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    CHECK_UNSUPPORTED(MPI_Win_create, &data, sizeof data, 1, MPI_INFO_NULL, comm, &window);
    CHECK_UNSUPPORTED(MPI_Win_create_c, &data, sizeof data, 1, MPI_INFO_NULL, comm, &window);
    CHECK_UNSUPPORTED(MPI_Comm_spawn, "true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, comm, &made, MPI_ERRCODES_IGNORE);
    CHECK_UNSUPPORTED(MPI_Intercomm_create, comm, 0, comm, 0, 0, &made);
    MPI_Comm_free(&comm);
}

static void every_family_gives_its_own_names(void) {
    MPI_File file;
    MPI_Session session;
    char port[MPI_MAX_PORT_NAME];
    return_errors();
    CHECK_UNSUPPORTED(MPI_File_open, WORLD, "absent", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    CHECK_UNSUPPORTED(MPI_Put, &rank, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_WIN_NULL);
    CHECK_UNSUPPORTED(MPI_Open_port, MPI_INFO_NULL, port);
    CHECK_UNSUPPORTED(MPI_Session_init, MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    CHECK_CLASS(PMPI_Win_fence(0, MPI_WIN_NULL), MPI_ERR_UNSUPPORTED_OPERATION);
    CHECK(error_mentions(MPI_ERR_UNSUPPORTED_OPERATION, "MPI_Win_fence"));
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(the_library_version_starts_with_its_name);
    RUN(the_error_goes_to_the_calls_communicator);
    RUN(every_family_gives_its_own_names);
    return finish();
}
