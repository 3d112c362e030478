// Runs the suite that its argument names. Rank 0 prints each case that has passed on all ranks.
#include "check.h"

stratos_session *session;
stratos_flow *flow;
int rank, size, previous_rank;
stratos_peer self, next, previous;

static stratos_flow *meeting;

void check(bool holds, const char *text, const char *file, int line) {
    if (!holds) {
        fprintf(stderr, "%s:%d: rank %d: %s\n  last error: %s\n", file, line, rank, text, stratos_last_error());
        _Exit(1);
    }
}

void gives(stratos_result expected, stratos_result result, const char *text, const char *file, int line) {
    if (result != expected) {
        fprintf(stderr, "expected: %s\ngot: %s\n", stratos_result_string(expected), stratos_result_string(result));
    }
    check(result == expected, text, file, line);
}

void refused(const char *words, stratos_result result, const char *text, const char *file, int line) {
    gives(STRATOS_ERR_INVALID, result, text, file, line);
    check(strstr(stratos_last_error(), words) != NULL, words, file, line);
    // Another message takes its place, so that the next check cannot pass on this one.
    stratos_peer_rank(STRATOS_ANY_PEER);
}

stratos_peer peer_of(const stratos_session *owner, int number) {
    stratos_peer peer;
    OK(stratos_session_peer(owner, number, &peer));
    return peer;
}

stratos_flow *open_flow(const stratos_session *owner, uint32_t label, const stratos_qos *qos) {
    stratos_flow *opened;
    OK(stratos_flow_open(owner, label, qos, &opened));
    return opened;
}

stratos_builder *local_builder(void) {
    stratos_builder *builder;
    OK(stratos_builder_new(&builder));
    OK(stratos_builder_listen(builder, "127.0.0.1:0"));
    return builder;
}

stratos_session *alone(stratos_builder *builder) {
    stratos_session *made;
    OK(stratos_session_new(builder, &made));
    stratos_builder_free(builder);
    return made;
}

void step_pair(const struct pair *pair) {
    OK(stratos_session_progress(pair->from, NULL));
    OK(stratos_session_progress(pair->to, NULL));
}

struct pair link_pair(stratos_builder *builder) {
    stratos_key key;
    OK(stratos_key_random(&key));
    OK(stratos_builder_key(builder, &key));
    OK(stratos_builder_drivers(builder, "shm"));
    OK(stratos_builder_progress(builder, STRATOS_PROGRESS_OFF));
    // Neither end answers while the other closes.
    OK(stratos_builder_close_timeout(builder, MILLISECOND));
    struct pair pair;
    OK(stratos_session_new(builder, &pair.from));
    pair.to = alone(builder);
    stratos_result result;
    while ((result = stratos_session_connect(pair.from, stratos_session_address(pair.to), 0, &pair.peer)) > 0) {
        step_pair(&pair);
    }
    OK(result);
    return pair;
}

static unsigned char byte_at(size_t offset, int seed) {
    return (unsigned char)(offset % 251 + offset / 251 + 17 * (size_t)seed);
}

unsigned char *pattern(size_t length, int seed) {
    unsigned char *bytes = malloc(length + 1);
    CHECK(bytes != NULL);
    for (size_t i = 0; i < length; i++) {
        bytes[i] = byte_at(i, seed);
    }
    return bytes;
}

bool has_pattern(const unsigned char *bytes, size_t length, int seed) {
    for (size_t i = 0; i < length; i++) {
        if (bytes[i] != byte_at(i, seed)) {
            return false;
        }
    }
    return true;
}

void pass_on(const stratos_flow *on) {
    unsigned char *out = pattern(LARGE, rank), *in = pattern(LARGE, 99);
    stratos_request request;
    OK(stratos_isend(on, next, 0, out, LARGE, &request));
    OK(stratos_recv(on, previous, 0, in, LARGE, NULL));
    OK(stratos_wait(session, &request, NULL));
    CHECK(has_pattern(in, LARGE, previous_rank));
    free(out);
    free(in);
}

void meet(void) {
    if (rank != 0) {
        OK(stratos_send(meeting, peer_of(session, 0), 0, NULL, 0));
        OK(stratos_recv(meeting, peer_of(session, 0), 0, NULL, 0, NULL));
        return;
    }
    for (int other = 1; other < size; other++) {
        OK(stratos_recv(meeting, peer_of(session, other), 0, NULL, 0, NULL));
    }
    for (int other = 1; other < size; other++) {
        OK(stratos_send(meeting, peer_of(session, other), 0, NULL, 0));
    }
}

void in_every_form(void (*body)(struct form)) {
    // The last takes the algorithms for long messages.
    const size_t counts[] = {0, 1, 7, 70001};
    stratos_group *group;
    stratos_request request;
    OK(stratos_group_all(flow, &group));
    for (size_t i = 0; i < COUNT(counts); i++) {
        for (int mix = 0; mix < 4; mix++) {
            body((struct form){group, mix & 1 ? &request : NULL, mix & 2, counts[i], (mix + 3 * (int)i) % size});
        }
    }
    stratos_group_free(group);
}

void begin_case(void) {
    static uint32_t label = 1000;
    flow = open_flow(session, label++, NULL);
}

void end_case(const char *name) {
    meet();
    stratos_flow_free(flow);
    if (rank == 0) {
        printf("passed %s\n", name);
        fflush(stdout);
    }
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } suites[] = {
        {"arguments", test_arguments},   {"events", test_events},     {"groups", test_groups},
        {"messages", test_messages},     {"qos", test_qos},           {"queues", test_queues},
        {"reductions", test_reductions}, {"requests", test_requests}, {"sessions", test_sessions},
        {"transfers", test_transfers},   {"rails", test_rails},         {"counters", test_counters},
    };
    CHECK(argc == 2);
    stratos_builder *builder = local_builder();
    OK(stratos_session_from_env(builder, &session));
    stratos_builder_free(builder);
    rank = stratos_session_rank(session);
    size = stratos_session_size(session);
    previous_rank = (rank + size - 1) % size;
    self = peer_of(session, rank);
    next = peer_of(session, (rank + 1) % size);
    previous = peer_of(session, previous_rank);
    meeting = open_flow(session, 999, NULL);

    for (size_t i = 0; i < COUNT(suites); i++) {
        if (strcmp(suites[i].name, argv[1]) == 0) {
            suites[i].run();
        }
    }

    stratos_flow_free(meeting);
    OK(stratos_session_close(session));
    stratos_session_free(session);
    return 0;
}
