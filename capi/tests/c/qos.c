// Flows, their QoS, and policies in C.
#include "check.h"

static void every_field_is_taken(void) {
    const size_t whole = sizeof(stratos_qos);
    const stratos_qos all[] = {
        {.size = whole},
        {.size = whole, .priority = STRATOS_PRIORITY_HIGH, .reactivity = STRATOS_REACTIVITY_HIGH},
        {.size = whole, .policy = "priority", .priority = INT32_MIN, .reactivity = STRATOS_REACTIVITY_LOW},
        {.size = whole, .policy = "LATENCY", .copying = STRATOS_COPYING_COPY},
        {.size = whole, .policy = "rate", .copying = STRATOS_COPYING_ZERO_COPY, .weight = 65535},
        {.size = whole, .policy = "fifo", .rate_cap = UINT64_MAX, .weight = 1},
    };
    for (size_t i = 0; i < COUNT(all); i++) {
        stratos_flow *own = open_flow(session, UINT32_MAX - (uint32_t)i, &all[i]);
        CHECK(stratos_flow_label(own) == (int64_t)(UINT32_MAX - i));
        pass_on(own);
        stratos_flow_free(own);
        OK(stratos_flow_set_qos(flow, &all[i]));
        pass_on(flow);
    }
}

static void a_newer_struct_is_taken_unless_it_asks_for_more(void) {
    struct {
        stratos_qos known;
        uint64_t later;
    } newer = {{.size = sizeof newer, .policy = "rate"}, 0};
    OK(stratos_flow_set_qos(flow, &newer.known));
    pass_on(flow);
    newer.later = 1;
    REFUSED("newer version", stratos_flow_set_qos(flow, (const stratos_qos *)&newer));
}

// Sends a long message on each of two flows, the first one first, and gives which of them arrives first.
static size_t winner(stratos_builder *builder, const stratos_qos qos[2], const stratos_send_options *second) {
    enum { LENGTH = 4 << 20 };
    struct pair pair = link_pair(builder);
    unsigned char *out = calloc(1, LENGTH), *in = calloc(2, LENGTH);
    stratos_flow *flows[2][2];
    stratos_request receives[2], send;
    for (uint32_t i = 0; i < 2; i++) {
        flows[i][0] = open_flow(pair.from, i, &qos[i]);
        flows[i][1] = open_flow(pair.to, i, &qos[i]);
        OK(stratos_irecv(flows[i][1], STRATOS_ANY_PEER, 7, in + i * LENGTH, LENGTH, &receives[i]));
    }
    for (size_t i = 0; i < 2; i++) {
        stratos_segment segment = {out, LENGTH, 1, 0};
        OK(stratos_isendv(flows[i][0], pair.peer, 7, &segment, 1, i ? second : NULL, &send));
        OK(stratos_release(pair.from, &send));
    }
    size_t first;
    stratos_result result;
    while ((result = stratos_test_any(pair.to, receives, 2, &first, NULL)) == STRATOS_PENDING) {
        step_pair(&pair);
    }
    OK(result);
    stratos_session_free(pair.from);
    stratos_session_free(pair.to);
    for (size_t i = 0; i < 4; i++) {
        stratos_flow_free(flows[i / 2][i % 2]);
    }
    free(out);
    free(in);
    return first;
}

static void the_later_message_wins_by_its_qos(void) {
    const size_t whole = sizeof(stratos_qos);
    const stratos_qos none = {.size = whole}, low = {.size = whole, .priority = STRATOS_PRIORITY_LOW};
    const stratos_qos light = {.size = whole, .weight = 1}, heavy = {.size = whole, .weight = 16};
    const stratos_qos capped = {.size = whole, .rate_cap = 1000};
    const stratos_send_options high = {sizeof high, STRATOS_SEND_PRIORITY, STRATOS_PRIORITY_HIGH};
    CHECK(winner(local_builder(), (stratos_qos[]){none, none}, NULL) == 0);
    CHECK(winner(local_builder(), (stratos_qos[]){low, none}, NULL) == 1);
    CHECK(winner(local_builder(), (stratos_qos[]){light, heavy}, NULL) == 1);
    CHECK(winner(local_builder(), (stratos_qos[]){capped, none}, NULL) == 1);
    CHECK(winner(local_builder(), (stratos_qos[]){low, low}, &high) == 1);

    stratos_builder *builder = local_builder();
    OK(stratos_builder_strategy(builder, STRATOS_STRATEGY_AGGREGATE));
    CHECK(winner(builder, (stratos_qos[]){low, none}, NULL) == 0);
}

