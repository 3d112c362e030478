/* Valid as C and as C++. Rank 0 names the library, and the number of ranks that it hears of. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length, rank, one = 1, ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Get_library_version(library, &length);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&one, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("%.7s on %d ranks\n", library, ranks);
    return MPI_Finalize();
}
