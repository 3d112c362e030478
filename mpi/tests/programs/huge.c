/* A message whose count no int holds. It needs two ranks, and 2 GiB of memory in the second. */
#include "check.h"

static const MPI_Count COUNT = ((MPI_Count)1 << 31) + 5;

/* Only these bytes are not 0, so the sender's pages cost nothing. */
static const MPI_Count MARKS[] = {0, 4096, ((MPI_Count)1 << 31) - 1, (MPI_Count)1 << 31, ((MPI_Count)1 << 31) + 4};

static void a_large_count_arrives_whole(void) {
    char *bytes = calloc((size_t)COUNT + 1, 1);
    CHECK(bytes != NULL);
    if (rank == 0) {
        for (int i = 0; i < LENGTH(MARKS); i++) bytes[MARKS[i]] = (char)(i + 1);
        MPI_Send_c(bytes, COUNT, MPI_CHAR, 1, 0, WORLD);
    } else {
        MPI_Status status;
        MPI_Count count;
        bytes[COUNT - 2] = bytes[COUNT] = BLANK;
        MPI_Recv_c(bytes, COUNT + 1, MPI_CHAR, 0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_CHAR, &count);
        CHECK_EQ(count, COUNT);
        CHECK_EQ(count_of(&status, MPI_CHAR), MPI_UNDEFINED);
        for (int i = 0; i < LENGTH(MARKS); i++) CHECK_EQ(bytes[MARKS[i]], i + 1);
        CHECK_EQ(bytes[COUNT - 2], 0);
        CHECK_EQ(bytes[COUNT], (char)BLANK);
    }
    free(bytes);
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(a_large_count_arrives_whole);
    return finish();
}