static void settings_order_the_policies(void) {
    const stratos_qos both[] = {{.size = sizeof *both, .policy = "rate"}, {.size = sizeof *both, .policy = "latency"}};
    for (size_t favourite = 0; favourite < 2; favourite++) {
        stratos_builder *builder = local_builder();
        OK(stratos_builder_policy_weight(builder, both[favourite].policy, 64));
        CHECK(winner(builder, both, NULL) == favourite);

        builder = local_builder();
        OK(stratos_builder_strategy(builder, STRATOS_STRATEGY_STRATOS));
        OK(stratos_builder_strict_order(builder, &both[favourite].policy, 1));
        OK(stratos_builder_floor(builder, 0));
        CHECK(winner(builder, both, NULL) == favourite);
    }
}

static int64_t rank_by_flow(void *context, const stratos_policy_message *message) {
    const int *sign = context;
    CHECK(message->size == sizeof *message && message->flow < 2 && message->priority == 5);
    return *sign * (int64_t)message->flow;
}

static stratos_urgency as_told(void *context, const stratos_policy_message *message) {
    CHECK(message->priority == 5);
    return *(const stratos_urgency *)context;
}

static int64_t note_message(void *context, const stratos_policy_message *message) {
    *((bool *)context) |= message->tag == 7 && message->length == 4 << 20;
    return 0;
}

static stratos_builder *with_policy(stratos_policy policy) {
    stratos_builder *builder = local_builder();
    char name[] = "mine";
    policy.size = sizeof policy;
    policy.name = name;
    OK(stratos_builder_policy(builder, &policy));
    return builder;
}

static void a_policy_in_c(void) {
    const stratos_qos none = {.size = sizeof none}, mine = {.size = sizeof mine, .policy = "mine", .priority = 5};
    stratos_policy policy = {.context = &(int){1}, .rank = rank_by_flow};
    CHECK(winner(with_policy(policy), (stratos_qos[]){mine, mine}, NULL) == 1);
    policy.context = &(int){-1};
    CHECK(winner(with_policy(policy), (stratos_qos[]){mine, mine}, NULL) == 0);

    policy.context = &(stratos_urgency){STRATOS_URGENCY_URGENT};
    policy.urgency = as_told;
    CHECK(winner(with_policy(policy), (stratos_qos[]){none, mine}, NULL) == 1);
    policy.context = &(stratos_urgency){STRATOS_URGENCY_LOW};
    CHECK(winner(with_policy(policy), (stratos_qos[]){mine, none}, NULL) == 1);
    policy.context = &(stratos_urgency){77};
    const stratos_qos low = {.size = sizeof low, .priority = STRATOS_PRIORITY_LOW};
    CHECK(winner(with_policy(policy), (stratos_qos[]){low, mine}, NULL) == 1);

    bool seen = false;
    winner(with_policy((stratos_policy){.context = &seen, .rank = note_message}), (stratos_qos[]){mine, mine}, NULL);
    CHECK(seen);
}

static void who_overtakes_whom(void) {
    // These use sessions of their own, so one rank is enough.
    if (rank == 0) {
        the_later_message_wins_by_its_qos();
        settings_order_the_policies();
        a_policy_in_c();
    }
}

void test_qos(void) {
    RUN(every_field_is_taken);
    RUN(a_newer_struct_is_taken_unless_it_asks_for_more);
    RUN(who_overtakes_whom);
}
