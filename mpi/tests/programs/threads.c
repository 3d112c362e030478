/* MPI_THREAD_MULTIPLE. */
#include "check.h"
#include <pthread.h>
#include <stdatomic.h>

enum { THREADS = 4, ROUNDS = 12 };

/* A communicator for each thread, since collectives on one communicator must not run at once. */
static MPI_Comm comms[THREADS];
static void (*body)(int thread);

static void *enter(void *thread) {
    CONTEXT("thread %d", *(int *)thread);
    body(*(int *)thread);
    return NULL;
}

static void on_threads(void (*function)(int thread)) {
    pthread_t threads[THREADS];
    int ids[THREADS];
    body = function;
    for (int i = 0; i < THREADS; i++) {
        ids[i] = (i + rank) % THREADS;
        CHECK_EQ(pthread_create(&threads[i], NULL, enter, &ids[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) CHECK_EQ(pthread_join(threads[i], NULL), 0);
}

#define RUN_ON_THREADS(function) (body = function, run(#function, run_body))
static void run_body(void) { on_threads(body); }

static void only_the_first_thread_is_the_main_one(int thread) {
    (void)thread;
    int is_main, level;
    MPI_Is_thread_main(&is_main);
    MPI_Query_thread(&level);
    CHECK(!is_main && level == MPI_THREAD_MULTIPLE);
}

static void threads_share_a_communicator_by_tag(int thread) {
    int *out = blanks(LONG), *in = blanks(LONG);
    for (int round = 0; round < 4 * ROUNDS; round++) {
        int count = round % 16 ? SHORT : LONG;
        fill(out, count, round + 100 * thread + rank);
        MPI_Sendrecv(out, count, MPI_INT, next, thread, in, count, MPI_INT, previous, thread, WORLD, MPI_STATUS_IGNORE);
        CHECK_NUMBERS(in, count, round + 100 * thread + previous);
    }
    free(out), free(in);
}

static void a_blocked_thread_holds_up_no_other(int thread) {
    int value = thread;
    for (int round = 0; round < ROUNDS; round++)
        if (thread % 2) MPI_Ssend(&value, 1, MPI_INT, thread == 1 ? rank : next, thread, WORLD);
        else MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, thread + 1, WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(value, thread | 1);
}

/* Thread 0 sends messages of different lengths, and the others compete for them. */
static void a_matched_probe_gives_each_message_to_one_thread(int thread) {
    static atomic_bool taken[(THREADS - 1) * ROUNDS];
    int data[LENGTH(taken)];
    for (int count = 0; thread == 0 && count < LENGTH(taken); count++) {
        fill(data, count, count);
        MPI_Send(data, count, MPI_INT, next, 0, WORLD);
    }
    for (int round = 0; thread > 0 && round < ROUNDS; round++) {
        MPI_Message message;
        MPI_Status status;
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status);
        int count = count_of(&status, MPI_INT);
        MPI_Mrecv(data, count, MPI_INT, &message, MPI_STATUS_IGNORE);
        CHECK_NUMBERS(data, count, count);
        CHECK(!atomic_exchange(&taken[count], true));
    }
}

static void threads_make_communicators_and_run_collectives_at_once(int thread) {
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm comm;
        MPI_Request request;
        if (round % 3 == 0) MPI_Comm_dup(comms[thread], &comm);
        if (round % 3 == 1) MPI_Comm_split(comms[thread], 0, 0, &comm);
        if (round % 3 == 2) MPI_Comm_idup(comms[thread], &comm, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
        int count = round % 4 ? SHORT : LONG / 4, *data = numbers(count, 100 * thread + rank), value = thread;
        MPI_Iallreduce(MPI_IN_PLACE, data, count, MPI_INT, MPI_MIN, comm, &request);
        MPI_Sendrecv_replace(&value, 1, MPI_INT, next, 0, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQ(value, thread * size);
        CHECK_NUMBERS(data, count, 100 * thread);
        MPI_Comm_free(&comm);
        free(data);
    }
}

static void the_tag_tells_concurrent_calls_of_create_group_apart(int thread) {
    MPI_Group group;
    MPI_Comm_group(WORLD, &group);
    for (int round = 0; round < ROUNDS / 2; round++) {
        MPI_Comm comm;
        int value = thread;
        MPI_Comm_create_group(WORLD, group, thread, &comm);
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm);
        CHECK_EQ(value, thread * size);
        MPI_Comm_free(&comm);
    }
    MPI_Group_free(&group);
}

static void threads_make_and_free_local_objects_at_once(int thread) {
    for (int round = 1; round <= 500; round++) {
        MPI_Datatype type;
        int key, bytes, found, *value;
        MPI_Type_contiguous(round + thread, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
        MPI_Comm_set_attr(WORLD, key, &thread);
        MPI_Type_size(type, &bytes);
        MPI_Comm_get_attr(WORLD, key, &value, &found);
        CHECK(bytes == 4 * (round + thread) && found && value == &thread);
        MPI_Comm_delete_attr(WORLD, key);
        MPI_Comm_free_keyval(&key);
        MPI_Type_free(&type);
    }
}

static int query_nothing(void *state, MPI_Status *status) {
    (void)state;
    MPI_Status_set_elements(status, MPI_BYTE, 0);
    return MPI_Status_set_cancelled(status, 0);
}

static int free_nothing(void *state) { return (void)state, MPI_SUCCESS; }

static int cancel_nothing(void *state, int complete) { return (void)state, (void)complete, MPI_SUCCESS; }

/* The naps let the waiter fall asleep first. */
static void *complete_later(void *request) {
    nap(20);
    MPI_Grequest_complete(*(MPI_Request *)request);
    return NULL;
}

static void *cancel_later(void *request) {
    nap(20);
    MPI_Cancel(request);
    return NULL;
}

static void another_thread_ends_a_wait(void) {
    MPI_Request requests[2], copy;
    MPI_Status status;
    pthread_t other;
    int place, cancelled;
    MPI_Irecv(NULL, 0, MPI_INT, previous, 0, WORLD, &requests[0]);
    MPI_Grequest_start(query_nothing, free_nothing, cancel_nothing, NULL, &requests[1]);

    copy = requests[1];
    CHECK_EQ(pthread_create(&other, NULL, complete_later, &copy), 0);
    MPI_Waitany(2, requests, &place, &status);
    pthread_join(other, NULL);
    CHECK_EQ(place, 1);

    copy = requests[0];
    CHECK_EQ(pthread_create(&other, NULL, cancel_later, &copy), 0);
    MPI_Wait(&requests[0], &status);
    pthread_join(other, NULL);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    started(argc, argv);
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(WORLD, &comms[i]);
    RUN_ON_THREADS(only_the_first_thread_is_the_main_one);
    RUN_ON_THREADS(threads_share_a_communicator_by_tag);
    RUN_ON_THREADS(a_blocked_thread_holds_up_no_other);
    RUN_ON_THREADS(a_matched_probe_gives_each_message_to_one_thread);
    RUN_ON_THREADS(threads_make_communicators_and_run_collectives_at_once);
    RUN_ON_THREADS(the_tag_tells_concurrent_calls_of_create_group_apart);
    RUN_ON_THREADS(threads_make_and_free_local_objects_at_once);
    RUN(another_thread_ends_a_wait);
    for (int i = 0; i < THREADS; i++) MPI_Comm_free(&comms[i]);
    return finish();
}
