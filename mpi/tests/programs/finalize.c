/* What is still under way when a rank calls MPI_Finalize gets done. */
#include "check.h"

enum { PLAIN, FREED, BUFFERED };

static int deletions, out[LONG], in[LONG];
static char buffer[sizeof out + MPI_BSEND_OVERHEAD];

/* Libraries clean up in such a callback, so all of MPI must still work in it. */
/* cppcheck-suppress constParameter ; a handle is opaque */
static int clean_up(MPI_Comm comm, int key, void *value, void *state) {
    (void)key, (void)state;
    int finalized, one = 1, sum;
    CHECK(comm == MPI_COMM_SELF);
    MPI_Finalized(&finalized);
    CHECK(!finalized);
    CHECK_EQ(*(int *)value, deletions++);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQ(sum, size);
    return MPI_SUCCESS;
}

static void attributes_of_self_are_deleted_newest_first(void) {
    static int turns[] = {2, 1, 0};
    int keys[3];
    for (int i = 0; i < 3; i++) MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, clean_up, &keys[i], NULL);
    /* The order is that of setting, not that of the keys. */
    MPI_Comm_set_attr(MPI_COMM_SELF, keys[1], &turns[0]);
    MPI_Comm_set_attr(MPI_COMM_SELF, keys[2], &turns[1]);
    MPI_Comm_set_attr(MPI_COMM_SELF, keys[0], &turns[2]);
    MPI_Comm_free_keyval(&keys[2]);
    MPI_Finalize();
    CHECK_EQ(deletions, 3);
}

static void messages_outlive_their_senders(void) {
    if (rank > 0) {
        MPI_Request request;
        fill(out, LONG, rank);
        MPI_Send(out, SHORT, MPI_INT, 0, PLAIN, WORLD);
        MPI_Isend(out, LONG, MPI_INT, 0, FREED, WORLD, &request);
        MPI_Request_free(&request);
        MPI_Buffer_attach(buffer, sizeof buffer);
        MPI_Bsend(out, LONG, MPI_INT, 0, BUFFERED, WORLD);
    } else {
        nap(100);
        for (int r = 1; r < size; r++)
            for (int tag = PLAIN; tag <= BUFFERED; tag++) {
                memset(in, 0, sizeof in);
                MPI_Recv(in, LONG, MPI_INT, r, tag, WORLD, MPI_STATUS_IGNORE);
                CHECK_NUMBERS(in, tag == PLAIN ? SHORT : LONG, r);
            }
    }
    MPI_Finalize();
}

/* Each case ends MPI, so a job runs one. */
int main(int argc, char **argv) {
    start(argc, argv);
    CHECK(only_case != NULL);
    if (!strcmp(only_case, "attributes")) attributes_of_self_are_deleted_newest_first();
    else if (!strcmp(only_case, "messages")) messages_outlive_their_senders();
    else FAIL("no case is named %s", only_case);
    return passed();
}
