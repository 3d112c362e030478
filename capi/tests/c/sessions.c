// Sessions, their settings and their peers.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <glob.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "check.h"

static void versions_and_messages(void) {
    char joined[32];
    snprintf(joined, sizeof joined, "%d.%d.%d", STRATOS_VERSION_MAJOR, STRATOS_VERSION_MINOR, STRATOS_VERSION_PATCH);
    CHECK(strcmp(stratos_version(), STRATOS_VERSION) == 0 && strcmp(joined, STRATOS_VERSION) == 0);
    for (int one = STRATOS_ERR_LIMIT - 1; one <= STRATOS_EMPTY; one++) {
        for (int other = one + 1; other <= STRATOS_EMPTY; other++) {
            CHECK(strcmp(stratos_result_string(one), stratos_result_string(other)) != 0);
        }
    }
    CHECK(strstr(stratos_result_string(12345), "unknown"));
}

static void *fail_elsewhere(void *unused) {
    CHECK(strcmp(stratos_last_error(), "") == 0);
    REFUSED("`key`", stratos_key_random(NULL));
    return unused;
}

static void each_thread_has_its_own_last_error(void) {
    stratos_peer peer;
    GIVES(STRATOS_ERR_INVALID, stratos_session_peer(session, size, &peer));
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, fail_elsewhere, NULL) == 0 && pthread_join(thread, NULL) == 0);
    OK(stratos_session_progress(session, NULL));
    CHECK(strstr(stratos_last_error(), "there is no rank"));
}

static void the_job(void) {
    CHECK(rank == atoi(getenv("PMI_RANK")) && size == atoi(getenv("PMI_SIZE")));
    CHECK(stratos_session_app_number(session) == 0);
    for (int other = 0; other < size; other++) {
        stratos_peer peer = peer_of(session, other);
        CHECK(stratos_peer_rank(peer) == other && stratos_peer_equal(peer, self) == (other == rank));
        OK(stratos_send(flow, peer, 0, NULL, 0));
    }
    for (int other = 0; other < size; other++) {
        OK(stratos_recv(flow, peer_of(session, other), 0, NULL, 0, NULL));
    }

    stratos_peer linked[8];
    size_t count;
    OK(stratos_session_peers(session, NULL, 0, &count));
    CHECK(count == (size_t)size - 1);
    OK(stratos_session_peers(session, linked, COUNT(linked), &count));
    unsigned seen = 1u << rank;
    for (size_t i = 0; i < count; i++) {
        seen |= 1u << stratos_peer_rank(linked[i]);
        CHECK(strcmp(stratos_session_driver(session, linked[i]), getenv("STRATOS_DRIVERS")) == 0);
    }
    CHECK(seen == (1u << size) - 1);

    linked[1] = self;
    OK(stratos_session_peers(session, linked, 1, &count));
    CHECK(count == (size_t)size - 1 && stratos_peer_equal(linked[1], self));
}

static void sessions_started_apart(void) {
    static const char *const drivers[] = {"shm", "tcp"};
    for (size_t i = 0; i < COUNT(drivers); i++) {
        stratos_key key, kept;
        OK(stratos_key_random(&key));
        stratos_builder *builder = local_builder();
        OK(stratos_builder_drivers(builder, drivers[i]));
        OK(stratos_builder_key(builder, &key));
        stratos_session *server;
        OK(stratos_session_new(builder, &server));
        stratos_session *client = alone(builder);
        OK(stratos_session_key(client, &kept));
        CHECK(memcmp(&key, &kept, sizeof key) == 0);
        CHECK(stratos_session_rank(client) == 0 && stratos_session_size(client) == 1);
        CHECK(stratos_session_app_number(client) == -1);

        stratos_peer peer;
        OK(stratos_session_connect(client, stratos_session_address(server), STRATOS_FOREVER, &peer));
        CHECK(stratos_peer_rank(peer) == -1 && strcmp(stratos_session_driver(client, peer), drivers[i]) == 0);
        CHECK(stratos_session_driver(server, peer) == NULL);
        stratos_flow *out = open_flow(client, 1, NULL), *in = open_flow(server, 1, NULL);
        OK(stratos_send(out, peer, 5, "hello", 6));
        stratos_flow_free(out);
        stratos_session_free(client);

        char text[6];
        stratos_status first, second;
        OK(stratos_recv(in, STRATOS_ANY_PEER, STRATOS_ANY_TAG, text, sizeof text, &first));
        CHECK(strcmp(text, "hello") == 0);
        GIVES(STRATOS_ERR_PEER_LEFT, stratos_recv(in, first.peer, 5, text, sizeof text, &second));
        CHECK(second.result == STRATOS_ERR_PEER_LEFT && stratos_peer_equal(first.peer, second.peer));
        stratos_flow_free(in);
        stratos_session_free(server);
    }
}

