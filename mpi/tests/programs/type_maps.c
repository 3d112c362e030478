/* Every datatype constructor, against the list of places that the standard gives it. All places count in ints. */
#include "check.h"

enum { INT = sizeof(int), MAX_PLACES = 600, REACH = 4000 };

struct map {
    int lower, extent, count, places[MAX_PLACES];
};

#define MAP(lower, extent, ...) (&(struct map){lower, extent, LENGTH(((int[]){__VA_ARGS__})), {__VA_ARGS__}})
#define COUNTS(...) ((Count[]){__VA_ARGS__})
#define BYTES(...) ((MPI_Aint[]){__VA_ARGS__})

static void check_bounds(MPI_Datatype type, const struct map *map) {
    int first = map->places[0], last = first;
    for (int i = 1; i < map->count; i++) {
        if (map->places[i] < first) first = map->places[i];
        if (map->places[i] > last) last = map->places[i];
    }
    Count bytes;
    MPI_Aint lower, extent;
    MPI_Type_size(type, &bytes);
    CHECK_EQ(bytes, map->count * INT);
    MPI_Type_get_extent(type, &lower, &extent);
    CHECK_EQ(lower, map->lower * INT);
    CHECK_EQ(extent, map->extent * INT);
    MPI_Type_get_true_extent(type, &lower, &extent);
    CHECK_EQ(lower, first * INT);
    CHECK_EQ(extent, (last + 1 - first) * INT);
}

/* Sends the type to plain ints, and plain ints to the type. The buffer starts mid-way, since places may be negative. */
static void check_transfers(MPI_Datatype type, const struct map *map, int repeats) {
    int total = repeats * map->count, *sparse = numbers(2 * REACH, rank), *dense = blanks(total);
    int *wanted = blanks(2 * REACH);
    bool overlaps = false;
    MPI_Sendrecv(sparse + REACH, repeats, type, next, 0, dense, total, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < total; i++) {
        int place = REACH + i / map->count * map->extent + map->places[i % map->count];
        CHECK_EQ(dense[i], number(previous, place));
        overlaps |= wanted[place] != BLANK;
        wanted[place] = number(rank, place);
    }
    /* It is erroneous to receive twice into one place. */
    if (!overlaps) {
        int *in = blanks(2 * REACH);
        MPI_Status status;
        MPI_Sendrecv(dense, total, MPI_INT, previous, 0, in + REACH, repeats, type, next, 0, WORLD, &status);
        CHECK_EQ(count_of(&status, type), repeats);
        check_ints(__FILE__, __LINE__, in, wanted, 2 * REACH);
        free(in);
    }
    free(sparse), free(dense), free(wanted);
}

static void check_and_free(MPI_Datatype *made, const struct map *map) {
    check_bounds(*made, map);
    MPI_Type_commit(made);
    check_transfers(*made, map, 1);
    check_transfers(*made, map, 3);
    MPI_Type_free(made);
    CHECK(*made == MPI_DATATYPE_NULL);
}

static MPI_Datatype type;

/* `call` makes `type`. The rest are its lower bound, its extent and its places. */
#define GIVES(call, ...) (CONTEXT("%s", #call), call, check_and_free(&type, MAP(__VA_ARGS__)))

static void vectors(void) {
    GIVES(MPI_Type_dup(MPI_INT, &type), 0, 1, 0);
    GIVES(MPI_Type_contiguous(3, MPI_INT, &type), 0, 3, 0, 1, 2);
    GIVES(MPI_Type_vector(3, 2, 4, MPI_INT, &type), 0, 10, 0, 1, 4, 5, 8, 9);
    GIVES(MPI_Type_vector(2, 2, 2, MPI_INT, &type), 0, 4, 0, 1, 2, 3);
    GIVES(MPI_Type_vector(1, 2, 100, MPI_INT, &type), 0, 2, 0, 1);
    GIVES(MPI_Type_vector(3, 1, -1, MPI_INT, &type), -2, 3, 0, -1, -2);
    GIVES(MPI_Type_vector(2, 2, -5, MPI_INT, &type), -5, 7, 0, 1, -5, -4);
    GIVES(MPI_Type_vector(3, 1, 0, MPI_INT, &type), 0, 1, 0, 0, 0);
    GIVES(MPI_Type_create_hvector(2, 3, 5 * INT, MPI_INT, &type), 0, 8, 0, 1, 2, 5, 6, 7);
    GIVES(MPI_Type_create_hvector(2, 1, -3 * INT, MPI_INT, &type), -3, 4, 0, -3);
}

