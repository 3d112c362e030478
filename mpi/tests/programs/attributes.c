/* Attributes of communicators and datatypes, and their callbacks. */
#include "check.h"

static int values[4];

/* What a key's callbacks are to do, and what they saw. */
struct log {
    int copies, deletions, key, error;
    bool refuse;
    void *deleted;
    MPI_Comm comm;
};

/* The copy points to the next of the values. */
static int copy(MPI_Comm comm, int key, void *state, void *in, void *out, int *flag) {
    struct log *log = state;
    log->copies++, log->comm = comm, log->key = key;
    *(int **)out = (int *)in + 1;
    *flag = !log->refuse;
    return log->error;
}

static int delete(MPI_Comm comm, int key, void *value, void *state) {
    struct log *log = state;
    log->deletions++, log->comm = comm, log->key = key, log->deleted = value;
    return log->error;
}

static void *attribute(MPI_Comm comm, int key) {
    void *value;
    int found;
    OK(MPI_Comm_get_attr(comm, key, &value, &found));
    return found ? value : NULL;
}

static MPI_Comm duplicate(MPI_Comm comm) {
    MPI_Comm result;
    OK(MPI_Comm_dup(comm, &result));
    return result;
}

static void replacing_deleting_and_freeing_each_run_the_callback(void) {
    struct log log = {0};
    int key;
    MPI_Comm comm = duplicate(WORLD), handle = comm;
    MPI_Comm_create_keyval(copy, delete, &key, &log);
    CHECK(attribute(comm, key) == NULL);
    MPI_Comm_set_attr(comm, key, &values[0]);
    CHECK(attribute(comm, key) == &values[0] && attribute(WORLD, key) == NULL);
    MPI_Comm_set_attr(comm, key, &values[1]);
    CHECK(log.deletions == 1 && log.deleted == &values[0] && log.comm == comm && log.key == key);
    MPI_Comm_delete_attr(comm, key);
    CHECK(log.deletions == 2 && log.deleted == &values[1] && attribute(comm, key) == NULL);
    MPI_Comm_set_attr(comm, key, &values[2]);
    MPI_Comm_free(&comm);
    CHECK(log.deletions == 3 && log.deleted == &values[2] && log.comm == handle && log.copies == 0);
    MPI_Comm_free_keyval(&key);
    CHECK_EQ(key, MPI_KEYVAL_INVALID);
}

static void every_form_of_dup_copies_as_each_key_says_and_split_copies_nothing(void) {
    struct log taken = {0}, refused = {.refuse = true};
    int keys[4];
    MPI_Comm parent = duplicate(WORLD), children[4];
    MPI_Comm_create_keyval(copy, delete, &keys[0], &taken);
    MPI_Comm_create_keyval(copy, delete, &keys[1], &refused);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &keys[2], NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &keys[3], NULL);
    for (int i = 0; i < 4; i++) MPI_Comm_set_attr(parent, keys[i], &values[0]);

    MPI_Request request;
    MPI_Comm_split(parent, 0, 0, &children[3]);
    MPI_Comm_dup(parent, &children[0]);
    MPI_Comm_dup_with_info(parent, MPI_INFO_NULL, &children[1]);
    MPI_Comm_idup(parent, &children[2], &request);
    /* An idup copies what was there when it was called. */
    MPI_Comm_set_attr(parent, keys[2], &values[3]);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(taken.copies == 3 && refused.copies == 3 && taken.comm == parent && taken.key == keys[0]);
    for (int i = 0; i < 4; i++) {
        CHECK(attribute(children[i], keys[0]) == (i < 3 ? &values[1] : NULL));
        CHECK(attribute(children[i], keys[2]) == (i < 3 ? &values[0] : NULL));
        CHECK(attribute(children[i], keys[1]) == NULL && attribute(children[i], keys[3]) == NULL);
        MPI_Comm_free(&children[i]);
    }
    CHECK(taken.deletions == 3 && refused.deletions == 0);
    MPI_Comm_free(&parent);
    for (int i = 0; i < 4; i++) MPI_Comm_free_keyval(&keys[i]);
}

static void a_freed_key_serves_the_attributes_that_it_has(void) {
    struct log log = {0}, successor = {0};
    int key;
    MPI_Comm parent = duplicate(WORLD);
    MPI_Comm_create_keyval(copy, delete, &key, &log);
    MPI_Comm_set_attr(parent, key, &values[0]);
    MPI_Comm_free_keyval(&key);
    MPI_Comm_create_keyval(copy, delete, &key, &successor);
    CHECK(attribute(parent, key) == NULL);
    MPI_Comm child = duplicate(parent);
    MPI_Comm_free(&parent), MPI_Comm_free(&child);
    CHECK(log.copies == 1 && log.deletions == 2 && successor.copies + successor.deletions == 0);
    MPI_Comm_free_keyval(&key);
}

