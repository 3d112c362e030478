// Requests, one at a time and in arrays, and callbacks.
#include <pthread.h>
#include <stdatomic.h>

#include "check.h"

static bool is_null(stratos_request request) {
    const stratos_request null = STRATOS_REQUEST_NULL;
    return memcmp(&request, &null, sizeof null) == 0;
}

static void tests_and_time_limits(void) {
    int first = -1, second = -1;
    stratos_request one, other;
    stratos_status status;
    OK(stratos_irecv(flow, previous, 1, &first, sizeof first, &one));
    OK(stratos_irecv(flow, previous, 2, &second, sizeof second, &other));
    GIVES(STRATOS_PENDING, stratos_test(session, &one, &status));
    GIVES(STRATOS_PENDING, stratos_wait_timeout(session, &one, 0, &status));
    GIVES(STRATOS_PENDING, stratos_wait_timeout(session, &one, 2 * MILLISECOND, &status));
    CHECK(status.result == STRATOS_PENDING && !is_null(one));
    meet();
    OK(stratos_send(flow, next, 1, &rank, sizeof rank));
    OK(stratos_send(flow, next, 2, &rank, sizeof rank));
    while (stratos_test(session, &one, &status) == STRATOS_PENDING) {
    }
    CHECK(status.result == STRATOS_OK && status.tag == 1 && first == previous_rank && is_null(one));
    OK(stratos_wait_timeout(session, &other, STRATOS_FOREVER - 1, &status));
    CHECK(status.tag == 2 && second == previous_rank && is_null(other));
}

static void cancelling(void) {
    unsigned char *out = pattern(LARGE, rank);
    stratos_request requests[2];
    OK(stratos_irecv(flow, previous, 0, NULL, 0, &requests[0]));
    OK(stratos_isend(flow, next, 1, out, LARGE, &requests[1]));
    for (size_t i = 0; i < 2; i++) {
        OK(stratos_cancel(session, &requests[i]));
        GIVES(STRATOS_ERR_CANCELLED, stratos_wait(session, &requests[i], NULL));
        CHECK(is_null(requests[i]));
    }
    meet();
    GIVES(STRATOS_PENDING, stratos_try_probe(flow, previous, STRATOS_ANY_TAG, NULL));
    free(out);
}

static void a_released_send_is_delivered(void) {
    unsigned char *out = pattern(LARGE, rank), *in = pattern(LARGE, 99);
    for (size_t length = 1; length <= LARGE; length += LARGE - 1) {
        stratos_request request;
        OK(stratos_isend(flow, next, 0, out, length, &request));
        OK(stratos_release(session, &request));
        OK(stratos_recv(flow, previous, 0, in, length, NULL));
        CHECK(is_null(request) && has_pattern(in, length, previous_rank));
    }
    meet();
    free(out);
    free(in);
}

static void any_of_many(void) {
    // More than are held without an allocation, with null ones between.
    stratos_request requests[60] = {STRATOS_REQUEST_NULL};
    stratos_status status;
    size_t index;
    for (size_t i = 1; i < COUNT(requests); i += 2) {
        OK(stratos_irecv(flow, previous, i, NULL, 0, &requests[i]));
    }
    GIVES(STRATOS_PENDING, stratos_test_any(session, requests, COUNT(requests), &index, &status));
    CHECK(index == COUNT(requests));
    meet();
    for (size_t round = 0; round < COUNT(requests) / 2; round++) {
        size_t tag = COUNT(requests) - 1 - 2 * round;
        OK(stratos_send(flow, next, tag, NULL, 0));
        if (round % 2) {
            OK(stratos_wait_any(session, requests, COUNT(requests), &index, &status));
        } else {
            while (stratos_test_any(session, requests, COUNT(requests), &index, &status) == STRATOS_PENDING) {
            }
        }
        CHECK(status.result == STRATOS_OK && index == tag && status.tag == tag && is_null(requests[tag]));
        meet();
    }
    GIVES(STRATOS_EMPTY, stratos_wait_any(session, requests, COUNT(requests), &index, NULL));
    GIVES(STRATOS_EMPTY, stratos_test_any(session, NULL, 0, &index, NULL));

    // The link is open and idle, so this send is likely to be over from the start.
    OK(stratos_irecv(flow, previous, 101, NULL, 0, &requests[0]));
    OK(stratos_isend(flow, next, 100, NULL, 0, &requests[3]));
    OK(stratos_wait_any(session, requests, COUNT(requests), &index, NULL));
    CHECK(index == 3 && is_null(requests[3]));
    OK(stratos_cancel(session, &requests[0]));
    GIVES(STRATOS_ERR_CANCELLED, stratos_wait_any(session, requests, COUNT(requests), &index, NULL));
    CHECK(index == 0);
}

