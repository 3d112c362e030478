/* The collectives that move data, on a communicator whose ranks are the reverse of the world's. */
#include "forms.h"

static MPI_Comm comm;
static int me, root, items;
static bool in_place;

/* Arguments that the standard calls insignificant get values that no call could use. */
#define IGNORED(buffer) buffer, 0, MPI_DATATYPE_NULL

static void bcast(void) {
    /* Each rank has one buffer, and the root's has the other shape. */
    struct buffer *buffer = me == root ? &out : &in;
    if (me == root) put(&out, 0, items, me, 0);
    else expect(0, items, root, 0);
    COLLECTIVE(MPI_Bcast, MPI_Ibcast, ITEMS(*buffer, items), root, comm);
}

static void gather(void) {
    for (int r = 0; me == root && r < size; r++) expect(r * items, items, r, 0);
    if (me == root && in_place) {
        put(&in, me * items, items, me, 0);
        COLLECTIVE(MPI_Gather, MPI_Igather, IGNORED(MPI_IN_PLACE), ITEMS(in, items), root, comm);
        return;
    }
    put(&out, 0, items, me, 0);
    if (me == root) COLLECTIVE(MPI_Gather, MPI_Igather, ITEMS(out, items), ITEMS(in, items), root, comm);
    else COLLECTIVE(MPI_Gather, MPI_Igather, ITEMS(out, items), IGNORED(NULL), root, comm);
}

static void expect_uneven_blocks_from_all(void) {
    for (int r = 0; r < size; r++) in.items[r] = uneven(items, r);
    lay_out(&in, size);
    for (int r = 0; r < size; r++) expect(in.places[r], in.items[r], r, 0);
}

static void gatherv(void) {
    int mine = uneven(items, me);
    if (me == root) expect_uneven_blocks_from_all();
    if (me == root && in_place) {
        put(&in, in.places[me], mine, me, 0);
        COLLECTIVE(MPI_Gatherv, MPI_Igatherv, IGNORED(MPI_IN_PLACE), V(in), root, comm);
        return;
    }
    put(&out, 0, mine, me, 0);
    if (me == root) COLLECTIVE(MPI_Gatherv, MPI_Igatherv, ITEMS(out, mine), V(in), root, comm);
    else COLLECTIVE(MPI_Gatherv, MPI_Igatherv, ITEMS(out, mine), NULL, NULL, NULL, MPI_DATATYPE_NULL, root, comm);
}

static void scatter(void) {
    for (int r = 0; me == root && r < size; r++) put(&out, r * items, items, me, r);
    if (me == root && in_place) {
        COLLECTIVE(MPI_Scatter, MPI_Iscatter, ITEMS(out, items), IGNORED(MPI_IN_PLACE), root, comm);
        return;
    }
    expect(0, items, root, me);
    if (me == root) COLLECTIVE(MPI_Scatter, MPI_Iscatter, ITEMS(out, items), ITEMS(in, items), root, comm);
    else COLLECTIVE(MPI_Scatter, MPI_Iscatter, IGNORED(NULL), ITEMS(in, items), root, comm);
}

static void scatterv(void) {
    int mine = uneven(items, me);
    for (int r = 0; r < size; r++) out.items[r] = uneven(items, r);
    lay_out(&out, size);
    for (int r = 0; me == root && r < size; r++) put(&out, out.places[r], out.items[r], me, r);
    if (me == root && in_place) {
        COLLECTIVE(MPI_Scatterv, MPI_Iscatterv, V(out), IGNORED(MPI_IN_PLACE), root, comm);
        return;
    }
    expect(0, mine, root, me);
    if (me == root) COLLECTIVE(MPI_Scatterv, MPI_Iscatterv, V(out), ITEMS(in, mine), root, comm);
    else COLLECTIVE(MPI_Scatterv, MPI_Iscatterv, NULL, NULL, NULL, MPI_DATATYPE_NULL, ITEMS(in, mine), root, comm);
}

static void allgather(void) {
    for (int r = 0; r < size; r++) expect(r * items, items, r, 0);
    put(in_place ? &in : &out, in_place ? me * items : 0, items, me, 0);
    if (in_place) COLLECTIVE(MPI_Allgather, MPI_Iallgather, IGNORED(MPI_IN_PLACE), ITEMS(in, items), comm);
    else COLLECTIVE(MPI_Allgather, MPI_Iallgather, ITEMS(out, items), ITEMS(in, items), comm);
}

static void allgatherv(void) {
    int mine = uneven(items, me);
    expect_uneven_blocks_from_all();
    put(in_place ? &in : &out, in_place ? in.places[me] : 0, mine, me, 0);
    if (in_place) COLLECTIVE(MPI_Allgatherv, MPI_Iallgatherv, IGNORED(MPI_IN_PLACE), V(in), comm);
    else COLLECTIVE(MPI_Allgatherv, MPI_Iallgatherv, ITEMS(out, mine), V(in), comm);
}