static int dup_inner(MPI_Comm comm, int key, void *state, void *in, void *out, int *flag) {
    (void)state;
    CHECK(attribute(comm, key) == in);
    MPI_Comm *inner = malloc(sizeof *inner);
    *(MPI_Comm **)out = inner;
    *flag = 1;
    return MPI_Comm_dup(*(MPI_Comm *)in, inner);
}

static int free_inner(MPI_Comm comm, int key, void *value, void *state) {
    (void)key, (void)state;
    MPI_Barrier(comm);
    int code = MPI_Comm_free(value);
    free(value);
    return code;
}

/* This is how a library keeps a private communicator beside its caller's. */
static void callbacks_may_call_mpi(void) {
    int key, result;
    MPI_Comm outer = duplicate(WORLD), *inner = malloc(sizeof *inner);
    CHECK(inner != NULL);
    *inner = duplicate(outer);
    MPI_Comm_create_keyval(dup_inner, free_inner, &key, NULL);
    MPI_Comm_set_attr(outer, key, inner);
    MPI_Comm second = duplicate(outer);
    MPI_Comm_compare(*inner, *(MPI_Comm *)attribute(second, key), &result);
    CHECK_EQ(result, MPI_CONGRUENT);
    MPI_Comm_free(&outer), MPI_Comm_free(&second);
    MPI_Comm_free_keyval(&key);
}

static void the_calls_of_mpi_1_work_on_the_same_attributes(void) {
    struct log log = {0};
    int key, found;
    void *value;
    MPI_Keyval_create(MPI_DUP_FN, delete, &key, &log);
    MPI_Attr_put(WORLD, key, &values[0]);
    MPI_Attr_get(WORLD, key, &value, &found);
    CHECK(found && value == &values[0] && attribute(WORLD, key) == value);
    MPI_Attr_delete(WORLD, key);
    CHECK_EQ(log.deletions, 1);
    MPI_Keyval_free(&key);
}

static int copy_for_type(MPI_Datatype type, int key, void *state, void *in, void *out, int *flag) {
    (void)type;
    return copy(MPI_COMM_NULL, key, state, in, out, flag);
}

static int delete_for_type(MPI_Datatype type, int key, void *value, void *state) {
    (void)type;
    return delete(MPI_COMM_NULL, key, value, state);
}

static void datatypes_have_attributes_too(void) {
    struct log log = {0};
    int key, found;
    void *value;
    MPI_Datatype twin, pair;
    MPI_Type_create_keyval(copy_for_type, delete_for_type, &key, &log);
    MPI_Type_set_attr(MPI_INT, key, &values[0]);
    MPI_Type_dup(MPI_INT, &twin);
    MPI_Type_get_attr(twin, key, &value, &found);
    CHECK(found && value == &values[1]);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_get_attr(pair, key, &value, &found);
    CHECK(!found);
    MPI_Type_free(&twin), MPI_Type_free(&pair);
    CHECK(log.copies == 1 && log.deletions == 1 && log.deleted == &values[1]);
    MPI_Type_delete_attr(MPI_INT, key);
    CHECK(log.deletions == 2 && log.deleted == &values[0]);
    MPI_Type_free_keyval(&key);
    CHECK_EQ(key, MPI_KEYVAL_INVALID);
}

static void a_callback_that_fails_fails_the_call(void) {
    return_errors();
    struct log log = {.error = MPI_ERR_OTHER};
    int key;
    MPI_Comm comm = duplicate(WORLD), child;
    OK(MPI_Comm_create_keyval(copy, delete, &key, &log));
    OK(MPI_Comm_set_attr(comm, key, &values[0]));
    CHECK(MPI_Comm_dup(comm, &child) != MPI_SUCCESS);
    CHECK(MPI_Comm_delete_attr(comm, key) != MPI_SUCCESS);
    log.error = MPI_SUCCESS;
    OK(MPI_Comm_free(&comm));
    OK(MPI_Comm_free_keyval(&key));
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(replacing_deleting_and_freeing_each_run_the_callback);
    RUN(every_form_of_dup_copies_as_each_key_says_and_split_copies_nothing);
    RUN(a_freed_key_serves_the_attributes_that_it_has);
    RUN(callbacks_may_call_mpi);
    RUN(the_calls_of_mpi_1_work_on_the_same_attributes);
    RUN(datatypes_have_attributes_too);
    RUN(a_callback_that_fails_fails_the_call);
    return finish();
}