static void lists_of_blocks(void) {
    GIVES(MPI_Type_indexed(3, COUNTS(2, 1, 1), COUNTS(5, -1, 2), MPI_INT, &type), -1, 8, 5, 6, -1, 2);
    /* These two have no holes, but are out of order or start late. */
    GIVES(MPI_Type_indexed(2, COUNTS(2, 2), COUNTS(2, 0), MPI_INT, &type), 0, 4, 2, 3, 0, 1);
    GIVES(MPI_Type_indexed(2, COUNTS(1, 2), COUNTS(3, 4), MPI_INT, &type), 3, 3, 3, 4, 5);
    /* An empty block has no part in the bounds. */
    GIVES(MPI_Type_indexed(3, COUNTS(0, 2, 0), COUNTS(-9, 1, 50), MPI_INT, &type), 1, 2, 1, 2);
    GIVES(MPI_Type_create_hindexed(2, COUNTS(1, 2), BYTES(6 * INT, INT), MPI_INT, &type), 1, 6, 6, 1, 2);
    GIVES(MPI_Type_create_indexed_block(2, 2, COUNTS(4, 0), MPI_INT, &type), 0, 6, 4, 5, 0, 1);
    GIVES(MPI_Type_create_hindexed_block(2, 2, BYTES(-4 * INT, INT), MPI_INT, &type), -4, 7, -4, -3, 1, 2);
    const MPI_Datatype members[] = {MPI_INT, MPI_DOUBLE, MPI_2INT};
    GIVES(MPI_Type_create_struct(3, COUNTS(1, 0, 2), BYTES(6 * INT, 800, 0), members, &type), 0, 7, 6, 0, 1, 2, 3);
}

static void resized_types_and_types_made_of_them(void) {
    GIVES(MPI_Type_create_resized(MPI_INT, -INT, 4 * INT, &type), -1, 4, 0);
    GIVES(MPI_Type_create_resized(MPI_INT, 0, -INT, &type), 0, -1, 0);
    GIVES(MPI_Type_create_resized(MPI_INT, 0, 0, &type), 0, 0, 0);

    MPI_Datatype padded, column, interleaved;
    MPI_Type_create_resized(MPI_INT, -INT, 3 * INT, &padded);
    GIVES(MPI_Type_dup(padded, &type), -1, 3, 0);
    GIVES(MPI_Type_contiguous(2, padded, &type), -1, 6, 0, 3);
    GIVES(MPI_Type_vector(2, 2, 3, padded, &type), -1, 15, 0, 3, 9, 12);
    GIVES(MPI_Type_create_resized(padded, 0, INT, &type), 0, 1, 0);

    MPI_Type_vector(2, 1, 3, MPI_INT, &column);
    MPI_Type_create_resized(column, 0, INT, &interleaved);
    MPI_Type_free(&column), MPI_Type_free(&padded);
    GIVES(MPI_Type_dup(interleaved, &type), 0, 1, 0, 3);
    GIVES(MPI_Type_contiguous(3, interleaved, &type), 0, 3, 0, 3, 1, 4, 2, 5);
    MPI_Type_free(&interleaved);
}

static void subarrays(void) {
    const Count sizes[] = {3, 4, 2}, parts[] = {2, 2, 1}, starts[] = {1, 2, 1}, origin[] = {0, 0};
    GIVES(MPI_Type_create_subarray(1, sizes, parts, starts, MPI_ORDER_C, MPI_INT, &type), 0, 3, 1, 2);
    GIVES(MPI_Type_create_subarray(2, sizes, parts, starts, MPI_ORDER_C, MPI_INT, &type), 0, 12, 6, 7, 10, 11);
    GIVES(MPI_Type_create_subarray(2, sizes, parts, starts, MPI_ORDER_FORTRAN, MPI_INT, &type), 0, 12, 7, 8, 10, 11);
    GIVES(MPI_Type_create_subarray(3, sizes, parts, starts, MPI_ORDER_C, MPI_INT, &type), 0, 24, 13, 15, 21, 23);
    GIVES(MPI_Type_create_subarray(2, parts, parts, origin, MPI_ORDER_C, MPI_INT, &type), 0, 4, 0, 1, 2, 3);
    GIVES(MPI_Type_create_subarray(1, sizes, parts, starts, MPI_ORDER_C, MPI_2INT, &type), 0, 6, 2, 3, 4, 5);
}

struct distribution {
    Count sizes[2];
    int kinds[2], blocks[2], grid[2];
};

static int owner_along(const struct distribution *d, int dimension, int index) {
    int ranks = d->grid[dimension], block = d->blocks[dimension];
    if (block == MPI_DISTRIBUTE_DFLT_DARG)
        block = d->kinds[dimension] == MPI_DISTRIBUTE_CYCLIC ? 1 : (d->sizes[dimension] + ranks - 1) / ranks;
    return index / block % ranks;
}