static void a_connection_waits_for_its_answer_and_needs_the_key(void) {
    stratos_builder *builder = local_builder();
    OK(stratos_builder_progress(builder, STRATOS_PROGRESS_OFF));
    stratos_session *server = alone(builder), *client = alone(local_builder());
    const char *address = stratos_session_address(server);
    stratos_peer peer;
    GIVES(STRATOS_PENDING, stratos_session_connect(client, address, 5 * MILLISECOND, &peer));

    stratos_result result;
    bool was_busy = false;
    while ((result = stratos_session_connect(client, address, MILLISECOND, &peer)) == STRATOS_PENDING) {
        bool busy;
        OK(stratos_session_progress(server, &busy));
        was_busy |= busy;
    }
    GIVES(STRATOS_ERR_PEER_FAILED, result);
    CHECK(was_busy && strstr(stratos_last_error(), "key"));
    stratos_session_free(client);
    stratos_session_free(server);
}

static void a_key_travels_in_a_file(void) {
    // A path need not be UTF-8.
    char folder[] = "/tmp/stratos-\xff-XXXXXX", path[64];
    CHECK(mkdtemp(folder) != NULL);
    snprintf(path, sizeof path, "%s/key", folder);
    stratos_key key, other, found;
    OK(stratos_key_random(&key));
    OK(stratos_key_random(&other));
    GIVES(STRATOS_ERR_SYSTEM, stratos_key_load(path, &found));
    OK(stratos_key_save(&key, path));
    GIVES(STRATOS_ERR_SYSTEM, stratos_key_save(&other, path));
    OK(stratos_key_load(path, &found));
    CHECK(memcmp(&key, &found, sizeof key) == 0);

    REFUSED("`path`", stratos_key_load(NULL, &found));
    REFUSED("`key`", stratos_key_load(path, NULL));
    REFUSED("`path`", stratos_key_save(&key, NULL));
    REFUSED("`key`", stratos_key_save(NULL, path));
    CHECK(truncate(path, 10) == 0);
    REFUSED("has 10 digits", stratos_key_load(path, &found));
    CHECK(unlink(path) == 0 && rmdir(folder) == 0);
}

static void closing_ends_requests(void) {
    stratos_session *own = alone(local_builder());
    stratos_flow *own_flow = open_flow(own, 1, NULL);
    stratos_peer peer = peer_of(own, 0);
    stratos_request request;
    OK(stratos_irecv(own_flow, peer, 0, NULL, 0, &request));
    OK(stratos_session_close(own));
    GIVES(STRATOS_ERR_CLOSED, stratos_wait(own, &request, NULL));
    OK(stratos_session_close(own));
    stratos_session_free(own);
    stratos_flow_free(own_flow);

    // Freeing closes it too, though a flow is left.
    own = alone(local_builder());
    own_flow = open_flow(own, 1, NULL);
    peer = peer_of(own, 0);
    stratos_session_free(own);
    GIVES(STRATOS_ERR_CLOSED, stratos_send(own_flow, peer, 0, NULL, 0));
    stratos_flow_free(own_flow);
}

