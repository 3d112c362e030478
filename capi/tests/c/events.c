// Word of the peers that join, leave and fail.
#include <pthread.h>

#include "check.h"

static stratos_events *subscribe(const stratos_session *owner) {
    stratos_events *events;
    OK(stratos_events_new(owner, &events));
    return events;
}

// Waits for the next event, which must be of this kind, and gives its peer.
static stratos_peer expect(const stratos_events *events, stratos_event_kind kind) {
    stratos_event event = {.size = sizeof event};
    OK(stratos_events_wait(events, &event));
    CHECK(event.size == sizeof event && event.kind == kind && strcmp(event.cause, "") == 0);
    return event.peer;
}

// A new session, linked to `host`.
static stratos_session *guest_of(const stratos_session *host, stratos_peer *peer) {
    stratos_key key;
    stratos_builder *builder = local_builder();
    OK(stratos_session_key(host, &key));
    OK(stratos_builder_key(builder, &key));
    stratos_session *guest = alone(builder);
    OK(stratos_session_connect(guest, stratos_session_address(host), STRATOS_FOREVER, peer));
    return guest;
}

static void a_subscription_starts_with_the_linked_ranks(void) {
    meet();
    stratos_events *events = subscribe(session);
    unsigned seen = 1u << rank;
    // The meeting has linked rank 0 to the others, and them only to it.
    for (int count = rank == 0 ? size - 1 : 1; count > 0; count--) {
        stratos_peer peer = expect(events, STRATOS_EVENT_JOINED);
        CHECK(stratos_peer_equal(peer, peer_of(session, stratos_peer_rank(peer))));
        seen |= 1u << stratos_peer_rank(peer);
    }
    CHECK(seen == (rank == 0 ? (1u << size) - 1 : 1u << rank | 1));
    stratos_event event = {.size = sizeof event, .kind = STRATOS_EVENT_LEFT};
    GIVES(STRATOS_PENDING, stratos_events_test(events, &event));
    CHECK(event.kind == 0);
    GIVES(STRATOS_PENDING, stratos_events_wait_timeout(events, 2 * MILLISECOND, &event));
    stratos_events_free(events);
}

static void guests_join_and_leave_and_each_is_a_new_peer(void) {
    stratos_session *host = alone(local_builder());
    stratos_events *events = subscribe(host), *other = subscribe(host);
    stratos_flow *in = open_flow(host, 1, NULL);
    stratos_peer guests[4];
    for (size_t i = 0; i < COUNT(guests); i++) {
        stratos_peer peer;
        stratos_session *guest = guest_of(host, &peer);
        stratos_flow *out = open_flow(guest, 1, NULL);
        OK(stratos_send(out, peer, i, NULL, 0));
        guests[i] = expect(events, STRATOS_EVENT_JOINED);
        CHECK(stratos_peer_rank(guests[i]) == -1);
        stratos_flow_free(out);
        stratos_session_free(guest);
        CHECK(stratos_peer_equal(expect(events, STRATOS_EVENT_LEFT), guests[i]));

        stratos_status status;
        OK(stratos_recv(in, guests[i], STRATOS_ANY_TAG, NULL, 0, &status));
        CHECK(status.tag == i && stratos_peer_equal(status.peer, guests[i]));
        for (size_t earlier = 0; earlier < i; earlier++) {
            CHECK(!stratos_peer_equal(guests[earlier], guests[i]) && stratos_peer_rank(guests[earlier]) == -1);
            GIVES(STRATOS_ERR_PEER_LEFT, stratos_send(in, guests[earlier], 0, NULL, 0));
        }
    }

    // The other subscription has them all too, and outlives its session.
    stratos_flow_free(in);
    stratos_session_free(host);
    stratos_event event = {.size = sizeof event};
    for (size_t i = 0; i < 2 * COUNT(guests); i++) {
        OK(i % 2 ? stratos_events_test(other, &event) : stratos_events_wait_timeout(other, STRATOS_FOREVER, &event));
        CHECK(event.kind == (i % 2 ? STRATOS_EVENT_LEFT : STRATOS_EVENT_JOINED));
        CHECK(stratos_peer_equal(event.peer, guests[i / 2]));
    }
    GIVES(STRATOS_ERR_CLOSED, stratos_events_wait(other, &event));
    GIVES(STRATOS_ERR_CLOSED, stratos_events_test(events, &event));
    stratos_events_free(events);
    stratos_events_free(other);
}

static void a_peer_that_cannot_be_reached_fails_with_its_cause(void) {
    stratos_session *own = alone(local_builder()), *stranger = alone(local_builder());
    stratos_events *events = subscribe(own);
    stratos_peer peer;
    const char *address = stratos_session_address(stranger);
    GIVES(STRATOS_ERR_PEER_FAILED, stratos_session_connect(own, address, STRATOS_FOREVER, &peer));
    stratos_event event = {.size = sizeof event};
    OK(stratos_events_wait(events, &event));
    CHECK(event.kind == STRATOS_EVENT_FAILED && strstr(event.cause, "key"));
    CHECK(strstr(stratos_last_error(), event.cause));
    stratos_events_free(events);
    stratos_session_free(own);
    stratos_session_free(stranger);
}

