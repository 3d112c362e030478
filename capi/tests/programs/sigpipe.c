// Rank 1 dies. Rank 0, which has made no call since and so cannot know, sends to it until that fails. A SIGPIPE would
// end it: Rust programs ignore that signal, but those in C do not.
#define _POSIX_C_SOURCE 200809L
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <stratos.h>
#include <time.h>
#include <unistd.h>

int main(void) {
    stratos_builder *builder;
    stratos_session *session;
    stratos_flow *flow;
    stratos_peer other;
    stratos_events *events;
    pid_t pid = getpid();
    if (signal(SIGPIPE, SIG_DFL) == SIG_ERR || stratos_builder_new(&builder) ||
        stratos_builder_listen(builder, "127.0.0.1:0") ||
        stratos_builder_progress(builder, STRATOS_PROGRESS_OFF) || stratos_session_from_env(builder, &session) ||
        stratos_events_new(session, &events) || stratos_flow_open(session, 0, NULL, &flow) ||
        stratos_session_peer(session, 1 - stratos_session_rank(session), &other)) {
        return 2;
    }
    stratos_builder_free(builder);
    if (stratos_session_rank(session) == 1) {
        // It dies asleep in the library, so that a sender on shm has to wake it.
        stratos_send(flow, other, 0, &pid, sizeof pid);
        stratos_recv(flow, other, 0, NULL, 0, NULL);
        return 2;
    }

    const struct timespec moment = {.tv_nsec = 50 * 1000 * 1000};
    if (stratos_recv(flow, other, 0, &pid, sizeof pid, NULL) || nanosleep(&moment, NULL) || kill(pid, SIGKILL)) {
        return 2;
    }
    while (kill(pid, 0) == 0) {
        nanosleep(&moment, NULL);
    }
    stratos_result result = STRATOS_OK;
    for (int sent = 0; sent < 1000000 && result == STRATOS_OK; sent++) {
        result = stratos_send(flow, other, 0, &sent, sizeof sent);
    }
    puts(stratos_result_string(result));

    stratos_event event = {.size = sizeof event};
    while (stratos_events_wait(events, &event) == STRATOS_OK && event.kind == STRATOS_EVENT_JOINED) {
    }
    if (event.kind == STRATOS_EVENT_FAILED) {
        printf("rank %d: %s\n", stratos_peer_rank(event.peer), event.cause);
    }
    stratos_events_free(events);
    stratos_flow_free(flow);
    stratos_session_free(session);
    return 0;
}