static void all_are_waited_for_though_some_fail(void) {
    stratos_request requests[6] = {STRATOS_REQUEST_NULL};
    stratos_status statuses[6];
    int value = -1;
    OK(stratos_irecv(flow, previous, 1, NULL, 0, &requests[1]));
    OK(stratos_irecv(flow, previous, 2, NULL, 0, &requests[2]));
    OK(stratos_irecv(flow, previous, 3, &value, sizeof value, &requests[3]));
    OK(stratos_isend(flow, next, 1, &rank, sizeof rank, &requests[4]));
    OK(stratos_isend(flow, next, 3, &rank, sizeof rank, &requests[5]));
    OK(stratos_cancel(session, &requests[2]));
    GIVES(STRATOS_ERR_TRUNCATED, stratos_wait_all(session, requests, 6, statuses));
    CHECK(strstr(stratos_last_error(), "longer than its receive") && value == previous_rank && statuses[3].tag == 3);
    for (size_t i = 0; i < 6; i++) {
        GIVES(i == 1 ? STRATOS_ERR_TRUNCATED : i == 2 ? STRATOS_ERR_CANCELLED : STRATOS_OK, statuses[i].result);
        CHECK(is_null(requests[i]));
    }
    OK(stratos_wait_all(session, NULL, 0, NULL));
}

struct chain {
    stratos_request request;
    int value;
    atomic_int calls;
};

static void await_calls(const struct chain *chain, int count) {
    while (chain->calls < count) {
        OK(stratos_session_progress(session, NULL));
    }
}

static void receive_again(void *context, const stratos_status *status) {
    struct chain *chain = context;
    CHECK(status->result == STRATOS_OK && stratos_peer_equal(status->peer, previous) && chain->value == chain->calls);
    CHECK(is_null(chain->request));
    if (++chain->calls < 20) {
        OK(stratos_irecv(flow, previous, 0, &chain->value, sizeof chain->value, &chain->request));
        OK(stratos_then(session, &chain->request, receive_again, chain));
    }
}

static void a_callback_posts_more(void) {
    struct chain chain = {0};
    OK(stratos_irecv(flow, previous, 0, &chain.value, sizeof chain.value, &chain.request));
    OK(stratos_then(session, &chain.request, receive_again, &chain));
    for (int i = 0; i < 20; i++) {
        OK(stratos_send(flow, next, 0, &i, sizeof i));
    }
    await_calls(&chain, 20);
}

static void note_result(void *context, const stratos_status *status) {
    struct chain *chain = context;
    CHECK(status->result != STRATOS_ERR_CANCELLED || strstr(stratos_last_error(), "cancelled"));
    chain->value = status->result;
    chain->calls++;
}

static void a_callback_runs_later_and_hears_of_errors(void) {
    stratos_builder *builder = local_builder();
    OK(stratos_builder_progress(builder, STRATOS_PROGRESS_OFF));
    stratos_session *own = alone(builder);
    stratos_flow *own_flow = open_flow(own, 0, NULL);
    struct chain sent = {.value = 1}, cancelled = {0}, closed = {0};
    OK(stratos_isend(own_flow, peer_of(own, 0), 0, NULL, 0, &sent.request));
    OK(stratos_irecv(own_flow, STRATOS_ANY_PEER, 1, NULL, 0, &cancelled.request));
    OK(stratos_irecv(own_flow, STRATOS_ANY_PEER, 1, NULL, 0, &closed.request));
    OK(stratos_cancel(own, &cancelled.request));
    OK(stratos_then(own, &sent.request, note_result, &sent));
    OK(stratos_then(own, &cancelled.request, note_result, &cancelled));
    OK(stratos_then(own, &closed.request, note_result, &closed));
    CHECK(sent.calls == 0 && cancelled.calls == 0);
    while (sent.calls == 0 || cancelled.calls == 0) {
        OK(stratos_session_progress(own, NULL));
    }
    CHECK(sent.value == STRATOS_OK && cancelled.value == STRATOS_ERR_CANCELLED && closed.calls == 0);
    stratos_session_free(own);
    CHECK(sent.calls == 1 && cancelled.calls == 1 && closed.calls == 1 && closed.value == STRATOS_ERR_CLOSED);
    stratos_flow_free(own_flow);
}

static void *exchange(void *argument) {
    uint64_t tag = *(uint64_t *)argument;
    for (uint64_t round = 0; round < 50; round++) {
        uint64_t out = 1000 * tag + round, in = 0;
        stratos_request request;
        OK(stratos_irecv(flow, previous, tag, &in, sizeof in, &request));
        OK(stratos_send(flow, next, tag, &out, sizeof out));
        OK(stratos_wait(session, &request, NULL));
        CHECK(in == out);
    }
    return NULL;
}

static void threads_share_a_flow(void) {
    pthread_t threads[3];
    uint64_t tags[] = {1, 2, 3};
    for (size_t i = 0; i < COUNT(threads); i++) {
        CHECK(pthread_create(&threads[i], NULL, exchange, &tags[i]) == 0);
    }
    for (size_t i = 0; i < COUNT(threads); i++) {
        CHECK(pthread_join(threads[i], NULL) == 0);
    }
}

void test_requests(void) {
    RUN(tests_and_time_limits);
    RUN(cancelling);
    RUN(a_released_send_is_delivered);
    RUN(any_of_many);
    RUN(all_are_waited_for_though_some_fail);
    RUN(a_callback_posts_more);
    RUN(a_callback_runs_later_and_hears_of_errors);
    RUN(threads_share_a_flow);
}
