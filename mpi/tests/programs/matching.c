/* Which message meets which receive: order, wildcards, truncation, probes and matched probes. */
#include "check.h"

static int out[LONG], in[LONG];

static void messages_match_in_the_order_sent_whatever_their_size_and_mode(void) {
    enum { MESSAGES = 24 };
    const int counts[] = {LONG, 1, 5000, 0};
    MPI_Request sends[MESSAGES];
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    fill(out, LONG, rank);
    for (int i = 0; i < MESSAGES; i++)
        (i % 3 == 0 ? MPI_Isend : i % 3 == 1 ? MPI_Issend : MPI_Ibsend)(out, counts[i % 4], MPI_INT, next, i, WORLD,
                                                                        &sends[i]);
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Status status;
        MPI_Recv(in, LONG, MPI_INT, i % 5 ? previous : MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        CHECK_STATUS(status, previous, i, counts[i % 4]);
    }
    MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE);
    void *address;
    Count bytes;
    MPI_Buffer_detach(&address, &bytes);
}

static void receives_match_in_the_order_posted_whatever_their_wildcards(void) {
    MPI_Request receives[8];
    for (int i = 0; i < 8; i++)
        MPI_Irecv(&in[i], 1, MPI_INT, i & 1 ? previous : MPI_ANY_SOURCE, i & 2 ? MPI_ANY_TAG : 7, WORLD, &receives[i]);
    MPI_Barrier(WORLD);
    for (int i = 0; i < 8; i++) (i % 3 ? MPI_Send : MPI_Ssend)(&i, 1, MPI_INT, next, 7, WORLD);
    MPI_Waitall(8, receives, MPI_STATUSES_IGNORE);
    CHECK_INTS(in, 0, 1, 2, 3, 4, 5, 6, 7);
}

static void thousands_of_messages_may_be_received_in_reverse(void) {
    enum { MESSAGES = 3000 };
    static MPI_Request sends[MESSAGES];
    fill(out, MESSAGES, rank);
    for (int tag = 0; tag < MESSAGES; tag++) MPI_Isend(&out[tag], 1, MPI_INT, next, tag, WORLD, &sends[tag]);
    for (int tag = MESSAGES - 1; tag >= 0; tag--)
        MPI_Recv(&in[tag], 1, MPI_INT, previous, tag, WORLD, MPI_STATUS_IGNORE);
    MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE);
    CHECK_NUMBERS(in, MESSAGES, previous);
}

static void a_wildcard_receive_hears_every_rank_in_its_order(void) {
    enum { EACH = 20 };
    MPI_Request sends[EACH];
    for (int i = 0; i < EACH; i++) MPI_Isend(&rank, 1, MPI_INT, 0, i, WORLD, &sends[i]);
    int heard[MAX_RANKS] = {0};
    for (int i = 0; rank == 0 && i < EACH * size; i++) {
        MPI_Status status;
        MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        CHECK_STATUS(status, in[0], heard[in[0]], 1);
        heard[in[0]]++;
    }
    MPI_Waitall(EACH, sends, MPI_STATUSES_IGNORE);
}

static void an_empty_message_needs_no_buffer(void) {
    MPI_Status status;
    MPI_Sendrecv(NULL, 0, MPI_DOUBLE, next, 4, NULL, 0, MPI_DOUBLE, previous, 4, WORLD, &status);
    CHECK_STATUS(status, previous, 4, 0);
}

static void the_count_depends_on_the_type_asked_for(void) {
    MPI_Status status;
    MPI_Sendrecv(out, 6, MPI_BYTE, next, 0, in, 100, MPI_BYTE, previous, 0, WORLD, &status);
    CHECK_EQ(count_of(&status, MPI_BYTE), 6);
    CHECK_EQ(count_of(&status, MPI_SHORT), 3);
    CHECK_EQ(count_of(&status, MPI_INT), MPI_UNDEFINED);
}

static void a_message_too_long_is_an_error_and_stays_inside_the_buffer(void) {
    const struct { int sent, room; } cases[] = {{2, 1}, {1, 0}, {5000, 10}, {LONG, LONG - 1}, {LONG, 1}, {LONG, 0}};
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int i = 0; i < LENGTH(cases); i++)
        for (int early = 0; early <= 1; early++) {
            CONTEXT("%d ints into %d, posted early: %d", cases[i].sent, cases[i].room, early);
            int room = cases[i].room, *small = blanks(room);
            MPI_Request send, receive;
            MPI_Status status;
            if (early) OK(MPI_Irecv(small, room, MPI_INT, previous, i, comm, &receive));
            OK(MPI_Barrier(comm));
            OK(MPI_Isend(out, cases[i].sent, MPI_INT, next, i, comm, &send));
            if (early) CHECK_CLASS(MPI_Wait(&receive, &status), MPI_ERR_TRUNCATE);
            else CHECK_CLASS(MPI_Recv(small, room, MPI_INT, previous, i, comm, &status), MPI_ERR_TRUNCATE);
            CHECK(status.MPI_SOURCE == previous && status.MPI_TAG == i);
            CHECK_EQ(small[room], BLANK);
            OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
            free(small);
        }
    OK(MPI_Sendrecv(&rank, 1, MPI_INT, next, 0, in, 1, MPI_INT, previous, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE));
    CHECK_EQ(in[0], previous);
    MPI_Comm_free(&comm);
}