static void readiness_is_a_request_beside_receives(void) {
    stratos_session *host = alone(local_builder());
    stratos_events *events = subscribe(host);
    stratos_flow *in = open_flow(host, 1, NULL);
    stratos_request requests[2], cancelled;
    OK(stratos_irecv(in, STRATOS_ANY_PEER, 0, NULL, 0, &requests[0]));
    OK(stratos_events_ready(events, &requests[1]));
    GIVES(STRATOS_PENDING, stratos_test(host, &requests[1], NULL));
    OK(stratos_events_ready(events, &cancelled));
    OK(stratos_cancel(host, &cancelled));
    GIVES(STRATOS_ERR_CANCELLED, stratos_wait(host, &cancelled, NULL));

    stratos_peer peer;
    size_t index;
    stratos_session *guest = guest_of(host, &peer);
    OK(stratos_wait_any(host, requests, 2, &index, NULL));
    CHECK(index == 1);
    // It has taken nothing, so another is over at once.
    OK(stratos_events_ready(events, &requests[1]));
    OK(stratos_test(host, &requests[1], NULL));
    expect(events, STRATOS_EVENT_JOINED);

    stratos_queue *queue;
    uint64_t token;
    OK(stratos_queue_new(host, &queue));
    OK(stratos_events_ready(events, &requests[1]));
    OK(stratos_queue_push(queue, &requests[0], 0));
    OK(stratos_queue_push(queue, &requests[1], 1));
    GIVES(STRATOS_PENDING, stratos_queue_test(queue, &token, NULL));
    stratos_session_free(guest);
    OK(stratos_queue_wait(queue, &token, NULL));
    CHECK(token == 1);
    expect(events, STRATOS_EVENT_LEFT);

    stratos_queue_free(queue);
    stratos_events_free(events);
    stratos_flow_free(in);
    stratos_session_free(host);
}

static void *wait_for_the_close(void *events) {
    stratos_event event = {.size = sizeof event};
    GIVES(STRATOS_ERR_CLOSED, stratos_events_wait(events, &event));
    return NULL;
}

static void closing_ends_a_wait(void) {
    stratos_session *own = alone(local_builder());
    stratos_events *events = subscribe(own);
    stratos_request request;
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, wait_for_the_close, events) == 0);
    OK(stratos_events_ready(events, &request));
    GIVES(STRATOS_PENDING, stratos_wait_timeout(own, &request, 5 * MILLISECOND, NULL));
    OK(stratos_session_close(own));
    CHECK(pthread_join(thread, NULL) == 0);
    GIVES(STRATOS_ERR_CLOSED, stratos_wait(own, &request, NULL));
    stratos_events_free(events);
    stratos_session_free(own);
}

static void wrong_arguments_take_no_event(void) {
    stratos_peer peer;
    stratos_session *host = alone(local_builder()), *guest = guest_of(host, &peer);
    stratos_events *events;
    stratos_request request;
    stratos_event event = {.size = sizeof event};
    REFUSED("`session`", stratos_events_new(NULL, &events));
    REFUSED("`events`", stratos_events_new(guest, NULL));
    events = subscribe(guest);
    REFUSED("`events`", stratos_events_wait(NULL, &event));
    REFUSED("`events`", stratos_events_wait_timeout(NULL, 0, &event));
    REFUSED("`events`", stratos_events_test(NULL, &event));
    REFUSED("`events`", stratos_events_ready(NULL, &request));
    REFUSED("`request`", stratos_events_ready(events, NULL));
    REFUSED("`event`", stratos_events_wait(events, NULL));
    REFUSED("`size`", stratos_events_wait(events, &(stratos_event){.size = 0}));
    REFUSED("`size`", stratos_events_test(events, &(stratos_event){.size = sizeof event - 8}));
    stratos_events_free(NULL);

    // A program that was built with a newer header finds zeros in the fields that this library lacks.
    struct {
        stratos_event known;
        uint64_t newer, beyond;
    } grown = {{.size = sizeof event + 8}, 7, 7};
    OK(stratos_events_test(events, &grown.known));
    CHECK(grown.known.kind == STRATOS_EVENT_JOINED && stratos_peer_equal(grown.known.peer, peer));
    CHECK(grown.known.size == sizeof event + 8 && grown.newer == 0 && grown.beyond == 7);
    stratos_events_free(events);
    stratos_session_free(guest);
    stratos_session_free(host);
}

void test_events(void) {
    RUN(a_subscription_starts_with_the_linked_ranks);
    RUN(guests_join_and_leave_and_each_is_a_new_peer);
    RUN(a_peer_that_cannot_be_reached_fails_with_its_cause);
    RUN(readiness_is_a_request_beside_receives);
    RUN(closing_ends_a_wait);
    RUN(wrong_arguments_take_no_event);
}
