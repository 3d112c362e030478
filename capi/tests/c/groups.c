// Groups, and collectives as requests.
#include <stdatomic.h>

#include "check.h"

static stratos_group *everyone(void) {
    stratos_group *group;
    OK(stratos_group_all(flow, &group));
    return group;
}

// The group has these ranks in this order, by its own account and by that of a collective.
static void check_members(const stratos_group *group, const int *ranks, int count) {
    int gathered[8];
    CHECK(stratos_group_size(group) == count && ranks[stratos_group_index(group)] == rank);
    OK(stratos_allgather(group, &rank, sizeof rank, gathered, NULL));
    for (int i = 0; i < count; i++) {
        stratos_peer peer;
        OK(stratos_group_peer(group, i, &peer));
        CHECK(gathered[i] == ranks[i] && stratos_peer_rank(peer) == ranks[i]);
        CHECK(stratos_group_index_of(group, peer) == i);
    }
}

static void members_are_as_listed(void) {
    stratos_group *group = everyone(), *moved;
    check_members(group, (const int[]){0, 1, 2, 3, 4, 5, 6, 7}, size);
    stratos_group_free(group);

    // The ranks of this one's parity, backwards.
    int ranks[8], count = 0;
    stratos_peer peers[8];
    for (int other = size - 1; other >= 0; other--) {
        if (other % 2 == rank % 2) {
            peers[count] = peer_of(session, other);
            ranks[count++] = other;
        }
    }
    OK(stratos_group_of_ranks(flow, ranks, (size_t)count, &group));
    check_members(group, ranks, count);
    CHECK(size == 1 || stratos_group_index_of(group, peer_of(session, 1 - rank % 2)) == -1);
    stratos_group_free(group);

    OK(stratos_group_of_peers(flow, peers, (size_t)count, &group));
    check_members(group, ranks, count);
    stratos_flow *urgent = open_flow(session, 1, &(stratos_qos){.size = sizeof(stratos_qos), .priority = 1});
    OK(stratos_group_on(urgent, group, &moved));
    stratos_flow_free(urgent);
    stratos_group_free(group);
    check_members(moved, ranks, count);
    stratos_group_free(moved);
}

static void a_barrier_waits_for_the_last_and_is_not_seen(void) {
    stratos_group *group = everyone();
    stratos_request request;
    if (rank != 0) {
        OK(stratos_barrier(group, &request));
        GIVES(STRATOS_PENDING, stratos_wait_timeout(session, &request, 5 * MILLISECOND, NULL));
    }
    meet();
    GIVES(STRATOS_PENDING, stratos_try_probe(flow, STRATOS_ANY_PEER, STRATOS_ANY_TAG, NULL));
    OK(rank == 0 ? stratos_barrier(group, NULL) : stratos_wait(session, &request, NULL));
    stratos_group_free(group);
}

static void note_end(void *context, const stratos_status *status) {
    CHECK(status->result == STRATOS_OK && status->length == 0);
    *(atomic_bool *)context = true;
}

static void several_go_on_at_once_and_report_like_any_request(void) {
    stratos_group *group = everyone();
    stratos_queue *queue;
    stratos_request requests[3];
    int values[3] = {rank, rank, rank};
    for (int i = 0; i < 3; i++) {
        OK(stratos_broadcast(group, i % size, &values[i], sizeof(int), &requests[i]));
    }
    atomic_bool ended = false;
    uint64_t token;
    size_t index;
    OK(stratos_then(session, &requests[0], note_end, &ended));
    OK(stratos_queue_new(session, &queue));
    OK(stratos_queue_push(queue, &requests[1], 5));
    OK(stratos_wait_any(session, requests, 3, &index, NULL));
    OK(stratos_queue_wait(queue, &token, NULL));
    while (!ended) {
        OK(stratos_session_progress(session, NULL));
    }
    CHECK(index == 2 && token == 5 && values[0] == 0 && values[1] == 1 % size && values[2] == 2 % size);
    stratos_queue_free(queue);
    stratos_group_free(group);
}

