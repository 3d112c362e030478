/* Handles as integers: the standard ABI's conversions, and the older ones that the header adds. */
#include "check.h"
#include <stdint.h>

/* MPICH's header for the standard ABI, which has no c2f or f2c, is chosen by this macro. */
#ifdef MPI_ABI
#define CHECK_FORTRAN(Kind, handle) ((void)0)
#else
#define CHECK_FORTRAN(Kind, handle) CHECK(MPI_##Kind##_f2c((MPI_Fint)MPI_##Kind##_c2f(handle)) == (handle))
#endif

#define CHECK_ROUND_TRIP(Kind, handle) \
    (CHECK(MPI_##Kind##_fromint(MPI_##Kind##_toint(handle)) == (handle)), CHECK_FORTRAN(Kind, handle))
#define CHECK_PREDEFINED(Kind, handle) \
    (CHECK_ROUND_TRIP(Kind, handle), CHECK_EQ(MPI_##Kind##_toint(handle), (intptr_t)(handle)))
/* The ABI keeps the integers from 0 to 4095 for predefined handles. */
#define CHECK_MADE(Kind, handle) \
    (CHECK_ROUND_TRIP(Kind, handle), CHECK_EQ(MPI_##Kind##_toint(handle), MPI_##Kind##_toint(handle)), \
     CHECK((unsigned)MPI_##Kind##_toint(handle) > 4095))

static void a_predefined_handle_is_its_value_in_the_abi(void) {
    CHECK_PREDEFINED(Comm, WORLD), CHECK_PREDEFINED(Comm, MPI_COMM_SELF), CHECK_PREDEFINED(Comm, MPI_COMM_NULL);
    CHECK_PREDEFINED(Type, MPI_DOUBLE), CHECK_PREDEFINED(Type, MPI_DATATYPE_NULL);
    CHECK_PREDEFINED(Group, MPI_GROUP_EMPTY), CHECK_PREDEFINED(Group, MPI_GROUP_NULL);
    CHECK_PREDEFINED(Op, MPI_SUM), CHECK_PREDEFINED(Op, MPI_OP_NULL);
    CHECK_PREDEFINED(Info, MPI_INFO_ENV), CHECK_PREDEFINED(Info, MPI_INFO_NULL);
    CHECK_PREDEFINED(Errhandler, MPI_ERRORS_RETURN), CHECK_PREDEFINED(Errhandler, MPI_ERRHANDLER_NULL);
    CHECK_PREDEFINED(Message, MPI_MESSAGE_NO_PROC), CHECK_PREDEFINED(Message, MPI_MESSAGE_NULL);
    CHECK_PREDEFINED(Request, MPI_REQUEST_NULL);
    CHECK_PREDEFINED(Win, MPI_WIN_NULL), CHECK_PREDEFINED(File, MPI_FILE_NULL);
    CHECK_PREDEFINED(Session, MPI_SESSION_NULL);
}

static void keep_right(void *left, void *right, int *count, MPI_Datatype *type) {
    (void)left, (void)right, (void)count, (void)type;
}

static void ignore(MPI_Comm *comm, int *code, ...) { (void)comm, (void)code; }

/* Many rounds, so that the library reuses what it has freed. */
static void an_object_comes_back_from_its_integer(void) {
    for (int round = 0; round < 300; round++) {
        MPI_Comm comm;
        MPI_Group group;
        MPI_Datatype type;
        MPI_Op op;
        MPI_Info info;
        MPI_Errhandler handler;
        MPI_Comm_dup(MPI_COMM_SELF, &comm), CHECK_MADE(Comm, comm);
        MPI_Comm_group(comm, &group), CHECK_MADE(Group, group);
        MPI_Type_contiguous(2, MPI_INT, &type), CHECK_MADE(Type, type);
        MPI_Op_create(keep_right, 0, &op), CHECK_MADE(Op, op);
        MPI_Info_create(&info), CHECK_MADE(Info, info);
        MPI_Comm_create_errhandler(ignore, &handler), CHECK_MADE(Errhandler, handler);
        MPI_Comm_free(&comm), MPI_Group_free(&group), MPI_Type_free(&type);
        MPI_Op_free(&op), MPI_Info_free(&info), MPI_Errhandler_free(&handler);
    }
}

static void requests_and_messages_work_after_a_round_trip(void) {
    for (int round = 0; round < 100; round++) {
        MPI_Request requests[3];
        MPI_Message message;
        int in = BLANK, integers[3];
        MPI_Isend(&round, 1, MPI_INT, next, 0, WORLD, &requests[0]);
        MPI_Mprobe(previous, 0, WORLD, &message, MPI_STATUS_IGNORE);
        CHECK_MADE(Message, message);
        message = MPI_Message_fromint(MPI_Message_toint(message));
        MPI_Imrecv(&in, 1, MPI_INT, &message, &requests[1]);
        MPI_Ibarrier(WORLD, &requests[2]);
        for (int i = 0; i < 3; i++) CHECK_ROUND_TRIP(Request, requests[i]);
        for (int i = 0; i < 3; i++) integers[i] = MPI_Request_toint(requests[i]);
        for (int i = 0; i < 3; i++) requests[i] = MPI_Request_fromint(integers[i]);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        CHECK_EQ(in, round);
    }
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(a_predefined_handle_is_its_value_in_the_abi);
    RUN(an_object_comes_back_from_its_integer);
    RUN(requests_and_messages_work_after_a_round_trip);
    return finish();
}
