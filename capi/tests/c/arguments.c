// A wrong argument is an error that names it, and harms nothing.
#include <math.h>

#include "check.h"

static char byte;
static const stratos_segment segment = {&byte, 1, 1, 0};

static void never_called(void *context, const stratos_status *status) {
    (void)context, (void)status;
    CHECK(false);
}

// cppcheck-suppress constParameter ; it has the type that a policy needs
static int64_t no_rank(void *context, const stratos_policy_message *message) {
    return context && message;
}

static void null_sessions(void) {
    stratos_key key;
    stratos_peer peer;
    size_t count;
    REFUSED("`session`", stratos_session_from_env(NULL, NULL));
    REFUSED("`session`", stratos_session_new(NULL, NULL));
    REFUSED("`session`", stratos_session_close(NULL));
    REFUSED("`session`", stratos_session_abort(NULL, 1));
    REFUSED("`session`", stratos_session_progress(NULL, NULL));
    REFUSED("`session`", stratos_session_peer(NULL, 0, &peer));
    REFUSED("`peer`", stratos_session_peer(session, 0, NULL));
    REFUSED("`session`", stratos_session_key(NULL, &key));
    REFUSED("`key`", stratos_session_key(session, NULL));
    REFUSED("`session`", stratos_session_connect(NULL, stratos_session_address(session), 0, &peer));
    REFUSED("`address`", stratos_session_connect(session, NULL, 0, &peer));
    REFUSED("`peer`", stratos_session_connect(session, stratos_session_address(session), 0, NULL));
    REFUSED("`session`", stratos_session_peers(NULL, NULL, 0, &count));
    REFUSED("`peers`", stratos_session_peers(session, NULL, 1, &count));
    REFUSED("`count`", stratos_session_peers(session, &peer, 1, NULL));
    CHECK(stratos_session_rank(NULL) == -1 && stratos_session_size(NULL) == -1);
    CHECK(stratos_session_app_number(NULL) == -1 && strstr(stratos_last_error(), "`session`"));
    CHECK(stratos_session_address(NULL) == NULL && stratos_session_driver(NULL, self) == NULL);
    stratos_session_free(NULL);

    REFUSED("negative", stratos_session_peer(session, -1, &peer));
    REFUSED("no rank", stratos_session_peer(session, size, &peer));
    REFUSED("length", stratos_session_peers(session, &peer, SIZE_MAX / 8, &count));
    REFUSED("not the address", stratos_session_connect(session, "nowhere", 0, &peer));
    REFUSED("UTF-8", stratos_session_connect(session, "\xff", 0, &peer));
}

static void null_settings(void) {
    const stratos_key key = {{0}};
    const stratos_policy policy = {.size = sizeof policy, .name = "mine", .rank = no_rank};
    REFUSED("`builder`", stratos_builder_new(NULL));
    REFUSED("`builder`", stratos_builder_strategy(NULL, STRATOS_STRATEGY_STRATOS));
    REFUSED("`builder`", stratos_builder_policy(NULL, &policy));
    REFUSED("`builder`", stratos_builder_policy_weight(NULL, "fifo", 1));
    REFUSED("`builder`", stratos_builder_strict_order(NULL, NULL, 0));
    REFUSED("`builder`", stratos_builder_floor(NULL, 0));
    REFUSED("`builder`", stratos_builder_unexpected_limit(NULL, 0));
    REFUSED("`builder`", stratos_builder_envelope_limit(NULL, 0));
    REFUSED("`builder`", stratos_builder_drivers(NULL, "shm"));
    REFUSED("`builder`", stratos_builder_listen(NULL, "127.0.0.1:0"));
    REFUSED("`builder`", stratos_builder_key(NULL, &key));
    REFUSED("`builder`", stratos_builder_close_timeout(NULL, 0));
    REFUSED("`builder`", stratos_builder_peer_timeout(NULL, 0));
    REFUSED("`builder`", stratos_builder_max_rails(NULL, 1));
    REFUSED("`builder`", stratos_builder_progress(NULL, 0));
    stratos_builder_free(NULL);
}