static void the_others_hear_who_gave_up(void) {
    stratos_group *group = everyone();
    stratos_request request;
    int told = 0;
    if (rank == size - 1 && size > 1) {
        OK(stratos_barrier(group, &request));
        OK(stratos_cancel(session, &request));
    }
    meet();
    if (rank == size - 1 && size > 1) {
        GIVES(STRATOS_ERR_CANCELLED, stratos_wait(session, &request, NULL));
    } else {
        stratos_status status;
        OK(stratos_barrier(group, &request));
        stratos_result result = stratos_wait(session, &request, &status);
        // Those that had all they needed of it succeed.
        CHECK(result == STRATOS_OK || (result == STRATOS_ERR_MEMBER_GAVE_UP && status.member == size - 1));
        told = result != STRATOS_OK;
    }
    stratos_flow *other = open_flow(session, 2, NULL);
    stratos_group *counting;
    OK(stratos_group_on(other, group, &counting));
    OK(stratos_allreduce(counting, STRATOS_IN_PLACE, &told, 1, stratos_op_of(STRATOS_SUM, STRATOS_INT32), NULL));
    CHECK(size <= 2 || told > 0);
    stratos_group_free(counting);
    stratos_flow_free(other);
    stratos_group_free(group);
}

static void wrong_groups(void) {
    stratos_session *other = alone(local_builder());
    stratos_flow *foreign = open_flow(other, 0, NULL);
    stratos_group *group = everyone(), *made = group;
    stratos_peer peer;
    REFUSED("`flow`", stratos_group_all(NULL, &made));
    CHECK(made == NULL);
    REFUSED("`group`", stratos_group_all(flow, NULL));
    REFUSED("`ranks`", stratos_group_of_ranks(flow, NULL, 1, &made));
    REFUSED("must include", stratos_group_of_ranks(flow, NULL, 0, &made));
    REFUSED("negative", stratos_group_of_ranks(flow, (const int[]){rank, -1}, 2, &made));
    REFUSED("no rank", stratos_group_of_ranks(flow, (const int[]){rank, size}, 2, &made));
    REFUSED("twice", stratos_group_of_ranks(flow, (const int[]){rank, rank}, 2, &made));
    REFUSED("`peers`", stratos_group_of_peers(flow, NULL, 1, &made));
    REFUSED("STRATOS_ANY_PEER", stratos_group_of_peers(flow, (stratos_peer[]){self, STRATOS_ANY_PEER}, 2, &made));
    REFUSED("another session", stratos_group_of_peers(flow, (stratos_peer[]){self, peer_of(other, 0)}, 2, &made));
    REFUSED("`members`", stratos_group_on(flow, NULL, &made));
    REFUSED("different sessions", stratos_group_on(foreign, group, &made));
    REFUSED("`group`", stratos_group_peer(NULL, 0, &peer));
    REFUSED("`peer`", stratos_group_peer(group, 0, NULL));
    REFUSED("negative", stratos_group_peer(group, -1, &peer));
    REFUSED("no member", stratos_group_peer(group, size, &peer));
    CHECK(stratos_group_size(NULL) == -1 && stratos_group_index(NULL) == -1);
    CHECK(stratos_group_index_of(NULL, self) == -1 && stratos_group_index_of(group, peer_of(other, 0)) == -1);
    stratos_group_free(NULL);
    stratos_group_free(group);
    stratos_flow_free(foreign);
    stratos_session_free(other);
}

void test_groups(void) {
    RUN(members_are_as_listed);
    RUN(a_barrier_waits_for_the_last_and_is_not_seen);
    RUN(several_go_on_at_once_and_report_like_any_request);
    RUN(the_others_hear_who_gave_up);
    RUN(wrong_groups);
}