/* The grid of ranks is in row-major order, whatever the order of the array. */
static void check_part(const struct distribution *d, int order, int owner) {
    int rows = d->sizes[0], columns = d->sizes[1];
    struct map map = {.extent = rows * columns};
    for (int place = 0; place < map.extent; place++) {
        int row = order == MPI_ORDER_C ? place / columns : place % rows;
        int column = order == MPI_ORDER_C ? place % columns : place / rows;
        if (owner_along(d, 0, row) * d->grid[1] + owner_along(d, 1, column) == owner) map.places[map.count++] = place;
    }
    MPI_Type_create_darray(d->grid[0] * d->grid[1], owner, 2, d->sizes, d->kinds, d->blocks, d->grid, order, MPI_INT,
                           &type);
    if (map.count > 0) {
        check_and_free(&type, &map);
        return;
    }
    Count bytes;
    MPI_Type_size(type, &bytes);
    CHECK_EQ(bytes, 0);
    MPI_Type_free(&type);
}

static void distributed_arrays(void) {
    enum { BLOCK = MPI_DISTRIBUTE_BLOCK, CYCLIC = MPI_DISTRIBUTE_CYCLIC, DEFAULT = MPI_DISTRIBUTE_DFLT_DARG };
    const struct distribution cases[] = {
        {{7, 5}, {BLOCK, BLOCK}, {DEFAULT, DEFAULT}, {2, 3}},
        {{7, 11}, {CYCLIC, CYCLIC}, {DEFAULT, 2}, {3, 2}},
        {{10, 4}, {CYCLIC, MPI_DISTRIBUTE_NONE}, {3, DEFAULT}, {2, 1}},
        {{5, 9}, {BLOCK, CYCLIC}, {4, 4}, {3, 2}},
    };
    for (int i = 0; i < LENGTH(cases); i++)
        for (int owner = 0; owner < cases[i].grid[0] * cases[i].grid[1]; owner++) {
            CONTEXT("distribution %d, owner %d", i, owner);
            check_part(&cases[i], MPI_ORDER_C, owner);
            check_part(&cases[i], MPI_ORDER_FORTRAN, owner);
        }
}

/* Every rank draws the same numbers. */
static int draw(int lowest, int highest) {
    static unsigned state = 1;
    state = state * 1664525u + 1013904223u;
    return lowest + (int)((state >> 16) % (unsigned)(highest - lowest + 1));
}

static void add_block(struct map *map, const struct map *part, int at, int length) {
    for (int copy = 0; copy < length; copy++, at += part->extent) {
        int lower = at + part->lower, upper = lower + part->extent;
        if (map->count > 0 && map->lower + map->extent > upper) upper = map->lower + map->extent;
        if (map->count == 0 || lower < map->lower) map->lower = lower;
        map->extent = upper - map->lower;
        for (int i = 0; i < part->count; i++) map->places[map->count++] = at + part->places[i];
    }
}

/* Frees each part as soon as it has been used. */
static MPI_Datatype random_type(int depth, struct map *map) {
    MPI_Datatype made, inner;
    struct map part;
    *map = (struct map){0};
    if (depth == 0) {
        *map = *MAP(0, 1, 0);
        MPI_Type_dup(MPI_INT, &made);
        return made;
    }
    inner = random_type(depth - 1, &part);
    int count = draw(1, 2), length = draw(1, 2), stride = draw(-3, 3), first = draw(-2, 2);
    switch (draw(0, 5)) {
    case 0:
        MPI_Type_contiguous(length, inner, &made);
        add_block(map, &part, 0, length);
        break;
    case 1:
        MPI_Type_vector(count, length, stride, inner, &made);
        for (int i = 0; i < count; i++) add_block(map, &part, i * stride * part.extent, length);
        break;
    case 2:
        stride = stride * part.extent + first;
        MPI_Type_create_hvector(count, length, stride * INT, inner, &made);
        for (int i = 0; i < count; i++) add_block(map, &part, i * stride, length);
        break;
    case 3:
        MPI_Type_indexed(2, COUNTS(count, length), COUNTS(first, first + stride), inner, &made);
        add_block(map, &part, first * part.extent, count);
        add_block(map, &part, (first + stride) * part.extent, length);
        break;
    case 4:
        stride *= part.extent;
        MPI_Type_create_struct(2, COUNTS(count, length), BYTES(first * INT, stride * INT),
                               (MPI_Datatype[]){inner, inner}, &made);
        add_block(map, &part, first, count);
        add_block(map, &part, stride, length);
        break;
    default:
        *map = part;
        map->lower += first, map->extent += abs(stride);
        MPI_Type_create_resized(inner, map->lower * INT, map->extent * INT, &made);
    }
    MPI_Type_free(&inner);
    return made;
}

static void random_nestings(void) {
    for (int i = 0; i < 200; i++) {
        struct map map;
        CONTEXT("random type %d", i);
        type = random_type(2 + i % 3, &map);
        check_and_free(&type, &map);
    }
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(vectors);
    RUN(lists_of_blocks);
    RUN(resized_types_and_types_made_of_them);
    RUN(subarrays);
    RUN(distributed_arrays);
    RUN(random_nestings);
    return finish();
}
