/* Each rank prints how many PMI requests its MPI_Init made, and how many its exchanges with two neighbours made. */
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static int launcher, library;
static atomic_int requests;

/* PMI-1 goes in lock step, one line each way. */
static int relay_line(int from, int to) {
    for (char byte = 0; byte != '\n';)
        if (read(from, &byte, 1) != 1 || write(to, &byte, 1) != 1) return 0;
    return 1;
}

static void *relay(void *nothing) {
    while (relay_line(library, launcher)) {
        requests++;
        relay_line(launcher, library);
    }
    return nothing;
}

int main(int argc, char **argv) {
    const char *variable = getenv("PMI_FD");
    int ends[2], rank, size, received;
    pthread_t thread;
    if (!variable || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) return 1;
    launcher = dup(atoi(variable));
    library = ends[0];
    if (dup2(ends[1], atoi(variable)) < 0 || pthread_create(&thread, NULL, relay, NULL) != 0) return 1;

    MPI_Init(&argc, &argv);
    int at_start = requests;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int round = 0; round < 3; round++)
        MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 0, &received, 1, MPI_INT, (rank + size - 1) % size, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    printf("%d %d\n", at_start, requests - at_start);
    return MPI_Finalize();
}
