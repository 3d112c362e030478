// Counters.
#include "check.h"

static void both_ends_count_a_message_for_its_flow_and_its_peer(void) {
    stratos_builder *builder = local_builder();
    OK(stratos_builder_counters(builder, true));
    struct pair pair = link_pair(builder);
    stratos_flow *out = open_flow(pair.from, 1, NULL), *in = open_flow(pair.to, 1, NULL);
    char word[5];
    stratos_status status;
    OK(stratos_send(out, pair.peer, 0, "word", sizeof word));
    OK(stratos_recv(in, STRATOS_ANY_PEER, 0, word, sizeof word, &status));

    stratos_counters counters = {.size = sizeof counters};
    OK(stratos_flow_counters(out, &counters));
    CHECK(counters.messages_sent == 1 && counters.bytes_sent == 5 && counters.messages_received == 0);
    CHECK(counters.queue_depth == 0 && counters.preemptions == 0 && counters.credit_stalls == 0);
    OK(stratos_session_counters(pair.to, status.peer, &counters));
    CHECK(counters.messages_sent == 0 && counters.messages_received == 1 && counters.bytes_received == 5);
    stratos_flow_free(out);
    stratos_flow_free(in);
    stratos_session_free(pair.from);
    stratos_session_free(pair.to);
}

static void counters_are_refused_unless_they_are_on_and_have_a_place(void) {
    stratos_counters counters = {.size = sizeof counters};
    REFUSED("does not count", stratos_flow_counters(flow, &counters));
    REFUSED("does not count", stratos_session_counters(session, next, &counters));
    REFUSED("`flow`", stratos_flow_counters(NULL, &counters));
    REFUSED("`counters`", stratos_flow_counters(flow, NULL));
    REFUSED("`size`", stratos_session_counters(session, next, &(stratos_counters){.size = 0}));
}

static void the_builder_passes_on_the_settings_of_a_trace(void) {
    stratos_builder *builder = local_builder();
    stratos_session *refused_session;
    OK(stratos_builder_stats(builder, false));
    OK(stratos_builder_interfaces(builder, "lo"));
    OK(stratos_builder_trace(builder, "trace.txt"));
    REFUSED("trace.txt", stratos_session_new(builder, &refused_session));
    OK(stratos_builder_trace(builder, "off"));
    OK(stratos_builder_trace_limit(builder, 0));
    REFUSED("trace_limit", stratos_session_new(builder, &refused_session));
    stratos_builder_free(builder);
}

void test_counters(void) {
    RUN(both_ends_count_a_message_for_its_flow_and_its_peer);
    RUN(counters_are_refused_unless_they_are_on_and_have_a_place);
    RUN(the_builder_passes_on_the_settings_of_a_trace);
}
