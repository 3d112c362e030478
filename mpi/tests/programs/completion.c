/* The wait, test and get-status families, on lists that hold null and inactive requests too. */
#include "check.h"

/* The places in the list. A receive's tag is its place. */
enum { NOTHING, FIRST, INACTIVE, PERSISTENT, LAST, PLACES };

static MPI_Request requests[PLACES];
static MPI_Status status, statuses[PLACES];
static int in[PLACES], indices[PLACES], place, done, how_many;

#define CHECK_EMPTY(status) CHECK_STATUS(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0)

static void post(void) {
    memset(statuses, 0x55, sizeof statuses);
    memset(&status, 0x55, sizeof status);
    requests[NOTHING] = MPI_REQUEST_NULL;
    MPI_Irecv(&in[FIRST], 1, MPI_INT, previous, FIRST, WORLD, &requests[FIRST]);
    MPI_Recv_init(&in[INACTIVE], 1, MPI_INT, previous, INACTIVE, WORLD, &requests[INACTIVE]);
    MPI_Recv_init(&in[PERSISTENT], 1, MPI_INT, previous, PERSISTENT, WORLD, &requests[PERSISTENT]);
    MPI_Start(&requests[PERSISTENT]);
    MPI_Irecv(&in[LAST], 1, MPI_INT, previous, LAST, WORLD, &requests[LAST]);
}

/* The barrier lets every rank finish its checks of what must not have arrived. */
static void release(int tag) {
    MPI_Barrier(WORLD);
    MPI_Send(&tag, 1, MPI_INT, next, tag, WORLD);
}

static void await_arrival(int tag) {
    do MPI_Request_get_status(requests[tag], &done, MPI_STATUS_IGNORE);
    while (!done);
}

static void check_all_complete_and_free(void) {
    CHECK(requests[FIRST] == MPI_REQUEST_NULL && requests[LAST] == MPI_REQUEST_NULL);
    CHECK(requests[INACTIVE] != MPI_REQUEST_NULL && requests[PERSISTENT] != MPI_REQUEST_NULL);
    MPI_Request_free(&requests[INACTIVE]);
    MPI_Request_free(&requests[PERSISTENT]);
}

static void check_statuses_of_all(void) {
    for (int i = 0; i < PLACES; i++) {
        CONTEXT("place %d", i);
        if (i == NOTHING || i == INACTIVE) CHECK_EMPTY(statuses[i]);
        else CHECK_STATUS(statuses[i], previous, i, 1);
    }
}

static void wait_and_test(void) {
    post();
    MPI_Test(&requests[FIRST], &done, &status);
    CHECK(!done && requests[FIRST] != MPI_REQUEST_NULL);
    release(FIRST), release(PERSISTENT), release(LAST);
    for (int i = 0; i < PLACES; i++) {
        if (i % 2) MPI_Wait(&requests[i], &statuses[i]);
        else
            do MPI_Test(&requests[i], &done, &statuses[i]);
            while (!done);
    }
    check_statuses_of_all();
    for (int i = 0; i < PLACES; i++) {
        MPI_Wait(&requests[i], &statuses[i]);
        CHECK_EMPTY(statuses[i]);
        MPI_Test_cancelled(&statuses[i], &done);
        CHECK(!done);
    }
    check_all_complete_and_free();
}

static void waitall(void) {
    post();
    release(LAST), release(PERSISTENT), release(FIRST);
    MPI_Waitall(PLACES, requests, statuses);
    check_statuses_of_all();
    check_all_complete_and_free();
}

static void testall_completes_all_or_none(void) {
    post();
    release(FIRST), release(PERSISTENT);
    await_arrival(FIRST), await_arrival(PERSISTENT);
    MPI_Testall(PLACES, requests, &done, statuses);
    CHECK(!done && requests[FIRST] != MPI_REQUEST_NULL);
    release(LAST);
    do MPI_Testall(PLACES, requests, &done, statuses);
    while (!done);
    check_statuses_of_all();
    check_all_complete_and_free();
}