// The setting is taken, and then refused when a session is made.
#define REFUSED_LATER(words, call)                                                                                     \
    do {                                                                                                               \
        stratos_session *made = session;                                                                               \
        builder = local_builder();                                                                                     \
        OK(call);                                                                                                      \
        REFUSED(words, stratos_session_new(builder, &made));                                                           \
        CHECK(made == NULL);                                                                                           \
        stratos_builder_free(builder);                                                                                 \
    } while (0)

static void wrong_settings(void) {
    const char *const names[] = {"fastest", NULL};
    const size_t whole = sizeof(stratos_policy);
    stratos_builder *builder = local_builder();
    REFUSED("stratos_strategy", stratos_builder_strategy(builder, 2));
    REFUSED("`policy`", stratos_builder_policy(builder, NULL));
    REFUSED("`size`", stratos_builder_policy(builder, &(stratos_policy){.name = "mine", .rank = no_rank}));
    REFUSED("`name`", stratos_builder_policy(builder, &(stratos_policy){.size = whole, .rank = no_rank}));
    REFUSED("`rank`", stratos_builder_policy(builder, &(stratos_policy){.size = whole, .name = "mine"}));
    REFUSED("`policy`", stratos_builder_policy_weight(builder, NULL, 1));
    REFUSED("`policies`", stratos_builder_strict_order(builder, NULL, 1));
    REFUSED("`policies[i]`", stratos_builder_strict_order(builder, names, 2));
    REFUSED("`names`", stratos_builder_drivers(builder, NULL));
    REFUSED("`address`", stratos_builder_listen(builder, NULL));
    REFUSED("\"7000\"", stratos_builder_listen(builder, "7000"));
    REFUSED("`key`", stratos_builder_key(builder, NULL));
    REFUSED("`cpu`", stratos_builder_progress(builder, -3));
    // None of those has spoilt it, and the largest numbers are taken.
    OK(stratos_builder_unexpected_limit(builder, SIZE_MAX));
    OK(stratos_builder_envelope_limit(builder, SIZE_MAX));
    OK(stratos_builder_max_rails(builder, 4));
    OK(stratos_builder_close_timeout(builder, STRATOS_FOREVER));
    OK(stratos_builder_peer_timeout(builder, UINT64_C(86400000) * MILLISECOND));
    stratos_session_free(alone(builder));

    const stratos_policy taken = {.size = whole, .name = "fifo", .rank = no_rank};
    REFUSED_LATER("name is taken", stratos_builder_policy(builder, &taken));
    REFUSED_LATER("fastest", stratos_builder_policy_weight(builder, "fastest", 1));
    REFUSED_LATER("NaN", stratos_builder_policy_weight(builder, "fifo", NAN));
    REFUSED_LATER("fastest", stratos_builder_strict_order(builder, names, 1));
    REFUSED_LATER("floor", stratos_builder_floor(builder, 0.6));
    REFUSED_LATER("peer_timeout is \"1.999\"", stratos_builder_peer_timeout(builder, 1999 * MILLISECOND));
    REFUSED_LATER("peer_timeout", stratos_builder_peer_timeout(builder, STRATOS_FOREVER));
    REFUSED_LATER("max_rails is \"5\"", stratos_builder_max_rails(builder, 5));
    REFUSED_LATER("pigeon", stratos_builder_drivers(builder, "pigeon"));
    REFUSED_LATER("\"2147483647\", not a CPU", stratos_builder_progress(builder, INT32_MAX));
}

