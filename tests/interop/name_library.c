/* Linked into a program, this has each rank name its MPI library as it starts. */
#include <mpi.h>
#include <stdio.h>

int MPI_Init(int *argc, char ***argv) {
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(library, &length);
    printf("library: %.7s\n", library);
    fflush(stdout);
    return PMPI_Init(argc, argv);
}