static void waitany_and_testany(void) {
    const int order[] = {LAST, PERSISTENT, FIRST};
    for (int blocking = 0; blocking <= 1; blocking++) {
        post();
        for (int i = 0; i < LENGTH(order); i++) {
            MPI_Testany(PLACES, requests, &place, &done, &status);
            CHECK(!done && place == MPI_UNDEFINED);
            release(order[i]);
            if (blocking) MPI_Waitany(PLACES, requests, &place, &status);
            else
                while (!done) MPI_Testany(PLACES, requests, &place, &done, &status);
            CHECK_EQ(place, order[i]);
            CHECK_STATUS(status, previous, place, 1);
        }
        if (blocking) MPI_Waitany(PLACES, requests, &place, &status);
        else MPI_Testany(PLACES, requests, &place, &done, &status);
        CHECK(place == MPI_UNDEFINED && (blocking || done));
        CHECK_EMPTY(status);
        check_all_complete_and_free();
    }
}

/* The statuses follow the indices, which come in any order. */
static void check_last_two_were_reported(void) {
    CHECK_EQ(how_many, 2);
    CHECK((indices[0] == PERSISTENT && indices[1] == LAST) || (indices[0] == LAST && indices[1] == PERSISTENT));
    for (int i = 0; i < 2; i++) CHECK_STATUS(statuses[i], previous, indices[i], 1);
}

static void waitsome_and_testsome(void) {
    for (int blocking = 0; blocking <= 1; blocking++) {
        int (*some)(int, MPI_Request *, int *, int *, MPI_Status *) = blocking ? MPI_Waitsome : MPI_Testsome;
        post();
        MPI_Testsome(PLACES, requests, &how_many, indices, statuses);
        CHECK_EQ(how_many, 0);
        release(PERSISTENT), release(LAST);
        await_arrival(PERSISTENT), await_arrival(LAST);
        some(PLACES, requests, &how_many, indices, statuses);
        check_last_two_were_reported();
        release(FIRST);
        do some(PLACES, requests, &how_many, indices, MPI_STATUSES_IGNORE);
        while (!blocking && how_many == 0);
        CHECK(how_many == 1 && indices[0] == FIRST);
        some(PLACES, requests, &how_many, indices, statuses);
        CHECK_EQ(how_many, MPI_UNDEFINED);
        check_all_complete_and_free();
    }
}

static void getting_a_status_completes_nothing(void) {
    post();
    MPI_Request_get_status(requests[FIRST], &done, &status);
    CHECK(!done);
    MPI_Request_get_status_any(PLACES, requests, &place, &done, &status);
    CHECK(!done && place == MPI_UNDEFINED);
    MPI_Request_get_status_some(PLACES, requests, &how_many, indices, statuses);
    CHECK_EQ(how_many, 0);

    release(LAST);
    while (!done) MPI_Request_get_status_any(PLACES, requests, &place, &done, &status);
    CHECK_EQ(place, LAST);
    CHECK_STATUS(status, previous, LAST, 1);
    CHECK_EQ(in[LAST], LAST);

    release(PERSISTENT);
    while (how_many < 2) MPI_Request_get_status_some(PLACES, requests, &how_many, indices, statuses);
    check_last_two_were_reported();
    MPI_Request_get_status_all(PLACES, requests, &done, statuses);
    CHECK(!done);

    release(FIRST);
    while (!done) MPI_Request_get_status_all(PLACES, requests, &done, statuses);
    check_statuses_of_all();
    memset(statuses, 0x55, sizeof statuses);
    for (int i = 0; i < PLACES; i++) {
        MPI_Request_get_status(requests[i], &done, &statuses[i]);
        CHECK(done);
    }
    check_statuses_of_all();
    MPI_Waitall(PLACES, requests, statuses);
    check_statuses_of_all();

    MPI_Request_get_status_any(PLACES, requests, &place, &done, &status);
    CHECK(done && place == MPI_UNDEFINED);
    MPI_Request_get_status_some(PLACES, requests, &how_many, indices, statuses);
    CHECK_EQ(how_many, MPI_UNDEFINED);
    check_all_complete_and_free();
}

