/* A job for any launcher.
 *
 *   job end CODE       each rank trades messages with all the others, says which sockets that took, and finalizes;
 *                      the last rank then returns CODE at once, and the others 0 a little later
 *   job abort CODE     the last rank calls MPI_Abort, while the others wait for a message from anyone
 *   job exit CODE      the same, but it calls exit
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

/* A message is long enough for a rendezvous. A link has one socket on shm, and between hosts two lanes and a pulse. */
enum { COUNT = 100000, TCP_SOCKETS = 3, MAX_DESCRIPTORS = 1024 };

static int rank, size;

static void exchange(int tag) {
    static int out[COUNT], in[COUNT];
    for (int step = 1; step < size; step++) {
        int to = (rank + step) % size, from = (rank + size - step) % size;
        for (int i = 0; i < COUNT; i++) out[i] = i + rank * size + to;
        MPI_Sendrecv(out, COUNT, MPI_INT, to, tag, in, COUNT, MPI_INT, from, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < COUNT; i++)
            if (in[i] != i + from * size + rank) MPI_Abort(MPI_COMM_WORLD, 99);
    }
}

static int connected_sockets(int family, int type) {
    int count = 0;
    for (int fd = 0; fd < MAX_DESCRIPTORS; fd++) {
        struct sockaddr_storage peer;
        socklen_t peer_size = sizeof peer, type_size = sizeof type;
        int its_type = 0;
        if (getpeername(fd, (struct sockaddr *)&peer, &peer_size) == 0 &&
            getsockopt(fd, SOL_SOCKET, SO_TYPE, &its_type, &type_size) == 0)
            count += peer.ss_family == family && its_type == type;
    }
    return count;
}

static void report(void) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING], host[256] = "";
    int length, has_app, *app;
    MPI_Get_library_version(library, &length);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &app, &has_app);
    gethostname(host, sizeof host - 1);
    printf("{\"library\":\"%.7s\",\"rank\":%d,\"size\":%d,\"app\":%d,\"host\":\"%s\",\"shm\":%d,\"tcp\":%d}\n", library,
           rank, size, has_app ? *app : -1, host, connected_sockets(AF_UNIX, SOCK_SEQPACKET),
           connected_sockets(AF_INET, SOCK_STREAM) / TCP_SOCKETS);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc != 3) MPI_Abort(MPI_COMM_WORLD, 2);
    int ends_well = strcmp(argv[1], "end") == 0, code = atoi(argv[2]);
    exchange(0);
    if (!ends_well && rank == size - 1) {
        /* This stays in C's buffer, for the end to flush. */
        report();
        if (strcmp(argv[1], "abort") == 0) MPI_Abort(MPI_COMM_WORLD, code);
        exit(code);
    } else if (!ends_well) {
        int never;
        MPI_Recv(&never, 1, MPI_INT, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    /* After the second, every rank has dropped the spare of two links that were dialled at once. */
    exchange(1);
    report();
    /* No rank closes its links before the others have counted theirs. */
    exchange(3);
    MPI_Finalize();
    if (rank == size - 1) return code;
    nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
    return 0;
}
