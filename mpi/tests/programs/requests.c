/* Cancelling and freeing requests, and generalized requests. */
#include "check.h"

static int out[LONG], in[LONG];

static bool was_cancelled(MPI_Request *request) {
    MPI_Status status;
    int cancelled;
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

static void a_cancelled_receive_leaves_the_message_to_the_next(void) {
    int untouched = BLANK;
    MPI_Request requests[3];
    MPI_Irecv(&untouched, 1, MPI_INT, previous, 0, WORLD, &requests[0]);
    MPI_Irecv(&untouched, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[1]);
    MPI_Irecv(in, 1, MPI_INT, previous, 0, WORLD, &requests[2]);
    for (int i = 0; i < 2; i++) {
        MPI_Cancel(&requests[i]);
        CHECK(was_cancelled(&requests[i]));
        CHECK(requests[i] == MPI_REQUEST_NULL);
    }
    MPI_Barrier(WORLD);
    MPI_Send(&rank, 1, MPI_INT, next, 0, WORLD);
    CHECK(!was_cancelled(&requests[2]));
    CHECK(in[0] == previous && untouched == BLANK);
}

static void a_matched_receive_is_not_cancelled(void) {
    MPI_Request receive;
    MPI_Irecv(in, 1, MPI_INT, previous, 0, WORLD, &receive);
    MPI_Ssend(&rank, 1, MPI_INT, next, 0, WORLD);
    MPI_Barrier(WORLD);
    MPI_Cancel(&receive);
    CHECK(!was_cancelled(&receive));
    CHECK_EQ(in[0], previous);
}

static void a_cancelled_persistent_receive_starts_again(void) {
    MPI_Request receive;
    MPI_Recv_init(in, 1, MPI_INT, previous, 0, WORLD, &receive);
    MPI_Start(&receive);
    MPI_Cancel(&receive);
    CHECK(was_cancelled(&receive));
    MPI_Barrier(WORLD);
    MPI_Start(&receive);
    MPI_Send(&rank, 1, MPI_INT, next, 0, WORLD);
    CHECK(!was_cancelled(&receive));
    CHECK_EQ(in[0], previous);
    MPI_Request_free(&receive);
}

/* A receive is posted, so the send ends whether or not the cancel takes. */
static void a_send_is_either_cancelled_or_delivered(void) {
    fill(out, LONG, rank);
    for (int round = 0; round < 12; round++) {
        int count = round % 2 ? LONG : SHORT;
        MPI_Request send = MPI_REQUEST_NULL, receive;
        memset(in, 0, sizeof in);
        MPI_Irecv(in, LONG, MPI_INT, previous, 0, WORLD, &receive);
        (round % 3 ? MPI_Isend : MPI_Issend)(out, count, MPI_INT, next, 0, WORLD, &send);
        MPI_Cancel(&send);
        int cancelled = was_cancelled(&send);
        MPI_Sendrecv_replace(&cancelled, 1, MPI_INT, next, 1, previous, 1, WORLD, MPI_STATUS_IGNORE);
        if (cancelled) MPI_Cancel(&receive);
        CHECK_EQ(was_cancelled(&receive), cancelled);
        if (!cancelled) CHECK_NUMBERS(in, count, previous);
        MPI_Barrier(WORLD);
    }
}

/* The standard lets no wait for a cancelled request depend on another rank's receive. */
static void a_send_that_nobody_receives_is_cancelled(void) {
    for (int count = SHORT; count <= LONG; count += LONG - SHORT) {
        MPI_Request send;
        MPI_Issend(out, count, MPI_INT, next, 0, WORLD, &send);
        MPI_Barrier(WORLD);
        MPI_Cancel(&send);
        CHECK(was_cancelled(&send));
    }
}

static void a_freed_send_is_still_delivered(void) {
    fill(out, LONG, rank);
    for (int tag = 0; tag < 4; tag++) {
        MPI_Request send = MPI_REQUEST_NULL;
        (tag < 2 ? MPI_Isend : MPI_Ssend_init)(out, tag % 2 ? LONG : SHORT, MPI_INT, next, tag, WORLD, &send);
        if (tag >= 2) MPI_Start(&send);
        MPI_Request_free(&send);
        CHECK(send == MPI_REQUEST_NULL);
    }
    MPI_Barrier(WORLD);
    for (int tag = 0; tag < 4; tag++) {
        memset(in, 0, sizeof in);
        MPI_Recv(in, LONG, MPI_INT, previous, tag, WORLD, MPI_STATUS_IGNORE);
        CHECK_NUMBERS(in, tag % 2 ? LONG : SHORT, previous);
    }
}

static void a_freed_receive_still_takes_its_message(void) {
    static int forgotten;
    MPI_Request receive;
    MPI_Irecv(&forgotten, 1, MPI_INT, previous, 0, WORLD, &receive);
    MPI_Request_free(&receive);
    MPI_Irecv(in, 1, MPI_INT, previous, 0, WORLD, &receive);
    for (int value = 1; value <= 2; value++) MPI_Send(&value, 1, MPI_INT, next, 0, WORLD);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    CHECK(forgotten == 1 && in[0] == 2);
}

struct job {
    int queries, frees, cancels, complete_at_cancel, error;
};

static int query_job(void *state, MPI_Status *status) {
    struct job *job = state;
    job->queries++;
    status->MPI_SOURCE = 3;
    status->MPI_TAG = 4;
    MPI_Status_set_elements(status, MPI_INT, 5);
    MPI_Status_set_cancelled(status, job->cancels > 0);
    return MPI_SUCCESS;
}

static int free_job(void *state) {
    struct job *job = state;
    job->frees++;
    return job->error;
}

static int cancel_job(void *state, int complete) {
    struct job *job = state;
    job->cancels++;
    job->complete_at_cancel = complete;
    return MPI_SUCCESS;
}

static MPI_Request begin(struct job *job) {
    MPI_Request request;
    MPI_Grequest_start(query_job, free_job, cancel_job, job, &request);
    return request;
}

static void a_generalized_request_ends_when_its_owner_says(void) {
    struct job job = {0};
    MPI_Request request = begin(&job);
    MPI_Status status;
    int done;
    MPI_Test(&request, &done, &status);
    CHECK(!done && job.queries == 0);
    MPI_Grequest_complete(request);
    MPI_Request_get_status(request, &done, &status);
    CHECK(done && job.queries == 1 && job.frees == 0);
    memset(&status, 0, sizeof status);
    MPI_Wait(&request, &status);
    CHECK_STATUS(status, 3, 4, 5);
    CHECK(request == MPI_REQUEST_NULL && job.queries == 2 && job.frees == 1);
}

static void a_generalized_request_waits_among_others(void) {
    struct job job = {0};
    MPI_Request requests[2] = {begin(&job)};
    int place;
    MPI_Irecv(in, 1, MPI_INT, previous, 0, WORLD, &requests[1]);
    MPI_Send(&rank, 1, MPI_INT, next, 0, WORLD);
    MPI_Waitany(2, requests, &place, MPI_STATUS_IGNORE);
    CHECK_EQ(place, 1);
    MPI_Grequest_complete(requests[0]);
    /* The query gets a status to write to, though the caller wants none. */
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(job.queries == 1 && job.frees == 1);
}

static void a_generalized_request_hears_of_a_cancel(void) {
    struct job job = {0};
    MPI_Request request = begin(&job);
    MPI_Cancel(&request);
    CHECK(job.cancels == 1 && !job.complete_at_cancel);
    MPI_Grequest_complete(request);
    MPI_Cancel(&request);
    CHECK(job.cancels == 2 && job.complete_at_cancel);
    CHECK(was_cancelled(&request));
}

static void a_generalized_request_is_freed_by_the_later_of_free_and_complete(void) {
    struct job early = {0}, late = {0};
    MPI_Request request = begin(&early), copy = request;
    MPI_Request_free(&request);
    CHECK_EQ(early.frees, 0);
    MPI_Grequest_complete(copy);
    CHECK(early.frees == 1 && early.queries == 0);

    request = begin(&late);
    MPI_Grequest_complete(request);
    CHECK_EQ(late.frees, 0);
    MPI_Request_free(&request);
    CHECK(late.frees == 1 && late.queries == 0);
}

static void a_status_can_be_written_and_read(void) {
    MPI_Status status = {0};
    int source, tag, error, cancelled;
    MPI_Status_set_source(&status, 1);
    MPI_Status_set_tag(&status, 2);
    MPI_Status_set_error(&status, MPI_ERR_OTHER);
    MPI_Status_set_cancelled(&status, 1);
    MPI_Status_set_elements(&status, MPI_DOUBLE, 6);
    MPI_Status_get_source(&status, &source);
    MPI_Status_get_tag(&status, &tag);
    MPI_Status_get_error(&status, &error);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(source == 1 && tag == 2 && error == MPI_ERR_OTHER && cancelled);
    CHECK(status.MPI_SOURCE == 1 && status.MPI_TAG == 2 && status.MPI_ERROR == MPI_ERR_OTHER);
    CHECK_EQ(count_of(&status, MPI_DOUBLE), 6);
}

static void the_error_of_a_callback_is_that_of_the_wait(void) {
    return_errors();
    struct job job = {.error = MPI_ERR_OTHER};
    MPI_Request request = begin(&job);
    OK(MPI_Grequest_complete(request));
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_OTHER);
}