// Gives whether all these sends complete, to a session that receives nothing. If not, closing runs out of time.
static bool all_fit(stratos_builder *builder, size_t length, int count) {
    static const char data[4096];
    struct pair pair = link_pair(builder);
    stratos_flow *out = open_flow(pair.from, 1, NULL);
    stratos_result result = STRATOS_OK;
    for (int sent = 0; sent < count && result == STRATOS_OK; sent++) {
        stratos_request request;
        OK(stratos_isend(out, pair.peer, 0, data, length, &request));
        int steps = 0;
        do {
            step_pair(&pair);
            result = stratos_test(pair.from, &request, NULL);
        } while (result == STRATOS_PENDING && ++steps < 1000);
    }
    if (result != STRATOS_OK) {
        GIVES(STRATOS_PENDING, result);
        GIVES(STRATOS_ERR_CLOSE_TIMED_OUT, stratos_session_close(pair.from));
    }
    stratos_flow_free(out);
    stratos_session_free(pair.from);
    stratos_session_free(pair.to);
    return result == STRATOS_OK;
}

static void limits_hold_senders_back(void) {
    stratos_builder *builder = local_builder();
    OK(stratos_builder_unexpected_limit(builder, 0));
    CHECK(!all_fit(builder, 4096, 100) && all_fit(local_builder(), 4096, 100));
    builder = local_builder();
    OK(stratos_builder_envelope_limit(builder, 0));
    CHECK(!all_fit(builder, 0, 2000) && all_fit(local_builder(), 0, 2000));
}

static int threads(void) {
    glob_t found;
    CHECK(glob("/proc/self/task/*", 0, NULL, &found) == 0);
    int count = (int)found.gl_pathc;
    globfree(&found);
    return count;
}

static void the_progress_thread_is_a_choice(void) {
    const int choices[] = {STRATOS_PROGRESS_OFF, STRATOS_PROGRESS_AUTO, sched_getcpu()};
    stratos_session *made[COUNT(choices)];
    for (size_t i = 0; i < COUNT(choices); i++) {
        stratos_builder *builder = local_builder();
        OK(stratos_builder_progress(builder, choices[i]));
        int before = threads();
        made[i] = alone(builder);
        CHECK(threads() - before == (choices[i] != STRATOS_PROGRESS_OFF));
    }
    for (size_t i = 0; i < COUNT(choices); i++) {
        stratos_session_free(made[i]);
    }
}

static void a_port_that_is_taken_is_an_error(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int holder = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(holder, (struct sockaddr *)&address, length) == 0 && listen(holder, 1) == 0);
    CHECK(getsockname(holder, (struct sockaddr *)&address, &length) == 0);
    char taken[32];
    snprintf(taken, sizeof taken, "127.0.0.1:%d", ntohs(address.sin_port));

    stratos_builder *builder = local_builder();
    stratos_session *made;
    OK(stratos_builder_drivers(builder, "tcp"));
    OK(stratos_builder_listen(builder, taken));
    GIVES(STRATOS_ERR_SYSTEM, stratos_session_new(builder, &made));
    CHECK(made == NULL && strstr(stratos_last_error(), taken));
    stratos_builder_free(builder);
    close(holder);
}

void test_sessions(void) {
    // It counts threads, so it goes before any has ended.
    RUN(the_progress_thread_is_a_choice);
    RUN(versions_and_messages);
    RUN(each_thread_has_its_own_last_error);
    RUN(the_job);
    RUN(sessions_started_apart);
    RUN(a_connection_waits_for_its_answer_and_needs_the_key);
    RUN(a_key_travels_in_a_file);
    RUN(closing_ends_requests);
    RUN(limits_hold_senders_back);
    RUN(a_port_that_is_taken_is_an_error);
}