static void wrong_qos(void) {
    const size_t whole = sizeof(stratos_qos);
    const struct {
        const char *words;
        stratos_qos qos;
    } cases[] = {
        {"`size`", {.size = 0}},
        {"`size`", {.size = whole - 8}},
        {"`size`", {.size = whole + 1}},
        {"`size`", {.size = SIZE_MAX - 7}},
        {"fastest", {.size = whole, .policy = "fastest"}},
        {"UTF-8", {.size = whole, .policy = "\xc0"}},
        {"65536", {.size = whole, .weight = 65536}},
        {"stratos_reactivity", {.size = whole, .reactivity = 3}},
        {"stratos_copying", {.size = whole, .copying = UINT32_MAX}},
    };
    stratos_flow *opened = flow;
    for (size_t i = 0; i < COUNT(cases); i++) {
        REFUSED(cases[i].words, stratos_flow_set_qos(flow, &cases[i].qos));
        REFUSED(cases[i].words, stratos_flow_open(session, 1, &cases[i].qos, &opened));
        CHECK(opened == NULL);
    }
    REFUSED("`session`", stratos_flow_open(NULL, 1, NULL, &opened));
    REFUSED("`flow`", stratos_flow_open(session, 1, NULL, NULL));
    REFUSED("`flow`", stratos_flow_set_qos(NULL, NULL));
    CHECK(stratos_flow_label(NULL) == -1);
    stratos_flow_free(NULL);
}

static void sends_refuse(const char *words, const stratos_flow *on, stratos_peer peer, uint64_t tag) {
    stratos_request request;
    REFUSED(words, stratos_send(on, peer, tag, &byte, 1));
    REFUSED(words, stratos_sendv(on, peer, tag, &segment, 1, NULL));
    REFUSED(words, stratos_isend(on, peer, tag, &byte, 1, &request));
    REFUSED(words, stratos_isendv(on, peer, tag, &segment, 1, NULL, &request));
    REFUSED("STRATOS_REQUEST_NULL", stratos_wait(session, &request, NULL));
}

static void all_refuse(const char *words, const stratos_flow *on, stratos_peer peer) {
    stratos_request request;
    stratos_message *message;
    stratos_status status;
    sends_refuse(words, on, peer, 0);
    REFUSED(words, stratos_recv(on, peer, 0, &byte, 1, &status));
    CHECK(status.result == STRATOS_ERR_INVALID);
    REFUSED(words, stratos_recvv(on, peer, 0, &segment, 1, NULL));
    REFUSED(words, stratos_irecv(on, peer, 0, &byte, 1, &request));
    REFUSED(words, stratos_irecvv(on, peer, 0, &segment, 1, &request));
    REFUSED(words, stratos_probe(on, peer, 0, NULL));
    REFUSED(words, stratos_try_probe(on, peer, 0, NULL));
    REFUSED(words, stratos_claim(on, peer, 0, &message, NULL));
    REFUSED(words, stratos_try_claim(on, peer, 0, &message, NULL));
}

static void wrong_flows_and_peers(void) {
    stratos_session *other = alone(local_builder());
    stratos_peer foreign = peer_of(other, 0), none = {{0, 0}}, garbage;
    memset(&garbage, 0x5a, sizeof garbage);
    all_refuse("`flow`", NULL, self);
    all_refuse("does not come from a session", flow, none);
    all_refuse("does not come from a session", flow, garbage);
    all_refuse("another session", flow, foreign);
    stratos_session_free(other);
    all_refuse("another session", flow, foreign);
    sends_refuse("STRATOS_ANY_PEER", flow, STRATOS_ANY_PEER, 0);
    sends_refuse("STRATOS_ANY_TAG", flow, self, STRATOS_ANY_TAG);
    CHECK(stratos_peer_rank(garbage) == -1 && stratos_session_driver(session, garbage) == NULL);
}

