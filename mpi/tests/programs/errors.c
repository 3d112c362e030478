/* Error handlers, and error classes, codes and strings. */
#include "check.h"

static int calls, last_class;
static MPI_Comm last_comm;

static void note(MPI_Comm *comm, int *code, ...) {
    int members;
    calls++, last_comm = *comm, last_class = class_of(*code);
    /* A handler may call MPI, on the same communicator too. */
    OK(MPI_Comm_size(*comm, &members));
}

static void install(MPI_Comm comm) {
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(note, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    CHECK(handler == MPI_ERRHANDLER_NULL);
}

#define CHECK_RAISED(call, comm, class) \
    (calls = 0, CHECK_CLASS(call, class), CHECK_EQ(calls, 1), CHECK(last_comm == (comm)), CHECK_EQ(last_class, class))

/* cppcheck-suppress constParameter ; a handle is opaque */
static bool has_handler(MPI_Comm comm, MPI_Errhandler wanted) {
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(comm, &handler);
    bool same = handler == wanted;
    MPI_Errhandler_free(&handler);
    return same;
}

static void errors_are_fatal_until_a_communicator_says_otherwise(void) {
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    CHECK(has_handler(comm, MPI_ERRORS_ARE_FATAL));
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_ABORT);
    CHECK(has_handler(comm, MPI_ERRORS_ABORT));
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    CHECK(has_handler(comm, MPI_ERRORS_RETURN));
    CHECK(has_handler(WORLD, MPI_ERRORS_ARE_FATAL) && has_handler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL));
    OK(MPI_Comm_call_errhandler(comm, MPI_ERR_OTHER));
    MPI_Comm_free(&comm);
}

static void a_new_communicator_inherits_the_handler(void) {
    MPI_Comm parent, children[6];
    MPI_Group group;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &parent);
    install(parent);
    MPI_Comm_group(parent, &group);
    MPI_Comm_dup(parent, &children[0]);
    MPI_Comm_idup(parent, &children[1], &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_split(parent, 0, 0, &children[2]);
    MPI_Comm_create(parent, group, &children[3]);
    MPI_Comm_create_group(parent, group, 0, &children[4]);
    MPI_Cart_create(parent, 1, &size, (int[]){0}, 0, &children[5]);
    MPI_Group_free(&group);
    MPI_Comm_free(&parent);
    for (int i = 0; i < LENGTH(children); i++) {
        CONTEXT("child %d", i);
        CHECK_RAISED(MPI_Send(&rank, 1, MPI_INT, size, 0, children[i]), children[i], MPI_ERR_RANK);
        MPI_Comm_free(&children[i]);
    }
}

static void a_handler_can_be_saved_restored_and_called(void) {
    MPI_Comm comm;
    MPI_Errhandler saved;
    MPI_Comm_dup(WORLD, &comm);
    install(comm);
    MPI_Comm_get_errhandler(comm, &saved);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    calls = 0;
    CHECK_CLASS(MPI_Send(&rank, 1, MPI_INT, size, 0, comm), MPI_ERR_RANK);
    CHECK_EQ(calls, 0);
    MPI_Comm_set_errhandler(comm, saved);
    MPI_Errhandler_free(&saved);
    OK(MPI_Comm_call_errhandler(comm, MPI_ERR_IO));
    CHECK(calls == 1 && last_comm == comm && last_class == MPI_ERR_IO);
    MPI_Comm_free(&comm);
}

static void the_error_of_a_request_goes_to_its_communicator(void) {
    MPI_Comm comm;
    MPI_Request receive;
    MPI_Status status;
    int data[2] = {0}, in;
    MPI_Comm_dup(WORLD, &comm);
    install(comm);
    MPI_Irecv(&in, 1, MPI_INT, previous, 0, comm, &receive);
    MPI_Send(data, 2, MPI_INT, next, 0, comm);
    CHECK_RAISED(MPI_Wait(&receive, &status), comm, MPI_ERR_TRUNCATE);

    MPI_Irecv(&in, 1, MPI_INT, previous, 0, comm, &receive);
    MPI_Send(data, 2, MPI_INT, next, 0, comm);
    calls = 0;
    CHECK_CLASS(MPI_Waitall(1, &receive, &status), MPI_ERR_IN_STATUS);
    /* The handler gets the error of the request, not that of the call. */
    CHECK(calls == 1 && last_comm == comm && last_class == MPI_ERR_TRUNCATE);
    MPI_Comm_free(&comm);
}