static void a_probe_describes_a_message_and_leaves_it(void) {
    MPI_Request sends[3];
    MPI_Status status;
    int found;
    fill(out, LONG, rank);
    MPI_Isend(out, LONG, MPI_INT, next, 1, WORLD, &sends[0]);
    MPI_Issend(out, SHORT, MPI_INT, next, 2, WORLD, &sends[1]);
    MPI_Isend(out, 0, MPI_INT, next, 3, WORLD, &sends[2]);

    do MPI_Iprobe(previous, 3, WORLD, &found, &status);
    while (!found);
    CHECK_STATUS(status, previous, 3, 0);
    MPI_Probe(MPI_ANY_SOURCE, 2, WORLD, &status);
    CHECK_STATUS(status, previous, 2, SHORT);
    MPI_Iprobe(previous, 4, WORLD, &found, &status);
    CHECK(!found);

    for (int tag = 1; tag <= 3; tag++) {
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        CHECK_STATUS(status, previous, tag, tag == 1 ? LONG : tag == 2 ? SHORT : 0);
        int count = count_of(&status, MPI_INT);
        MPI_Recv(in, count, MPI_INT, status.MPI_SOURCE, status.MPI_TAG, WORLD, MPI_STATUS_IGNORE);
        CHECK_NUMBERS(in, count, previous);
    }
    MPI_Waitall(3, sends, MPI_STATUSES_IGNORE);
}

static void a_matched_probe_takes_its_message_out_of_matching(void) {
    MPI_Request sends[3], receive;
    MPI_Message first, second, none;
    MPI_Status status;
    int found;
    fill(out, LONG, rank);
    MPI_Isend(out, LONG, MPI_INT, next, 0, WORLD, &sends[0]);
    MPI_Issend(out, SHORT, MPI_INT, next, 0, WORLD, &sends[1]);
    MPI_Isend(out, 1, MPI_INT, next, 0, WORLD, &sends[2]);

    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &first, &status);
    CHECK_STATUS(status, previous, 0, LONG);
    do MPI_Improbe(previous, 0, WORLD, &found, &second, &status);
    while (!found);
    CHECK_STATUS(status, previous, 0, SHORT);
    MPI_Recv(in, LONG, MPI_INT, previous, 0, WORLD, &status);
    CHECK_STATUS(status, previous, 0, 1);
    MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &none, &status);
    CHECK(!found);

    MPI_Mrecv(in, LONG, MPI_INT, &second, &status);
    CHECK(second == MPI_MESSAGE_NULL);
    CHECK_STATUS(status, previous, 0, SHORT);
    CHECK_NUMBERS(in, SHORT, previous);
    MPI_Imrecv(in, LONG, MPI_INT, &first, &receive);
    CHECK(first == MPI_MESSAGE_NULL);
    MPI_Wait(&receive, &status);
    CHECK_STATUS(status, previous, 0, LONG);
    CHECK_NUMBERS(in, LONG, previous);
    MPI_Waitall(3, sends, MPI_STATUSES_IGNORE);
}

static void a_probe_of_the_null_process_finds_an_empty_message(void) {
    MPI_Status statuses[6];
    MPI_Message messages[2];
    MPI_Request receive;
    int found[2];
    MPI_Probe(MPI_PROC_NULL, 1, WORLD, &statuses[0]);
    MPI_Iprobe(MPI_PROC_NULL, 1, WORLD, &found[0], &statuses[1]);
    MPI_Mprobe(MPI_PROC_NULL, 1, WORLD, &messages[0], &statuses[2]);
    MPI_Improbe(MPI_PROC_NULL, 1, WORLD, &found[1], &messages[1], &statuses[3]);
    CHECK(found[0] && found[1]);
    CHECK(messages[0] == MPI_MESSAGE_NO_PROC && messages[1] == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(in, 1, MPI_INT, &messages[0], &statuses[4]);
    MPI_Imrecv(in, 1, MPI_INT, &messages[1], &receive);
    MPI_Wait(&receive, &statuses[5]);
    CHECK(messages[0] == MPI_MESSAGE_NULL && messages[1] == MPI_MESSAGE_NULL);
    for (int i = 0; i < LENGTH(statuses); i++) {
        CONTEXT("status %d", i);
        CHECK_STATUS(statuses[i], MPI_PROC_NULL, MPI_ANY_TAG, 0);
    }
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(messages_match_in_the_order_sent_whatever_their_size_and_mode);
    RUN(receives_match_in_the_order_posted_whatever_their_wildcards);
    RUN(thousands_of_messages_may_be_received_in_reverse);
    RUN(a_wildcard_receive_hears_every_rank_in_its_order);
    RUN(an_empty_message_needs_no_buffer);
    RUN(the_count_depends_on_the_type_asked_for);
    RUN(a_message_too_long_is_an_error_and_stays_inside_the_buffer);
    RUN(a_probe_describes_a_message_and_leaves_it);
    RUN(a_matched_probe_takes_its_message_out_of_matching);
    RUN(a_probe_of_the_null_process_finds_an_empty_message);
    return finish();
}
