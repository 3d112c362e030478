// Each rank passes a snapshot and an urgent message to the next, and then all add up what they got.
//
//     cc ring.c $(pkg-config --cflags --libs stratos) -o ring
//     stratos run -n 4 ./ring
#include <stdio.h>
#include <stdlib.h>
#include <stratos.h>

#define CELLS (1 << 20)

enum { CONTROL = 1, BULK = 2 };

static double snapshot[CELLS], received[CELLS];

static void check(stratos_result result) {
    if (result != STRATOS_OK) {
        fprintf(stderr, "ring: %s\n", stratos_last_error());
        exit(EXIT_FAILURE);
    }
}

int main(void) {
    stratos_session *session;
    stratos_peer next;
    check(stratos_session_from_env(NULL, &session));
    int rank = stratos_session_rank(session), size = stratos_session_size(session);
    check(stratos_session_peer(session, (rank + 1) % size, &next));

    stratos_qos high = {.size = sizeof high, .priority = STRATOS_PRIORITY_HIGH};
    stratos_qos low = {.size = sizeof low, .priority = STRATOS_PRIORITY_LOW};
    stratos_flow *control, *bulk;
    check(stratos_flow_open(session, CONTROL, &high, &control));
    check(stratos_flow_open(session, BULK, &low, &bulk));

    for (size_t i = 0; i < CELLS; i++) {
        snapshot[i] = 0.5;
    }
    stratos_request requests[2];
    check(stratos_irecv(bulk, STRATOS_ANY_PEER, 0, received, sizeof received, &requests[0]));
    check(stratos_isend(bulk, next, 0, snapshot, sizeof snapshot, &requests[1]));

    // This overtakes the snapshot.
    int step = 42;
    check(stratos_send(control, next, 7, &step, sizeof step));
    check(stratos_recv(control, STRATOS_ANY_PEER, 7, &step, sizeof step, NULL));
    check(stratos_wait_all(session, requests, 2, NULL));

    double total = 0;
    for (size_t i = 0; i < CELLS; i++) {
        total += received[i];
    }
    stratos_group *world;
    check(stratos_group_all(control, &world));
    check(stratos_allreduce(world, STRATOS_IN_PLACE, &total, 1, stratos_op_of(STRATOS_SUM, STRATOS_DOUBLE), NULL));
    if (rank == 0) {
        printf("step %d on %d ranks, whose snapshots add up to %.0f\n", step, size, total);
    }

    stratos_group_free(world);
    stratos_flow_free(control);
    stratos_flow_free(bulk);
    check(stratos_session_close(session));
    stratos_session_free(session);
    return EXIT_SUCCESS;
}
