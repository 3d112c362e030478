/* A bad argument gives its error class, and leaves the library working. Every rank makes the same mistake. */
#include "check.h"

static int ints[MAX_RANKS], other[MAX_RANKS], value;
static MPI_Request request;
static MPI_Status status;
static MPI_Comm comm;
static MPI_Datatype type;

static void of_sends(void) {
    CHECK_CLASS(MPI_Send(ints, 1, MPI_INT, next, 0, MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Send(ints, -1, MPI_INT, next, 0, WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Send_c(ints, -1, MPI_INT, next, 0, WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Send(ints, 1, MPI_DATATYPE_NULL, next, 0, WORLD), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Send(NULL, 1, MPI_INT, next, 0, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Send(ints, 1, MPI_INT, size, 0, WORLD), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Send(ints, 1, MPI_INT, 1, 0, MPI_COMM_SELF), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Ssend(ints, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Isend(ints, 1, MPI_INT, next, MPI_ANY_TAG, WORLD, &request), MPI_ERR_TAG);
    CHECK_CLASS(MPI_Send_init(ints, 1, MPI_INT, size, 0, WORLD, &request), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Isend(ints, 1, MPI_INT, next, 0, WORLD, NULL), MPI_ERR_ARG);
}

/* The check for stray messages after each case shows that a refused sendrecv has sent nothing. */
static void of_receives_and_probes(void) {
    CHECK_CLASS(MPI_Recv(ints, 1, MPI_INT, size, 0, WORLD, &status), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Recv(ints, 1, MPI_INT, next, -50, WORLD, &status), MPI_ERR_TAG);
    CHECK_CLASS(MPI_Irecv(ints, -1, MPI_INT, next, 0, WORLD, &request), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Irecv(NULL, 1, MPI_INT, next, 0, WORLD, &request), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Recv_init(ints, 1, MPI_INT, -50, 0, WORLD, &request), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Probe(size, 0, WORLD, &status), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Iprobe(next, -50, WORLD, &value, &status), MPI_ERR_TAG);
    CHECK_CLASS(MPI_Sendrecv(ints, 1, MPI_INT, next, 0, other, 1, MPI_INT, size, 0, WORLD, &status), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Sendrecv(ints, 1, MPI_INT, size, 0, other, 1, MPI_INT, previous, 0, WORLD, &status), MPI_ERR_RANK);
    /* Nor has it left a receive posted. */
    OK(MPI_Barrier(WORLD));
    OK(MPI_Sendrecv(&rank, 1, MPI_INT, next, 0, &value, 1, MPI_INT, previous, 0, WORLD, &status));
    CHECK_EQ(value, previous);
}

static void of_requests(void) {
    request = MPI_REQUEST_NULL;
    CHECK_CLASS(MPI_Start(&request), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Cancel(&request), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Request_free(&request), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Waitall(-1, &request, &status), MPI_ERR_COUNT);
    for (int persistent = 0; persistent <= 1; persistent++) {
        OK((persistent ? MPI_Recv_init : MPI_Irecv)(ints, 1, MPI_INT, next, 0, WORLD, &request));
        if (persistent) OK(MPI_Start(&request));
        CHECK_CLASS(MPI_Start(&request), MPI_ERR_REQUEST);
        OK(MPI_Cancel(&request));
        OK(MPI_Wait(&request, &status));
    }
    OK(MPI_Request_free(&request));
}

static void of_collectives(void) {
    const int negative[MAX_RANKS] = {-1}, zeroes[MAX_RANKS] = {0};
    CHECK_CLASS(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Bcast(ints, 1, MPI_INT, size, WORLD), MPI_ERR_ROOT);
    CHECK_CLASS(MPI_Ibcast(ints, -1, MPI_INT, 0, WORLD, &request), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Bcast_init(ints, 1, MPI_DATATYPE_NULL, 0, WORLD, MPI_INFO_NULL, &request), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Gather(ints, 1, MPI_INT, other, 1, MPI_INT, -50, WORLD), MPI_ERR_ROOT);
    CHECK_CLASS(MPI_Allgatherv(ints, 0, MPI_INT, other, negative, zeroes, MPI_INT, WORLD), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Allreduce(ints, NULL, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Allreduce(ints, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);

    /* The standard forbids one buffer for both, but programs do it, and mean MPI_IN_PLACE. */
    int *both = numbers(LONG, 0);
    OK(MPI_Allreduce(both, both, LONG, MPI_INT, MPI_SUM, WORLD));
    for (int i = 0; i < LONG; i++) CHECK_EQ(both[i], size * number(0, i));
    free(both);
}

/* Rank `r` has `r` elements. */
static void of_counts_that_disagree(void) {
    int counts[MAX_RANKS], ones[MAX_RANKS], starts[MAX_RANKS], *all = numbers(size * size, 0), *own = blanks(size);
    for (int r = 0; r < size; r++) counts[r] = r, ones[r] = 1, starts[r] = r * size;
    OK(MPI_Scatterv(all, counts, starts, MPI_INT, own, size, MPI_INT, 0, WORLD));
    for (int i = 0; i < size; i++) CHECK_EQ(own[i], i < rank ? number(0, rank * size + i) : BLANK);

    int code = MPI_Gatherv(own, rank == 0 ? 0 : 2, MPI_INT, all, ones, starts, MPI_INT, 0, WORLD);
    CHECK_CLASS(code, rank == 0 && size > 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    free(all), free(own);
}

static void of_operations(void) {
    MPI_Op sum = MPI_SUM;
    CHECK_CLASS(MPI_Allreduce(ints, other, 1, MPI_INT, MPI_OP_NULL, WORLD), MPI_ERR_OP);
    CHECK_CLASS(MPI_Allreduce(ints, other, 1, MPI_FLOAT, MPI_BAND, WORLD), MPI_ERR_OP);
    CHECK_CLASS(MPI_Scan(ints, other, 1, MPI_C_FLOAT_COMPLEX, MPI_MAX, WORLD), MPI_ERR_OP);
    CHECK_CLASS(MPI_Reduce(ints, other, 1, MPI_INT, MPI_MINLOC, 0, WORLD), MPI_ERR_OP);
    CHECK_CLASS(MPI_Allreduce(ints, other, 1, MPI_INT, MPI_REPLACE, WORLD), MPI_ERR_OP);
    CHECK_CLASS(MPI_Reduce_local(ints, other, 1, MPI_DOUBLE_INT, MPI_SUM), MPI_ERR_OP);
    CHECK_CLASS(MPI_Op_free(&sum), MPI_ERR_OP);
}

static void of_datatypes(void) {
    const int four[] = {4}, three[] = {3};
    MPI_Aint address;
    CHECK_CLASS(MPI_Type_vector(-1, 1, 1, MPI_INT, &type), MPI_ERR_COUNT);
    CHECK(MPI_Type_vector(1, -1, 1, MPI_INT, &type) != MPI_SUCCESS);
    CHECK_CLASS(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Type_create_subarray(1, four, three, three, MPI_ORDER_C, MPI_INT, &type), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_create_subarray(1, four, three, (int[]){0}, 99, MPI_INT, &type), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_size(MPI_DATATYPE_NULL, &value), MPI_ERR_TYPE);
    CHECK(MPI_Type_get_contents(MPI_INT, 1, 1, 1, ints, &address, &type) != MPI_SUCCESS);
    type = MPI_INT;
    CHECK_CLASS(MPI_Type_free(&type), MPI_ERR_TYPE);

    OK(MPI_Type_vector(2, 1, 2, MPI_INT, &type));
    /* It has not been committed. */
    CHECK_CLASS(MPI_Send(ints, 1, type, next, 0, WORLD), MPI_ERR_TYPE);
    OK(MPI_Type_free(&type));
}

static void of_communicators_and_groups(void) {
    MPI_Group world, group;
    comm = WORLD;
    CHECK_CLASS(MPI_Comm_free(&comm), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Comm_dup(MPI_COMM_NULL, &comm), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Comm_rank(WORLD, NULL), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Comm_create(WORLD, MPI_GROUP_NULL, &comm), MPI_ERR_GROUP);
    CHECK_CLASS(MPI_Comm_set_errhandler(WORLD, MPI_ERRHANDLER_NULL), MPI_ERR_ERRHANDLER);

    OK(MPI_Comm_group(WORLD, &world));
    CHECK_CLASS(MPI_Group_incl(world, 1, &size, &group), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Group_excl(world, 1, (int[]){-50}, &group), MPI_ERR_RANK);
    CHECK(MPI_Group_incl(world, 2, (int[]){0, 0}, &group) != MPI_SUCCESS);
    CHECK_CLASS(MPI_Group_range_incl(world, 1, (int[][3]){{0, 0, 0}}, &group), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Group_translate_ranks(world, 1, &size, world, ints), MPI_ERR_RANK);
    if (size > 1) CHECK_CLASS(MPI_Comm_create(MPI_COMM_SELF, world, &comm), MPI_ERR_GROUP);
    OK(MPI_Group_free(&world));
}

static void of_attributes_and_info(void) {
    void *attribute;
    int key;
    CHECK_CLASS(MPI_Comm_get_attr(WORLD, MPI_KEYVAL_INVALID, &attribute, &value), MPI_ERR_KEYVAL);
    CHECK_CLASS(MPI_Comm_set_attr(WORLD, MPI_TAG_UB, ints), MPI_ERR_KEYVAL);
    CHECK_CLASS(MPI_Comm_delete_attr(WORLD, MPI_TAG_UB), MPI_ERR_KEYVAL);
    OK(MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &key, NULL));
    CHECK_CLASS(MPI_Comm_set_attr(WORLD, key, ints), MPI_ERR_KEYVAL);
    OK(MPI_Type_free_keyval(&key));
    CHECK_CLASS(MPI_Info_set(MPI_INFO_NULL, "key", "value"), MPI_ERR_INFO);
}

static void of_topologies(void) {
    const int open[] = {0};
    CHECK_CLASS(MPI_Dims_create(7, 2, (int[]){2, 0}), MPI_ERR_DIMS);
    CHECK_CLASS(MPI_Dims_create(6, 2, (int[]){-1, 0}), MPI_ERR_DIMS);
    CHECK(MPI_Cart_create(WORLD, 1, (int[]){size + 1}, open, 0, &comm) != MPI_SUCCESS);
    CHECK(MPI_Graph_create(WORLD, 1, (int[]){1}, (int[]){5}, 0, &comm) != MPI_SUCCESS);
    CHECK_CLASS(MPI_Cartdim_get(WORLD, &value), MPI_ERR_TOPOLOGY);
    CHECK_CLASS(MPI_Dist_graph_neighbors_count(WORLD, &ints[0], &ints[1], &ints[2]), MPI_ERR_TOPOLOGY);
    CHECK_CLASS(MPI_Neighbor_allgather(ints, 1, MPI_INT, other, 1, MPI_INT, WORLD), MPI_ERR_TOPOLOGY);

    OK(MPI_Cart_create(WORLD, 1, &size, open, 0, &comm));
    CHECK_CLASS(MPI_Graph_neighbors_count(comm, 0, &value), MPI_ERR_TOPOLOGY);
    CHECK_CLASS(MPI_Cart_coords(comm, size, 1, ints), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Cart_rank(comm, &size, &value), MPI_ERR_ARG);
    CHECK(MPI_Cart_shift(comm, 1, 1, &ints[0], &ints[1]) != MPI_SUCCESS);
    OK(MPI_Comm_free(&comm));
}

static void of_memory(void) {
    void *memory;
    CHECK_CLASS(MPI_Alloc_mem((MPI_Aint)1 << 62, MPI_INFO_NULL, &memory), MPI_ERR_NO_MEM);
    CHECK(MPI_Alloc_mem(-1, MPI_INFO_NULL, &memory) != MPI_SUCCESS);
}

int main(int argc, char **argv) {
    start(argc, argv);
    return_errors();
    RUN(of_sends);
    RUN(of_receives_and_probes);
    RUN(of_requests);
    RUN(of_collectives);
    RUN(of_counts_that_disagree);
    RUN(of_operations);
    RUN(of_datatypes);
    RUN(of_communicators_and_groups);
    RUN(of_attributes_and_info);
    RUN(of_topologies);
    RUN(of_memory);
    return finish();
}