/* There are more than need no object of the library's. */
static void any_number_of_receives_can_wait_at_once(void) {
    enum { MANY = 66000 };
    static MPI_Request receives[MANY];
    for (int i = 0; i < MANY; i++) MPI_Irecv(&in[i], 1, MPI_INT, previous, 0, WORLD, &receives[i]);
    MPI_Barrier(WORLD);
    fill(out, MANY, rank);
    for (int i = 0; i < MANY; i++) MPI_Send(&out[i], 1, MPI_INT, next, 0, WORLD);
    MPI_Waitall(MANY, receives, MPI_STATUSES_IGNORE);
    CHECK_NUMBERS(in, MANY, previous);
    CHECK(receives[0] == MPI_REQUEST_NULL && receives[MANY - 1] == MPI_REQUEST_NULL);
}

static void a_copy_of_a_completed_request_is_refused(void) {
    return_errors();
    MPI_Request receive, copy;
    OK(MPI_Irecv(in, 1, MPI_INT, previous, 0, WORLD, &receive));
    copy = receive;
    OK(MPI_Send(&rank, 1, MPI_INT, next, 0, WORLD));
    OK(MPI_Wait(&receive, MPI_STATUS_IGNORE));
    CHECK_CLASS(MPI_Wait(&copy, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Cancel(&copy), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Request_free(&copy), MPI_ERR_REQUEST);
}

static void a_bad_handle_is_found_before_any_request_is_waited_for(void) {
    return_errors();
    MPI_Request requests[2];
    OK(MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, 9, WORLD, &requests[0]));
    requests[1] = (MPI_Request)WORLD;
    CHECK_CLASS(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST);
    OK(MPI_Cancel(&requests[0]));
    OK(MPI_Wait(&requests[0], MPI_STATUS_IGNORE));
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(a_cancelled_receive_leaves_the_message_to_the_next);
    RUN(a_matched_receive_is_not_cancelled);
    RUN(a_cancelled_persistent_receive_starts_again);
    RUN(a_send_is_either_cancelled_or_delivered);
    RUN(a_send_that_nobody_receives_is_cancelled);
    RUN(a_freed_send_is_still_delivered);
    RUN(a_freed_receive_still_takes_its_message);
    RUN(a_generalized_request_ends_when_its_owner_says);
    RUN(a_generalized_request_waits_among_others);
    RUN(a_generalized_request_hears_of_a_cancel);
    RUN(a_generalized_request_is_freed_by_the_later_of_free_and_complete);
    RUN(a_status_can_be_written_and_read);
    RUN(the_error_of_a_callback_is_that_of_the_wait);
    RUN(any_number_of_receives_can_wait_at_once);
    RUN(a_copy_of_a_completed_request_is_refused);
    RUN(a_bad_handle_is_found_before_any_request_is_waited_for);
    return finish();
}