static void an_empty_list_is_complete(void) {
    MPI_Startall(0, NULL);
    MPI_Waitall(0, NULL, MPI_STATUSES_IGNORE);
    MPI_Testall(0, NULL, &done, MPI_STATUSES_IGNORE);
    CHECK(done);
    MPI_Waitany(0, NULL, &place, &status);
    CHECK_EQ(place, MPI_UNDEFINED);
    MPI_Testany(0, NULL, &place, &done, &status);
    CHECK(done && place == MPI_UNDEFINED);
    MPI_Waitsome(0, NULL, &how_many, NULL, MPI_STATUSES_IGNORE);
    CHECK_EQ(how_many, MPI_UNDEFINED);
}

static void a_send_that_left_at_once_still_counts_as_active(void) {
    MPI_Isend(&rank, 1, MPI_INT, next, 0, WORLD, &requests[0]);
    MPI_Isend(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &requests[1]);
    MPI_Recv(in, 1, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Waitany(2, requests, &indices[0], MPI_STATUS_IGNORE);
    MPI_Waitany(2, requests, &indices[1], MPI_STATUS_IGNORE);
    CHECK_EQ(indices[0] + indices[1], 1);
}

static void the_error_field_is_left_alone_without_an_error(void) {
    status.MPI_ERROR = 12345;
    MPI_Sendrecv(&rank, 1, MPI_INT, next, 0, in, 1, MPI_INT, previous, 0, WORLD, &status);
    CHECK_EQ(status.MPI_ERROR, 12345);
    MPI_Irecv(in, 1, MPI_INT, previous, 0, WORLD, &requests[0]);
    release(0);
    MPI_Wait(&requests[0], &status);
    CHECK_EQ(status.MPI_ERROR, 12345);
}

/* Of two receives, the second is too short. Both are over on return. */
static void post_one_good_and_one_truncated(void) {
    const int out[2] = {0};
    memset(statuses, 0x55, sizeof statuses);
    for (int tag = 0; tag < 2; tag++) MPI_Irecv(&in[tag], 1, MPI_INT, previous, tag, WORLD, &requests[tag]);
    for (int tag = 0; tag < 2; tag++) MPI_Ssend(out, 1 + tag, MPI_INT, next, tag, WORLD);
    for (int tag = 0; tag < 2; tag++) await_arrival(tag);
}

static void calls_with_many_statuses_put_the_error_there(void) {
    return_errors();
    for (int call = 0; call < 4; call++) {
        CONTEXT("call %d", call);
        post_one_good_and_one_truncated();
        indices[0] = 0, indices[1] = 1, how_many = 2;
        int code = call == 0   ? MPI_Waitall(2, requests, statuses)
                   : call == 1 ? MPI_Testall(2, requests, &done, statuses)
                   : call == 2 ? MPI_Waitsome(2, requests, &how_many, indices, statuses)
                               : MPI_Testsome(2, requests, &how_many, indices, statuses);
        CHECK_CLASS(code, MPI_ERR_IN_STATUS);
        CHECK_EQ(how_many, 2);
        for (int i = 0; i < 2; i++) CHECK_CLASS(statuses[i].MPI_ERROR, indices[i] ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        CHECK(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
    }
    post_one_good_and_one_truncated();
    CHECK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE) != MPI_SUCCESS);
}

static void calls_with_one_status_return_the_error(void) {
    return_errors();
    for (int call = 0; call < 3; call++) {
        CONTEXT("call %d", call);
        post_one_good_and_one_truncated();
        OK(MPI_Wait(&requests[0], &status));
        place = 1;
        int code = call == 0   ? MPI_Test(&requests[1], &done, &status)
                   : call == 1 ? MPI_Waitany(2, requests, &place, &status)
                               : MPI_Testany(2, requests, &place, &done, &status);
        CHECK_CLASS(code, MPI_ERR_TRUNCATE);
        CHECK(place == 1 && requests[1] == MPI_REQUEST_NULL);
    }
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(wait_and_test);
    RUN(waitall);
    RUN(testall_completes_all_or_none);
    RUN(waitany_and_testany);
    RUN(waitsome_and_testsome);
    RUN(getting_a_status_completes_nothing);
    RUN(an_empty_list_is_complete);
    RUN(a_send_that_left_at_once_still_counts_as_active);
    RUN(the_error_field_is_left_alone_without_an_error);
    RUN(calls_with_many_statuses_put_the_error_there);
    RUN(calls_with_one_status_return_the_error);
    return finish();
}
