// Rails, and the forecasts of transfers.
#include "check.h"

static void the_rails_have_names_that_last(void) {
    const char *first = stratos_session_rail(session, 0);
    size_t count = 1;
    CHECK(first != NULL);
    for (const char *name; (name = stratos_session_rail(session, count)); count++) {
        CHECK(*name && strcmp(name, first) != 0);
    }
    CHECK(stratos_session_rail(session, 0) == first && stratos_session_rail(session, SIZE_MAX) == NULL);
    CHECK(stratos_session_rail(NULL, 0) == NULL && strstr(stratos_last_error(), "`session`"));
    if (strcmp(getenv("STRATOS_DRIVERS"), "shm") == 0) {
        CHECK(count == 1 && strcmp(first, "shm") == 0);
    }
}

static void a_flow_can_be_pinned_to_each_rail(void) {
    stratos_qos pinned = {.size = sizeof pinned};
    for (size_t i = 0; (pinned.rail = stratos_session_rail(session, i)); i++) {
        stratos_flow *own = open_flow(session, 7, &pinned);
        pass_on(own);
        stratos_flow_free(own);
        OK(stratos_flow_set_qos(flow, &pinned));
        pass_on(flow);
    }
}

static void an_unknown_rail_is_refused(void) {
    stratos_qos pinned = {.size = sizeof pinned, .rail = "monorail"};
    stratos_flow *refused_flow;
    REFUSED("monorail", stratos_flow_open(session, 7, &pinned, &refused_flow));
    REFUSED("monorail", stratos_flow_set_qos(flow, &pinned));
    pinned.rail = "\xff";
    REFUSED("`rail`", stratos_flow_set_qos(flow, &pinned));
    pass_on(flow);
}

static stratos_forecast forecast_of(const struct pair *pair, size_t bytes) {
    stratos_forecast forecast = {.size = sizeof forecast};
    OK(stratos_session_forecast(pair->from, pair->peer, bytes, &forecast));
    CHECK(forecast.size == sizeof forecast && forecast.time > 0);
    return forecast;
}

static void finish(const struct pair *pair, const stratos_session *owner, stratos_request *request) {
    stratos_result result;
    while ((result = stratos_test(owner, request, NULL)) == STRATOS_PENDING) {
        step_pair(pair);
    }
    OK(result);
}

static void traffic_makes_a_forecast_measured(void) {
    enum { LENGTH = 4 << 20 };
    struct pair pair = link_pair(local_builder());
    stratos_flow *out = open_flow(pair.from, 1, NULL), *in = open_flow(pair.to, 1, NULL);
    unsigned char *bytes = calloc(2, LENGTH);
    CHECK(!forecast_of(&pair, LENGTH).measured);
    for (int round = 0; round < 8; round++) {
        stratos_request send, receive;
        OK(stratos_irecv(in, STRATOS_ANY_PEER, 0, bytes + LENGTH, LENGTH, &receive));
        OK(stratos_isend(out, pair.peer, 0, bytes, LENGTH, &send));
        finish(&pair, pair.from, &send);
        finish(&pair, pair.to, &receive);
    }
    stratos_forecast whole = forecast_of(&pair, LENGTH);
    CHECK(whole.measured == 1 && forecast_of(&pair, 8).time < whole.time);
    CHECK(whole.time < forecast_of(&pair, 16 * LENGTH).time);
    CHECK(forecast_of(&pair, 16 * LENGTH).time < forecast_of(&pair, SIZE_MAX).time);
    stratos_flow_free(out);
    stratos_flow_free(in);
    stratos_session_free(pair.from);
    stratos_session_free(pair.to);
    free(bytes);
}

static void a_forecast_checks_its_arguments(void) {
    struct {
        stratos_forecast known;
        uint64_t later;
    } newer = {{.size = sizeof newer}, 1};
    OK(stratos_session_forecast(session, next, LARGE, (stratos_forecast *)&newer));
    CHECK(newer.known.size == sizeof newer && newer.later == 0);

    stratos_forecast forecast = {.size = sizeof forecast, .time = 1};
    stratos_session *other = alone(local_builder());
    GIVES(STRATOS_ERR_INVALID, stratos_session_forecast(other, next, 8, &forecast));
    CHECK(forecast.time == 0);
    stratos_session_free(other);
    REFUSED("`session`", stratos_session_forecast(NULL, next, 8, &forecast));
    REFUSED("STRATOS_ANY_PEER", stratos_session_forecast(session, STRATOS_ANY_PEER, 8, &forecast));
    REFUSED("`forecast`", stratos_session_forecast(session, next, 8, NULL));
    REFUSED("`size`", stratos_session_forecast(session, next, 8, &(stratos_forecast){.size = 0}));
}

void test_rails(void) {
    RUN(the_rails_have_names_that_last);
    RUN(a_flow_can_be_pinned_to_each_rail);
    RUN(an_unknown_rail_is_refused);
    RUN(traffic_makes_a_forecast_measured);
    RUN(a_forecast_checks_its_arguments);
}