static void an_error_with_no_communicator_goes_to_self(void) {
    MPI_Datatype type;
    int value;
    install(MPI_COMM_SELF);
    CHECK_RAISED(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_COMM_SELF, MPI_ERR_COUNT);
    CHECK_RAISED(MPI_Group_size(MPI_GROUP_NULL, &value), MPI_COMM_SELF, MPI_ERR_GROUP);
    CHECK_RAISED(MPI_Comm_size(MPI_COMM_NULL, &value), MPI_COMM_SELF, MPI_ERR_COMM);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

static void note_any(MPI_Comm *comm, int *code, ...) { calls++, last_comm = *comm, last_class = class_of(*code); }

static void a_handler_given_to_a_call_gets_its_error(void) {
    MPI_Errhandler handler;
    MPI_Comm comm;
    MPI_Comm_create_errhandler(note_any, &handler);
    CHECK_RAISED(MPI_Comm_create_from_group(MPI_GROUP_NULL, "tag", MPI_INFO_NULL, handler, &comm), MPI_COMM_NULL,
                 MPI_ERR_GROUP);
    MPI_Errhandler_free(&handler);
}

static const char *text_of(int code) {
    static char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    CHECK_EQ(length, strlen(text));
    return text;
}

static void every_class_is_its_own_class_and_has_a_text(void) {
    for (int code = MPI_SUCCESS; code <= MPI_ERR_ABI; code++) {
        int class;
        CONTEXT("class %d", code);
        MPI_Error_class(code, &class);
        CHECK_EQ(class, code);
        CHECK(text_of(code)[0] != '\0');
    }
}

static void users_add_and_remove_classes_codes_and_strings(void) {
    int class, other_class, code, code_of_io, *last_used, found;
    MPI_Add_error_class(&class);
    MPI_Add_error_class(&other_class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_code(MPI_ERR_IO, &code_of_io);
    CHECK(class > MPI_ERR_LASTCODE && other_class > MPI_ERR_LASTCODE && class != other_class);
    CHECK(code != class && code != other_class && code != code_of_io);
    CHECK_CLASS(class, class);
    CHECK_CLASS(code, class);
    CHECK_CLASS(code_of_io, MPI_ERR_IO);
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last_used, &found);
    CHECK(found && *last_used >= class && *last_used >= other_class);

    CHECK_TEXT(text_of(code), "");
    MPI_Add_error_string(class, "the solver failed");
    MPI_Add_error_string(code, "a first text");
    MPI_Add_error_string(code, "the matrix is singular");
    CHECK_TEXT(text_of(class), "the solver failed");
    CHECK_TEXT(text_of(code), "the matrix is singular");

    install(WORLD);
    MPI_Comm_call_errhandler(WORLD, code);
    CHECK_EQ(last_class, class);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);

    MPI_Remove_error_string(code);
    CHECK_TEXT(text_of(code), "");
    MPI_Remove_error_string(class);
    MPI_Remove_error_code(code), MPI_Remove_error_code(code_of_io);
    MPI_Remove_error_class(class), MPI_Remove_error_class(other_class);
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(errors_are_fatal_until_a_communicator_says_otherwise);
    RUN(a_new_communicator_inherits_the_handler);
    RUN(a_handler_can_be_saved_restored_and_called);
    RUN(the_error_of_a_request_goes_to_its_communicator);
    RUN(an_error_with_no_communicator_goes_to_self);
    RUN(a_handler_given_to_a_call_gets_its_error);
    RUN(every_class_is_its_own_class_and_has_a_text);
    RUN(users_add_and_remove_classes_codes_and_strings);
    return finish();
}
