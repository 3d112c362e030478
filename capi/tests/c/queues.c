// Completion queues.
#include "check.h"

static stratos_queue *new_queue(const stratos_session *owner) {
    stratos_queue *queue;
    OK(stratos_queue_new(owner, &queue));
    return queue;
}

static void push_receive(stratos_queue *queue, uint64_t tag, uint64_t token) {
    stratos_request request;
    OK(stratos_irecv(flow, previous, tag, NULL, 0, &request));
    OK(stratos_queue_push(queue, &request, token));
    REFUSED("STRATOS_REQUEST_NULL", stratos_wait(session, &request, NULL));
}

static void requests_come_out_as_they_end(void) {
    stratos_queue *queue = new_queue(session);
    stratos_status status;
    uint64_t token;
    for (uint64_t tag = 0; tag < 99; tag++) {
        push_receive(queue, tag, UINT64_MAX - tag);
    }
    GIVES(STRATOS_PENDING, stratos_queue_test(queue, &token, &status));
    GIVES(STRATOS_PENDING, stratos_queue_wait_timeout(queue, 2 * MILLISECOND, &token, &status));
    CHECK(stratos_queue_length(queue) == 99);
    meet();
    for (uint64_t tag = 99; tag-- > 0;) {
        OK(stratos_send(flow, next, tag, NULL, 0));
    }
    for (uint64_t tag = 99; tag-- > 0;) {
        if (tag % 3 == 0) {
            OK(stratos_queue_wait(queue, &token, &status));
        } else if (tag % 3 == 1) {
            OK(stratos_queue_wait_timeout(queue, STRATOS_FOREVER, &token, &status));
        } else {
            while (stratos_queue_test(queue, &token, &status) == STRATOS_PENDING) {
            }
        }
        CHECK(status.result == STRATOS_OK && status.tag == tag && token == UINT64_MAX - tag);
    }
    CHECK(stratos_queue_length(queue) == 0);
    GIVES(STRATOS_EMPTY, stratos_queue_wait(queue, &token, NULL));
    GIVES(STRATOS_EMPTY, stratos_queue_test(queue, &token, NULL));
    stratos_queue_free(queue);
}

static void sends_come_out_too_and_outlive_their_queue(void) {
    stratos_queue *queue = new_queue(session);
    unsigned char *out = pattern(LARGE, rank), *in = pattern(LARGE, 99);
    stratos_request request;
    for (uint64_t sent = 0; sent < 3; sent++) {
        uint64_t token;
        OK(stratos_isend(flow, next, 0, out, 8, &request));
        OK(stratos_queue_push(queue, &request, sent));
        OK(stratos_queue_wait(queue, &token, NULL));
        CHECK(token == sent);
    }
    OK(stratos_isend(flow, next, 1, out, LARGE, &request));
    OK(stratos_queue_push(queue, &request, 0));
    stratos_queue_free(queue);
    OK(stratos_recv(flow, previous, 1, in, LARGE, NULL));
    CHECK(has_pattern(in, LARGE, previous_rank));
    meet();
    free(out);
    free(in);
}

static void cancelling_picks_by_token(void) {
    stratos_queue *queue = new_queue(session);
    uint64_t token, seen = 0;
    for (uint64_t i = 0; i < 5; i++) {
        push_receive(queue, 0, i);
    }
    REFUSED("above the last", stratos_queue_cancel(queue, 3, 1));
    OK(stratos_queue_cancel(queue, 1, 3));
    while (stratos_queue_test(queue, &token, NULL) == STRATOS_ERR_CANCELLED) {
        seen |= 1u << token;
    }
    CHECK(seen == 0xe && stratos_queue_length(queue) == 2);
    OK(stratos_queue_cancel(queue, 0, UINT64_MAX));
    GIVES(STRATOS_ERR_CANCELLED, stratos_queue_wait(queue, &token, NULL));
    GIVES(STRATOS_ERR_CANCELLED, stratos_queue_wait(queue, &token, NULL));
    stratos_queue_free(queue);
}

static void a_copy_cannot_take_an_outcome_from_a_queue(void) {
    stratos_queue *queue = new_queue(session);
    stratos_request request;
    uint64_t token;
    OK(stratos_irecv(flow, previous, 0, NULL, 0, &request));
    OK(stratos_cancel(session, &request));
    stratos_request copy = request;
    OK(stratos_queue_push(queue, &request, 7));
    REFUSED("copy", stratos_release(session, &copy));
    REFUSED("copy", stratos_wait(session, &copy, NULL));
    GIVES(STRATOS_ERR_CANCELLED, stratos_queue_wait(queue, &token, NULL));
    CHECK(token == 7);
    stratos_queue_free(queue);
}

struct intruder {
    stratos_queue *queue;
    stratos_flow *flow;
};

static void intrude(void *context, const stratos_status *status) {
    const struct intruder *intruder = context;
    REFUSED("one at a time", stratos_queue_cancel(intruder->queue, 0, 0));
    OK(stratos_send(intruder->flow, status->peer, 2, NULL, 0));
}

static void a_callback_cannot_enter_the_queue_that_waits(void) {
    stratos_builder *builder = local_builder();
    OK(stratos_builder_progress(builder, STRATOS_PROGRESS_OFF));
    stratos_session *own = alone(builder);
    struct intruder intruder = {new_queue(own), open_flow(own, 0, NULL)};
    stratos_request request;
    uint64_t token;
    OK(stratos_send(intruder.flow, peer_of(own, 0), 1, NULL, 0));
    OK(stratos_irecv(intruder.flow, STRATOS_ANY_PEER, 1, NULL, 0, &request));
    OK(stratos_then(own, &request, intrude, &intruder));
    OK(stratos_irecv(intruder.flow, STRATOS_ANY_PEER, 2, NULL, 0, &request));
    OK(stratos_queue_push(intruder.queue, &request, 0));
    OK(stratos_queue_wait(intruder.queue, &token, NULL));
    stratos_session_free(own);
    stratos_queue_free(intruder.queue);
    stratos_flow_free(intruder.flow);
}

void test_queues(void) {
    RUN(requests_come_out_as_they_end);
    RUN(sends_come_out_too_and_outlive_their_queue);
    RUN(cancelling_picks_by_token);
    RUN(a_copy_cannot_take_an_outcome_from_a_queue);
    RUN(a_callback_cannot_enter_the_queue_that_waits);
}