static void alltoall(void) {
    for (int r = 0; r < size; r++) {
        put(in_place ? &in : &out, r * items, items, me, r);
        expect(r * items, items, r, me);
    }
    if (in_place) COLLECTIVE(MPI_Alltoall, MPI_Ialltoall, IGNORED(MPI_IN_PLACE), ITEMS(in, items), comm);
    else COLLECTIVE(MPI_Alltoall, MPI_Ialltoall, ITEMS(out, items), ITEMS(in, items), comm);
}

/* In place, two ranks must send each other the same amount. */
static int between(int from, int to) { return uneven(items, from + (in_place ? 1 : 2) * to); }

static void prepare_uneven_exchange(void) {
    for (int r = 0; r < size; r++) out.items[r] = between(me, r), in.items[r] = between(r, me);
    lay_out(&out, size);
    lay_out(&in, size);
    for (int r = 0; r < size; r++) {
        put(in_place ? &in : &out, out.places[r], out.items[r], me, r);
        expect(in.places[r], in.items[r], r, me);
    }
}

static void alltoallv(void) {
    prepare_uneven_exchange();
    if (in_place) COLLECTIVE(MPI_Alltoallv, MPI_Ialltoallv, MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, V(in), comm);
    else COLLECTIVE(MPI_Alltoallv, MPI_Ialltoallv, V(out), V(in), comm);
}

#define W(buffer) (buffer).data, (buffer).counts, (buffer).offsets, (buffer).types

static void alltoallw(void) {
    prepare_uneven_exchange();
    vary_types(&out, size), vary_types(&in, size);
    if (in_place) COLLECTIVE(MPI_Alltoallw, MPI_Ialltoallw, MPI_IN_PLACE, NULL, NULL, NULL, W(in), comm);
    else COLLECTIVE(MPI_Alltoallw, MPI_Ialltoallw, W(out), W(in), comm);
}

static const struct {
    const char *name;
    void (*trial)(void);
    bool rooted;
} collectives[] = {
    {"bcast", bcast, true},        {"gather", gather, true},          {"gatherv", gatherv, true},
    {"scatter", scatter, true},    {"scatterv", scatterv, true},      {"allgather", allgather, false},
    {"alltoall", alltoall, false}, {"allgatherv", allgatherv, false}, {"alltoallv", alltoallv, false},
    {"alltoallw", alltoallw, false},
};

/* Tries the roots from `first_root` on. A `total` of items is shared out among the ranks, and else each has `each`. */
static void try_all(int each, int total, int first_root, int out_shape, int in_shape) {
    for (int i = 0; i < LENGTH(collectives); i++) {
        /* A broadcast has one block, and no form in place. */
        bool one_block = collectives[i].trial == bcast;
        items = each + (one_block ? total : total / size);
        for (root = collectives[i].rooted ? first_root : size - 1; root < size; root++)
            for (int way = 0; way < (one_block ? 1 : 2); way++) {
                in_place = way;
                CONTEXT("%s of %d items, root %d, in place: %d", collectives[i].name, items, root, in_place);
                in_every_form(collectives[i].trial, out_shape, in_shape);
            }
    }
}

static void short_from_every_root(void) { try_all(3, 0, 0, PLAIN, PLAIN); }

static void empty(void) {
    try_all(0, 0, size - 1, PLAIN, PLAIN);
    try_all(0, 0, size - 1, HOLED, HOLED);
}

static void short_with_derived_types(void) {
    try_all(1, 0, size - 1, PAIRED, PLAIN);
    try_all(5, 0, size - 1, HOLED, PLAIN);
    try_all(5, 0, size - 1, PLAIN, HOLED);
}

static void middling(void) {
    try_all(257, 0, size - 1, HOLED, HOLED);
    try_all(2053, 0, size / 2, PLAIN, PLAIN);
}

static void long_and_plain(void) { try_all(0, LONG_ITEMS, size - 1, PLAIN, PLAIN); }

static void long_with_derived_types(void) { try_all(0, LONG_ITEMS / 2, size - 1, HOLED, HOLED); }

int main(int argc, char **argv) {
    start(argc, argv);
    make_shapes();
    MPI_Comm_split(WORLD, 0, -rank, &comm);
    MPI_Comm_rank(comm, &me);
    RUN(short_from_every_root);
    RUN(empty);
    RUN(short_with_derived_types);
    RUN(middling);
    RUN(long_and_plain);
    RUN(long_with_derived_types);
    MPI_Comm_free(&comm);
    return finish();
}