static void wrong_buffers(void) {
    const struct {
        void *start;
        size_t length;
    } cases[] = {{NULL, 1}, {&byte, (size_t)PTRDIFF_MAX + 1}, {&byte, SIZE_MAX}, {(void *)(UINTPTR_MAX - 3), 8}};
    stratos_request request;
    for (size_t i = 0; i < COUNT(cases); i++) {
        REFUSED("`data`", stratos_send(flow, self, 0, cases[i].start, cases[i].length));
        REFUSED("`data`", stratos_isend(flow, self, 0, cases[i].start, cases[i].length, &request));
        REFUSED("`buffer`", stratos_recv(flow, self, 0, cases[i].start, cases[i].length, NULL));
        REFUSED("`buffer`", stratos_irecv(flow, self, 0, cases[i].start, cases[i].length, &request));
    }
    REFUSED("`request`", stratos_isend(flow, self, 0, &byte, 1, NULL));
    REFUSED("`request`", stratos_isendv(flow, self, 0, &segment, 1, NULL, NULL));
    REFUSED("`request`", stratos_irecv(flow, self, 0, &byte, 1, NULL));
    REFUSED("`request`", stratos_irecvv(flow, self, 0, &segment, 1, NULL));
    REFUSED("`message`", stratos_claim(flow, self, 0, NULL, NULL));
    REFUSED("`message`", stratos_try_claim(flow, self, 0, NULL, NULL));
    REFUSED("`message`", stratos_message_recv(NULL, &byte, 1, NULL));
    REFUSED("`message`", stratos_message_irecvv(NULL, &segment, 1, &request));
    stratos_message_free(NULL);
    GIVES(STRATOS_PENDING, stratos_try_probe(flow, self, STRATOS_ANY_TAG, NULL));
}

static void segments_refused(const char *words, const stratos_segment *segments, size_t count) {
    stratos_request request;
    REFUSED(words, stratos_sendv(flow, self, 0, segments, count, NULL));
    REFUSED(words, stratos_isendv(flow, self, 0, segments, count, NULL, &request));
    REFUSED(words, stratos_recvv(flow, self, 0, segments, count, NULL));
    REFUSED(words, stratos_irecvv(flow, self, 0, segments, count, &request));
}

static void wrong_segments_and_options(void) {
    const size_t half = (size_t)1 << 62;
    segments_refused("`segments` is NULL", NULL, 1);
    segments_refused("`segments` cannot have a length", &segment, SIZE_MAX / 16);
    segments_refused("segment 1 starts at NULL", (stratos_segment[]){segment, {NULL, 1, 1, 0}}, 2);
    segments_refused("outside", &(stratos_segment){&byte, SIZE_MAX, 1, 0}, 1);
    segments_refused("outside", &(stratos_segment){&byte, 1, SIZE_MAX, PTRDIFF_MAX}, 1);
    segments_refused("outside", &(stratos_segment){&byte, 1, SIZE_MAX, PTRDIFF_MIN}, 1);
    segments_refused("too many", (stratos_segment[]){{&byte, half, 1, 0}, {&byte, half, 1, 0}}, 2);
    REFUSED("too many", stratos_sendv(flow, self, 0, &(stratos_segment){&byte, 2, SIZE_MAX, 0}, 1, NULL));
    REFUSED("overlap", stratos_recvv(flow, self, 0, &(stratos_segment){&byte, 8, 2, -7}, 1, NULL));

    const size_t whole = sizeof(stratos_send_options);
    REFUSED("`size`", stratos_sendv(flow, self, 0, NULL, 0, &(stratos_send_options){0, 0, 0}));
    REFUSED("unknown", stratos_sendv(flow, self, 0, NULL, 0, &(stratos_send_options){whole, 4, 0}));
    REFUSED("not the flag", stratos_sendv(flow, self, 0, NULL, 0, &(stratos_send_options){whole, 0, 1}));
    GIVES(STRATOS_PENDING, stratos_try_probe(flow, self, STRATOS_ANY_TAG, NULL));
}

