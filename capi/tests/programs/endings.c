// The last rank aborts the job, or dies. Each rank that outlives it prints what it was told.
#include <stdio.h>
#include <stdlib.h>
#include <stratos.h>
#include <string.h>

int main(int argc, char **argv) {
    stratos_session *session;
    stratos_flow *flow;
    stratos_peer last;
    stratos_status status;
    stratos_result result = stratos_session_from_env(NULL, &session);
    if (argc != 2 || result != STRATOS_OK) {
        printf("%s: %s\n", stratos_result_string(result), stratos_last_error());
        return 2;
    }
    int rank = stratos_session_rank(session), size = stratos_session_size(session);
    if (stratos_flow_open(session, 0, NULL, &flow) || stratos_session_peer(session, size - 1, &last)) {
        return 2;
    }
    if (rank == size - 1) {
        for (int heard = 1; heard < size; heard++) {
            stratos_recv(flow, STRATOS_ANY_PEER, 0, NULL, 0, NULL);
        }
        if (strcmp(argv[1], "abort") == 0) {
            printf("aborting\n");
            stratos_session_abort(session, 42);
        }
        _Exit(3);
    }
    stratos_send(flow, last, 0, NULL, 0);
    if (strcmp(argv[1], "broadcast") == 0) {
        stratos_group *group;
        stratos_request request;
        if (stratos_group_all(flow, &group) || stratos_broadcast(group, size - 1, &rank, sizeof rank, &request)) {
            return 2;
        }
        result = stratos_wait(session, &request, &status);
        int culprit = result == STRATOS_ERR_MEMBER_GONE ? status.member : stratos_peer_rank(status.peer);
        printf("%s: rank %d\n", stratos_result_string(result), culprit);
        stratos_group_free(group);
    } else {
        // Only the launcher can end a receive from any peer.
        result = stratos_recv(flow, strcmp(argv[1], "abort") == 0 ? STRATOS_ANY_PEER : last, 0, NULL, 0, &status);
        printf("%s: rank %d\n", stratos_result_string(result), stratos_peer_rank(status.peer));
    }
    stratos_flow_free(flow);
    stratos_session_free(session);
    return 0;
}
