/* Buffered sends, out of the process's buffer, a communicator's, or an automatic one. */
#include "check.h"

enum { MESSAGES = 3, ROOM = MESSAGES * (LONG * sizeof(int) + MPI_BSEND_OVERHEAD) };

static char buffer[ROOM], other_buffer[ROOM];
static int out[LONG], in[LONG];

/* No receive is posted yet, so these calls return only if they really buffer. */
static void send_ahead(MPI_Comm comm) {
    for (int tag = 0; tag < MESSAGES; tag++) {
        MPI_Request request = MPI_REQUEST_NULL;
        fill(out, LONG, rank + 10 * tag);
        if (tag == 0) {
            MPI_Bsend(out, LONG, MPI_INT, next, tag, comm);
            continue;
        }
        (tag == 1 ? MPI_Ibsend : MPI_Bsend_init)(out, LONG, MPI_INT, next, tag, comm, &request);
        if (tag == 2) MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (tag == 2) MPI_Request_free(&request);
    }
    fill(out, LONG, 99);
    MPI_Barrier(comm);
}

static void receive_all(MPI_Comm comm) {
    for (int tag = MESSAGES - 1; tag >= 0; tag--) {
        MPI_Recv(in, LONG, MPI_INT, previous, tag, comm, MPI_STATUS_IGNORE);
        CHECK_NUMBERS(in, LONG, previous + 10 * tag);
    }
}

static void detach(const void *attached) {
    void *address;
    Count bytes;
    MPI_Buffer_detach(&address, &bytes);
    CHECK(address == attached);
    if (attached != MPI_BUFFER_AUTOMATIC) CHECK_EQ(bytes, ROOM);
}

static void a_flushed_buffer_has_all_its_room_again(void) {
    MPI_Buffer_attach(buffer, ROOM);
    for (int round = 0; round < 4; round++) {
        MPI_Request flush = MPI_REQUEST_NULL;
        send_ahead(WORLD);
        if (round % 2) MPI_Buffer_iflush(&flush);
        receive_all(WORLD);
        if (round % 2) MPI_Wait(&flush, MPI_STATUS_IGNORE);
        else MPI_Buffer_flush();
    }
    detach(buffer);
}

static void room_comes_back_as_messages_leave(void) {
    MPI_Buffer_attach(buffer, ROOM);
    for (int i = 0; i < 4 * MESSAGES; i++) {
        MPI_Bsend(out, LONG, MPI_INT, next, 0, WORLD);
        MPI_Recv(in, LONG, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
    }
    detach(buffer);
}

static void a_detached_buffer_may_be_overwritten(void) {
    if (rank == 1) {
        MPI_Buffer_attach(buffer, ROOM);
        fill(out, LONG, 1);
        MPI_Bsend(out, LONG, MPI_INT, 0, 0, WORLD);
        detach(buffer);
        memset(buffer, 0, ROOM);
    } else if (rank == 0 && size > 1) {
        nap(30);
        MPI_Recv(in, LONG, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_NUMBERS(in, LONG, 1);
    }
}

static void an_automatic_buffer_grows(void) {
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    send_ahead(WORLD);
    receive_all(WORLD);
    detach(MPI_BUFFER_AUTOMATIC);
}

/* The world's messages fill the process's buffer, so the communicator's can only be in its own. */
static void a_communicator_has_a_buffer_of_its_own(void) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    for (int automatic = 0; automatic <= 1; automatic++) {
        void *own = automatic ? MPI_BUFFER_AUTOMATIC : other_buffer, *address;
        MPI_Buffer_attach(buffer, ROOM);
        MPI_Comm_attach_buffer(comm, own, automatic ? 0 : ROOM);
        send_ahead(WORLD);
        send_ahead(comm);
        MPI_Request flush;
        MPI_Comm_iflush_buffer(comm, &flush);
        receive_all(comm);
        MPI_Wait(&flush, MPI_STATUS_IGNORE);
        MPI_Comm_flush_buffer(comm);
        Count bytes;
        MPI_Comm_detach_buffer(comm, &address, &bytes);
        CHECK(address == own);
        if (!automatic) CHECK_EQ(bytes, ROOM);
        receive_all(WORLD);
        detach(buffer);
    }
    MPI_Comm_free(&comm);
}

static void a_derived_type_takes_its_packed_size_at_any_alignment(void) {
    MPI_Datatype every_other;
    MPI_Type_vector(LONG / 2, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    Count bytes;
    MPI_Pack_size(1, every_other, WORLD, &bytes);
    MPI_Buffer_attach(buffer + 1, bytes + MPI_BSEND_OVERHEAD);
    fill(out, LONG, rank);
    MPI_Bsend(out, 1, every_other, next, 0, WORLD);
    MPI_Type_free(&every_other);
    fill(out, LONG, 99);
    MPI_Recv(in, LONG / 2, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < LONG / 2; i++) CHECK_EQ(in[i], number(previous, 2 * i));
    void *address;
    MPI_Buffer_detach(&address, &bytes);
}

static void a_message_with_no_room_is_an_error(void) {
    return_errors();
    CHECK_CLASS(MPI_Bsend(out, LONG, MPI_INT, next, 0, WORLD), MPI_ERR_BUFFER);
    OK(MPI_Buffer_attach(buffer, 1000));
    CHECK_CLASS(MPI_Bsend(out, LONG, MPI_INT, next, 0, WORLD), MPI_ERR_BUFFER);
    CHECK(MPI_Buffer_attach(other_buffer, ROOM) != MPI_SUCCESS);
    void *address;
    Count bytes;
    OK(MPI_Buffer_detach(&address, &bytes));
    CHECK(address == buffer && bytes == 1000);
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(a_flushed_buffer_has_all_its_room_again);
    RUN(room_comes_back_as_messages_leave);
    RUN(a_detached_buffer_may_be_overwritten);
    RUN(an_automatic_buffer_grows);
    RUN(a_communicator_has_a_buffer_of_its_own);
    RUN(a_derived_type_takes_its_packed_size_at_any_alignment);
    RUN(a_message_with_no_room_is_an_error);
    return finish();
}
