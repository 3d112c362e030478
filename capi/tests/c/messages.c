// Sends, receives, segments, probes and claims, round a ring.
#include "check.h"

static const size_t lengths[] = {0, 1, 8, 100, 8192, 8193, 40000, LARGE};

static bool describes(const stratos_status *status, uint64_t tag, size_t length) {
    return stratos_peer_equal(status->peer, previous) && status->tag == tag && status->length == length;
}

static void every_length_in_both_forms(void) {
    for (size_t i = 0; i < COUNT(lengths); i++) {
        size_t length = lengths[i];
        unsigned char *out = pattern(length, rank), *in = pattern(length + 1, 99);
        stratos_request request;
        stratos_status status;
        OK(stratos_isend(flow, next, i, out, length, &request));
        OK(stratos_recv(flow, previous, i, in, length + 1, &status));
        CHECK(status.result == STRATOS_OK && describes(&status, i, length) && has_pattern(in, length, previous_rank));
        OK(stratos_wait(session, &request, &status));
        CHECK(status.result == STRATOS_OK && status.length == 0 && stratos_peer_rank(status.peer) == -1);

        memset(in, 0, length);
        OK(stratos_irecv(flow, STRATOS_ANY_PEER, STRATOS_ANY_TAG, in, length, &request));
        OK(stratos_send(flow, next, UINT64_MAX - 1, out, length));
        OK(stratos_wait(session, &request, &status));
        CHECK(describes(&status, UINT64_MAX - 1, length) && has_pattern(in, length, previous_rank));
        free(out);
        free(in);
    }
}

static void tags_choose(void) {
    for (int tag = 0; tag < 4; tag++) {
        OK(stratos_send(flow, next, (uint64_t)tag, &tag, sizeof tag));
    }
    const uint64_t asked[] = {2, STRATOS_ANY_TAG, 3, STRATOS_ANY_TAG};
    const int expected[] = {2, 0, 3, 1};
    for (size_t i = 0; i < COUNT(asked); i++) {
        int value;
        OK(stratos_recv(flow, previous, asked[i], &value, sizeof value, NULL));
        CHECK(value == expected[i]);
    }
}

static void truncation_gives_both_sizes(void) {
    for (size_t length = 100; length <= LARGE; length += LARGE - 100) {
        unsigned char *out = pattern(length, rank), in[11] = {0};
        stratos_request request;
        stratos_status status;
        OK(stratos_isend(flow, next, 3, out, length, &request));
        GIVES(STRATOS_ERR_TRUNCATED, stratos_recv(flow, previous, 3, in, 10, &status));
        CHECK(status.result == STRATOS_ERR_TRUNCATED && describes(&status, 3, length) && status.capacity == 10);
        CHECK(has_pattern(in, 10, previous_rank) && in[10] == 0);
        char words[40];
        snprintf(words, sizeof words, "of %zu bytes", length);
        CHECK(strstr(stratos_last_error(), words) && strstr(stratos_last_error(), "of 10 bytes"));
        OK(stratos_wait(session, &request, NULL));
        free(out);
    }
}

static void listed_segments_are_cut_differently_at_each_end(void) {
    unsigned char *out = pattern(LARGE, rank), *in = pattern(LARGE, 99);
    stratos_segment parts[] = {{out, 7, 1, 0}, {NULL, 0, 1, 0}, {NULL, 5, 0, 0}, {out + 7, LARGE - 7, 1, 0}};
    stratos_segment swapped[] = {{in + 1000, LARGE - 1000, 1, 0}, {in, 1000, 1, 0}};
    stratos_request request;
    stratos_status status;
    OK(stratos_isendv(flow, next, 0, parts, COUNT(parts), NULL, &request));
    OK(stratos_recvv(flow, previous, 0, swapped, COUNT(swapped), &status));
    OK(stratos_wait(session, &request, NULL));
    unsigned char *sent = pattern(LARGE, previous_rank);
    CHECK(describes(&status, 0, LARGE));
    CHECK(memcmp(in + 1000, sent, LARGE - 1000) == 0 && memcmp(in, sent + LARGE - 1000, 1000) == 0);
    free(sent);
    free(out);
    free(in);

    OK(stratos_sendv(flow, next, 1, NULL, 0, NULL));
    OK(stratos_recvv(flow, previous, 1, NULL, 0, &status));
    CHECK(describes(&status, 1, 0));
}