// Each call gets a copy of the request.
static void request_refused(const char *words, const stratos_session *owner, const stratos_request *request) {
    stratos_request copy;
#define COPY (request ? memcpy(&copy, request, sizeof copy) : NULL)
    REFUSED(words, stratos_wait(owner, COPY, NULL));
    REFUSED(words, stratos_wait_timeout(owner, COPY, MILLISECOND, NULL));
    REFUSED(words, stratos_test(owner, COPY, NULL));
    REFUSED(words, stratos_cancel(owner, COPY));
    REFUSED(words, stratos_release(owner, COPY));
    REFUSED(words, stratos_then(owner, COPY, never_called, NULL));
    if (owner) {
        stratos_queue *queue;
        OK(stratos_queue_new(owner, &queue));
        REFUSED(words, stratos_queue_push(queue, COPY, 0));
        stratos_queue_free(queue);
    }
    if (request && strcmp(words, "STRATOS_REQUEST_NULL") != 0) {
        size_t index;
        REFUSED(words, stratos_wait_any(owner, COPY, 1, &index, NULL));
        REFUSED(words, stratos_test_any(owner, COPY, 1, &index, NULL));
        REFUSED(words, stratos_wait_all(owner, COPY, 1, NULL));
    }
#undef COPY
}

static void wrong_requests(void) {
    stratos_session *other = alone(local_builder());
    stratos_request request, copy, garbage;
    size_t index;
    memset(&garbage, 0x5a, sizeof garbage);
    OK(stratos_irecv(flow, self, 0, NULL, 0, &request));
    request_refused("`session`", NULL, &request);
    request_refused("`request`", session, NULL);
    request_refused("STRATOS_REQUEST_NULL", session, &(stratos_request)STRATOS_REQUEST_NULL);
    request_refused("not one of this session's", session, &garbage);
    request_refused("not one of this session's", other, &request);
    copy = request;
    copy.id ^= 1;
    request_refused("not one of this session's", session, &copy);
    REFUSED("`callback`", stratos_then(session, &request, NULL, NULL));
    REFUSED("`index`", stratos_wait_any(session, &request, 1, NULL, NULL));
    REFUSED("`requests`", stratos_test_any(session, NULL, 1, &index, NULL));
    REFUSED("`requests`", stratos_wait_all(session, &request, SIZE_MAX, NULL));

    // It has come through all that. Once it has ended, a copy does not name the request that takes its place.
    copy = request;
    OK(stratos_send(flow, self, 0, NULL, 0));
    OK(stratos_wait(session, &request, NULL));
    OK(stratos_irecv(flow, self, 1, NULL, 0, &request));
    request_refused("already", session, &copy);

    copy = request;
    OK(stratos_release(session, &request));
    request_refused("already", session, &copy);
    stratos_session_free(other);
}

static void null_queues(void) {
    stratos_queue *queue;
    stratos_request request = STRATOS_REQUEST_NULL;
    uint64_t token;
    REFUSED("`session`", stratos_queue_new(NULL, &queue));
    REFUSED("`queue`", stratos_queue_new(session, NULL));
    REFUSED("`queue`", stratos_queue_push(NULL, &request, 0));
    REFUSED("`queue`", stratos_queue_wait(NULL, &token, NULL));
    REFUSED("`queue`", stratos_queue_wait_timeout(NULL, 1, &token, NULL));
    REFUSED("`queue`", stratos_queue_test(NULL, &token, NULL));
    REFUSED("`queue`", stratos_queue_cancel(NULL, 0, 0));
    CHECK(stratos_queue_length(NULL) == -1);
    OK(stratos_queue_new(session, &queue));
    REFUSED("`token`", stratos_queue_wait(queue, NULL, NULL));
    stratos_queue_free(queue);
    stratos_queue_free(NULL);
}

void test_arguments(void) {
    RUN(null_sessions);
    RUN(null_settings);
    RUN(wrong_settings);
    RUN(wrong_qos);
    RUN(wrong_flows_and_peers);
    RUN(wrong_buffers);
    RUN(wrong_segments_and_options);
    RUN(wrong_requests);
    RUN(null_queues);
}
