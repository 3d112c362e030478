/* The collectives that reduce, on a communicator whose ranks are the reverse of the world's. */
#include "forms.h"

static MPI_Comm comm;
static int me, root, items;
static bool in_place;

static struct item add(struct item a, struct item b) { return (struct item){a.first + b.first, a.second + b.second}; }

/* Composes the maps x -> first * x + second. That is associative, and does not commute. */
static struct item compose(struct item a, struct item b) {
    return (struct item){a.first * b.first, a.first * b.second + a.second};
}

/* The operation under test, and its model. */
static MPI_Op op;
static struct item (*combine)(struct item, struct item);

/* cppcheck-suppress constParameter ; MPI_User_function fixes the signature */
static void user_function(void *left, void *right, Count *count, MPI_Datatype *type) {
    const struct shape *shape = &in.shape;
    CHECK(*type == shape->type);
    const unsigned *a = left;
    unsigned *b = right;
    for (Count i = 0; i < *count; i++, a += shape->words, b += shape->words)
        store(shape, b, 0,
              combine((struct item){a[shape->first], a[shape->second]},
                      (struct item){b[shape->first], b[shape->second]}));
}

/* `in` is to start with `count` items, from item `first` on, of the reduction over the lowest `ranks` ranks. */
static void expect_reduced(int first, int count, int ranks) {
    for (int i = 0; i < count; i++) {
        struct item value = item(0, 0, first + i);
        for (int r = 1; r < ranks; r++) value = combine(value, item(r, 0, first + i));
        expect_item(&in, i, value);
    }
}

/* Returns the send buffer. */
static const void *contribute(int count, bool from_in) {
    put(from_in ? &in : &out, 0, count, me, 0);
    return from_in ? MPI_IN_PLACE : out.data;
}

static void reduce(void) {
    const void *mine = contribute(items, in_place && me == root);
    if (me == root) expect_reduced(0, items, size);
    COLLECTIVE(MPI_Reduce, MPI_Ireduce, mine, me == root ? in.data : NULL, items * in.shape.per_item, in.shape.type, op,
               root, comm);
}

static void allreduce(void) {
    const void *mine = contribute(items, in_place);
    expect_reduced(0, items, size);
    COLLECTIVE(MPI_Allreduce, MPI_Iallreduce, mine, ITEMS(in, items), op, comm);
}

static void scan(void) {
    const void *mine = contribute(items, in_place);
    expect_reduced(0, items, me + 1);
    COLLECTIVE(MPI_Scan, MPI_Iscan, mine, ITEMS(in, items), op, comm);
}

/* Rank 0 gets no result, and in place it keeps its own data. */
static void exscan(void) {
    const void *mine = contribute(items, in_place);
    if (me > 0) expect_reduced(0, items, me);
    COLLECTIVE(MPI_Exscan, MPI_Iexscan, mine, ITEMS(in, items), op, comm);
    if (me == 0 && !in_place) disregard(0, items), expect_item(&in, items, (struct item){0, 0});
}

static void reduce_scatter_block(void) {
    int each = (items + size - 1) / size;
    const void *mine = contribute(each * size, in_place);
    expect_reduced(me * each, each, size);
    COLLECTIVE(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, mine, ITEMS(in, each), op, comm);
    if (in_place) disregard(each, each * (size - 1));
}

static void reduce_scatter(void) {
    int each = (items + size - 1) / size, total = 0, first = 0, count = uneven(each, me);
    for (int r = 0; r < size; r++) {
        if (r == me) first = total;
        total += uneven(each, r);
        in.counts[r] = uneven(each, r) * in.shape.per_item;
    }
    const void *mine = contribute(total, in_place);
    expect_reduced(first, count, size);
    COLLECTIVE(MPI_Reduce_scatter, MPI_Ireduce_scatter, mine, in.data, in.counts, in.shape.type, op, comm);
    if (in_place) disregard(count, total - count);
}

static const struct {
    const char *name;
    void (*trial)(void);
} collectives[] = {
    {"reduce", reduce}, {"allreduce", allreduce},           {"scan", scan},
    {"exscan", exscan}, {"reduce_scatter", reduce_scatter}, {"reduce_scatter_block", reduce_scatter_block},
};

static void try_all(int count, int first_root, int shape) {
    items = count;
    for (int i = 0; i < LENGTH(collectives); i++)
        for (root = collectives[i].trial == reduce ? first_root : size - 1; root < size; root++)
            for (int way = 0; way <= 1; way++) {
                in_place = way;
                CONTEXT("%s of %d items, root %d, in place: %d", collectives[i].name, items, root, in_place);
                in_every_form(collectives[i].trial, shape, shape);
            }
}

static void a_predefined_operation(void) {
    op = MPI_SUM, combine = add;
    try_all(0, size - 1, PLAIN);
    try_all(1, 0, PLAIN);
    try_all(263, size - 1, PLAIN);
    try_all(8209, 0, PLAIN);
    try_all(LONG_ITEMS, size - 1, PLAIN);
}

static void a_users_operation_on_a_type_with_holes(void) {
    MPI_Op_create(user_function, 1, &op), combine = add;
    try_all(11, size - 1, HOLED);
    try_all(LONG_ITEMS / 4, size - 1, HOLED);
    MPI_Op_free(&op);
}

static void an_operation_that_does_not_commute_goes_in_the_order_of_ranks(void) {
    MPI_Op_create(user_function, 0, &op), combine = compose;
    try_all(0, size - 1, PAIRED);
    try_all(2, 0, PAIRED);
    try_all(1031, size / 2, HOLED);
    try_all(LONG_ITEMS / 2, size - 1, PAIRED);
    MPI_Op_free(&op);
}

int main(int argc, char **argv) {
    start(argc, argv);
    make_shapes();
    MPI_Comm_split(WORLD, 0, -rank, &comm);
    MPI_Comm_rank(comm, &me);
    RUN(a_predefined_operation);
    RUN(a_users_operation_on_a_type_with_holes);
    RUN(an_operation_that_does_not_commute_goes_in_the_order_of_ranks);
    MPI_Comm_free(&comm);
    return finish();
}