static void strides_go_either_way(void) {
    int matrix[4][3], reversed[5] = {0}, repeated[3];
    for (int row = 0; row < 4; row++) {
        for (int column = 0; column < 3; column++) {
            matrix[row][column] = 100 * rank + 10 * row + column;
        }
    }
    stratos_segment middle = {&matrix[0][1], sizeof(int), 4, sizeof matrix[0]};
    stratos_segment backwards = {&reversed[3], sizeof(int), 4, -(ptrdiff_t)sizeof(int)};
    stratos_request request;
    OK(stratos_irecvv(flow, previous, 0, &backwards, 1, &request));
    OK(stratos_sendv(flow, next, 0, &middle, 1, NULL));
    OK(stratos_wait(session, &request, NULL));
    for (int row = 0; row < 4; row++) {
        CHECK(reversed[3 - row] == 100 * previous_rank + 10 * row + 1);
    }
    CHECK(reversed[4] == 0);

    stratos_segment thrice = {&rank, sizeof rank, 3, 0};
    OK(stratos_sendv(flow, next, 1, &thrice, 1, NULL));
    OK(stratos_recv(flow, previous, 1, repeated, sizeof repeated, NULL));
    CHECK(repeated[0] == previous_rank && repeated[2] == previous_rank);
}

static void a_synchronous_send_waits_for_its_receive(void) {
    stratos_send_options options = {.size = sizeof options, .flags = STRATOS_SEND_SYNCHRONOUS};
    stratos_segment segment = {&rank, sizeof rank, 1, 0};
    stratos_request request;
    OK(stratos_isendv(flow, next, 0, &segment, 1, &options, &request));
    OK(stratos_probe(flow, previous, 0, NULL));
    GIVES(STRATOS_PENDING, stratos_wait_timeout(session, &request, 5 * MILLISECOND, NULL));
    meet();
    int value;
    OK(stratos_recv(flow, previous, 0, &value, sizeof value, NULL));
    OK(stratos_wait(session, &request, NULL));
    CHECK(value == previous_rank);
}

static void a_probe_leaves_its_message(void) {
    stratos_status status;
    GIVES(STRATOS_PENDING, stratos_try_probe(flow, STRATOS_ANY_PEER, STRATOS_ANY_TAG, &status));
    CHECK(status.result == STRATOS_PENDING);
    meet();
    OK(stratos_send(flow, next, 9, "abc", 4));
    OK(stratos_probe(flow, STRATOS_ANY_PEER, STRATOS_ANY_TAG, &status));
    CHECK(describes(&status, 9, 4));
    GIVES(STRATOS_PENDING, stratos_try_probe(flow, previous, 8, &status));
    OK(stratos_try_probe(flow, previous, 9, &status));
    char text[4];
    OK(stratos_recv(flow, status.peer, status.tag, text, status.length, NULL));
    CHECK(strcmp(text, "abc") == 0);
}

static void a_claim_takes_its_message(void) {
    stratos_message *messages[3];
    stratos_request sends[3], request;
    stratos_status status;
    GIVES(STRATOS_PENDING, stratos_try_claim(flow, previous, 0, &messages[0], NULL));
    CHECK(messages[0] == NULL);
    meet();
    unsigned char *out = pattern(LARGE, rank), *in = pattern(LARGE, 99);
    for (size_t i = 0; i < 3; i++) {
        OK(stratos_isend(flow, next, i, out, LARGE - i, &sends[i]));
    }
    OK(stratos_claim(flow, STRATOS_ANY_PEER, STRATOS_ANY_TAG, &messages[0], &status));
    CHECK(describes(&status, 0, LARGE));
    OK(stratos_claim(flow, previous, 2, &messages[2], NULL));
    OK(stratos_try_claim(flow, previous, STRATOS_ANY_TAG, &messages[1], &status));
    CHECK(describes(&status, 1, LARGE - 1));
    GIVES(STRATOS_PENDING, stratos_try_probe(flow, previous, STRATOS_ANY_TAG, NULL));

    // A wrong argument does not lose the message.
    REFUSED("`buffer`", stratos_message_recv(&messages[0], NULL, LARGE, NULL));
    OK(stratos_message_recv(&messages[0], in, LARGE, &status));
    CHECK(messages[0] == NULL && describes(&status, 0, LARGE) && has_pattern(in, LARGE, previous_rank));
    REFUSED("`*message`", stratos_message_recv(&messages[0], in, LARGE, NULL));

    memset(in, 0, LARGE);
    stratos_segment half = {in, LARGE / 2, 1, 0};
    REFUSED("`request`", stratos_message_irecvv(&messages[1], &half, 1, NULL));
    REFUSED("`segments`", stratos_message_irecvv(&messages[1], NULL, 1, &request));
    OK(stratos_message_irecvv(&messages[1], &half, 1, &request));
    GIVES(STRATOS_ERR_TRUNCATED, stratos_wait(session, &request, &status));
    CHECK(messages[1] == NULL && status.capacity == LARGE / 2 && has_pattern(in, LARGE / 2, previous_rank));

    stratos_message_free(messages[2]);
    OK(stratos_wait_all(session, sends, 3, NULL));
    free(out);
    free(in);
}

void test_messages(void) {
    RUN(every_length_in_both_forms);
    RUN(tags_choose);
    RUN(truncation_gives_both_sizes);
    RUN(listed_segments_are_cut_differently_at_each_end);
    RUN(strides_go_either_way);
    RUN(a_synchronous_send_waits_for_its_receive);
    RUN(a_probe_leaves_its_message);
    RUN(a_claim_takes_its_message);
}
