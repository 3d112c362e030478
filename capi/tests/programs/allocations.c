// Once it is warm, the small path allocates nothing. Prints how often this thread called the allocator in set-up, and
// then in the counted rounds.
#include <stdio.h>
#include <stdlib.h>
#include <stratos.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);

static _Thread_local long allocations;

void *malloc(size_t size) {
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
    allocations++;
    return __libc_calloc(count, size);
}

void *realloc(void *block, size_t size) {
    allocations++;
    return __libc_realloc(block, size);
}

static void gives(stratos_result expected, stratos_result result) {
    if (result != expected) {
        fprintf(stderr, "%s: %s\n", stratos_result_string(result), stratos_last_error());
        exit(1);
    }
}

// One thread plays both ends, so that every round takes the same path.
int main(void) {
    stratos_builder *builder;
    stratos_session *from, *to;
    stratos_flow *out, *in;
    stratos_key key;
    stratos_peer peer;
    gives(STRATOS_OK, stratos_key_random(&key));
    gives(STRATOS_OK, stratos_builder_new(&builder));
    gives(STRATOS_OK, stratos_builder_key(builder, &key));
    gives(STRATOS_OK, stratos_builder_drivers(builder, "shm"));
    gives(STRATOS_OK, stratos_builder_progress(builder, STRATOS_PROGRESS_OFF));
    gives(STRATOS_OK, stratos_session_new(builder, &from));
    gives(STRATOS_OK, stratos_session_new(builder, &to));
    while (stratos_session_connect(from, stratos_session_address(to), 0, &peer) == STRATOS_PENDING) {
        gives(STRATOS_OK, stratos_session_progress(to, NULL));
    }
    gives(STRATOS_OK, stratos_flow_open(from, 0, NULL, &out));
    gives(STRATOS_OK, stratos_flow_open(to, 0, NULL, &in));
    const long set_up = allocations;

    for (long round = -6000; round < 6000; round++) {
        long received = 0;
        stratos_request requests[2];
        stratos_status status;
        stratos_segment segment = {&round, sizeof round, 1, 0};
        size_t index;
        if (round == 0) {
            allocations = 0;
        }
        gives(STRATOS_OK, stratos_send(out, peer, 0, &round, sizeof round));
        gives(STRATOS_OK, stratos_recv(in, STRATOS_ANY_PEER, 0, &received, sizeof received, &status));

        gives(STRATOS_OK, stratos_irecv(in, status.peer, 0, &received, sizeof received, &requests[0]));
        gives(STRATOS_PENDING, stratos_test(to, &requests[0], &status));
        gives(STRATOS_OK, stratos_isendv(out, peer, 0, &segment, 1, NULL, &requests[1]));
        gives(STRATOS_OK, stratos_wait(from, &requests[1], NULL));
        gives(STRATOS_OK, stratos_wait_any(to, requests, 2, &index, &status));
        gives(STRATOS_OK, stratos_session_progress(from, NULL));
        if (received != round) {
            return 1;
        }
    }
    printf("%ld %ld\n", set_up, allocations);
    return 0;
}
