/* Runs a collective in its blocking, non-blocking and persistent forms, on buffers of several shapes.
 *
 * A trial says what `out` and `in` hold, and what `in` should hold afterwards. Then it makes its call with COLLECTIVE.
 * Every other word of both buffers must stay as it was. Data counts in items of two words.
 */
#ifndef FORMS_H
#define FORMS_H

#include "check.h"

/* A long trial moves about 1 MiB. The number is prime, so that no size of job divides it. */
enum { LONG_ITEMS = 131071, MAX_WORDS = 8 * LONG_ITEMS };

/* An item is `per_item` of `type`. It spans `words` words, of which it uses `first` and `second`. */
struct shape {
    MPI_Datatype type;
    int per_item, words, first, second;
};

enum { PLAIN, PAIRED, HOLED, SHAPES };
static struct shape shapes[SHAPES];

static inline void make_shapes(void) {
    MPI_Datatype paired, swapped, holed;
    MPI_Type_contiguous(2, MPI_UNSIGNED, &paired);
    MPI_Type_create_indexed_block(2, 1, (Count[]){3, 1}, MPI_UNSIGNED, &swapped);
    MPI_Type_create_resized(swapped, 0, 4 * sizeof(unsigned), &holed);
    MPI_Type_free(&swapped);
    MPI_Type_commit(&paired), MPI_Type_commit(&holed);
    shapes[PLAIN] = (struct shape){MPI_UNSIGNED, 2, 2, 0, 1};
    shapes[PAIRED] = (struct shape){paired, 1, 2, 0, 1};
    shapes[HOLED] = (struct shape){holed, 1, 4, 3, 1};
}

static struct buffer {
    struct shape shape;
    /* The words past `used` are 0. */
    int used;
    unsigned data[MAX_WORDS], wanted[MAX_WORDS];
    /* The blocks of the `v` and `w` forms: in items, and as those calls take them. */
    int items[MAX_RANKS], places[MAX_RANKS];
    Count counts[MAX_RANKS], displacements[MAX_RANKS], offsets[MAX_RANKS];
    MPI_Aint addresses[MAX_RANKS];
    MPI_Datatype types[MAX_RANKS];
} out, in;

struct item {
    unsigned first, second;
};

/* A restarted request finds other data in the same buffers. */
static enum form { BLOCKING, NONBLOCKING, PERSISTENT, RESTARTED } form;
static MPI_Request request;

/* Item `i` of what `from` has for `to`. Its first word is odd, so that no product of them vanishes. */
static inline struct item item(int from, int to, int i) {
    unsigned mixed = ((unsigned)i * 1024 + (unsigned)(form * 256 + from * 16 + to) + 1) * 2654435761u;
    return (struct item){mixed >> 3 | 1, mixed};
}

static inline void store(const struct shape *shape, unsigned *words, int place, struct item value) {
    words[place * shape->words + shape->first] = value.first;
    words[place * shape->words + shape->second] = value.second;
}

static inline void expect_item(struct buffer *buffer, int place, struct item value) {
    /* The margin shows an overrun. */
    int end = (place + 8) * buffer->shape.words;
    CHECK(end <= MAX_WORDS);
    if (end > buffer->used) buffer->used = end;
    store(&buffer->shape, buffer->wanted, place, value);
}

/* After the call, `count` items at `place` of `in` are what `from` has for `to`. */
static inline void expect(int place, int count, int from, int to) {
    for (int i = 0; i < count; i++) expect_item(&in, place + i, item(from, to, i));
}

/* Before the call, `count` items at `place` are what this rank has for `to`. */
static inline void put(struct buffer *buffer, int place, int count, int me, int to) {
    for (int i = 0; i < count; i++) {
        expect_item(buffer, place + i, item(me, to, i));
        store(&buffer->shape, buffer->data, place + i, item(me, to, i));
    }
}

/* The call may leave anything in these items of `in`. */
static inline void disregard(int place, int count) {
    int words = in.shape.words;
    for (int i = place * words; i < (place + count) * words; i += words) {
        in.wanted[i + in.shape.first] = in.data[i + in.shape.first];
        in.wanted[i + in.shape.second] = in.data[i + in.shape.second];
    }
}

/* The three arguments that describe `count` items of a buffer. */
#define ITEMS(buffer, count) (buffer).data, (count) * (buffer).shape.per_item, (buffer).shape.type

/* Lays out blocks of the given `items`, last first and with a gap after each. */
static inline void lay_out(struct buffer *buffer, int count) {
    for (int i = count - 1, place = 1; i >= 0; place += buffer->items[i--] + 1) {
        buffer->places[i] = place;
        buffer->displacements[i] = place * buffer->shape.per_item;
        buffer->offsets[i] = buffer->addresses[i] = place * buffer->shape.words * (int)sizeof(unsigned);
        buffer->counts[i] = buffer->items[i] * buffer->shape.per_item;
        buffer->types[i] = buffer->shape.type;
    }
}

/* For the `w` forms: describes every other plain block by another type. */
static inline void vary_types(struct buffer *buffer, int count) {
    for (int i = 1; i < count; i += 2)
        if (buffer->types[i] == MPI_UNSIGNED) buffer->types[i] = shapes[PAIRED].type, buffer->counts[i] /= 2;
}

/* Around `items`, and 0 for every fourth `i`. */
static inline int uneven(int items, int i) { return i % 4 == 1 ? 0 : items + (items > 0) * (i % 3); }

#define V(buffer) (buffer).data, (buffer).counts, (buffer).displacements, (buffer).shape.type

#define COLLECTIVE(blocking, nonblocking, ...) \
    do { \
        if (form == BLOCKING) blocking(__VA_ARGS__); \
        if (form == NONBLOCKING) nonblocking(__VA_ARGS__, &request); \
        if (form == PERSISTENT) blocking##_init(__VA_ARGS__, MPI_INFO_NULL, &request); \
        if (form >= PERSISTENT) MPI_Start(&request); \
        if (form != BLOCKING) MPI_Wait(&request, MPI_STATUS_IGNORE); \
        if (form == RESTARTED) MPI_Request_free(&request); \
    } while (0)

static inline void check_and_clear(struct buffer *buffer, const char *name) {
    int used = buffer->used + 64;
    if (memcmp(buffer->data, buffer->wanted, used * sizeof(unsigned)))
        for (int i = 0;; i++)
            if (buffer->data[i] != buffer->wanted[i])
                FAIL("word %d of `%s` is %#x, not %#x", i, name, buffer->data[i], buffer->wanted[i]);
    memset(buffer->data, 0, used * sizeof(unsigned));
    memset(buffer->wanted, 0, used * sizeof(unsigned));
    buffer->used = 0;
}

static inline void in_every_form(void (*trial)(void), int out_shape, int in_shape) {
    size_t length = strlen(context);
    out.shape = shapes[out_shape], in.shape = shapes[in_shape];
    for (form = BLOCKING; form <= RESTARTED; form++) {
        snprintf(context + length, sizeof context - length, ", shapes %d and %d, form %d", out_shape, in_shape, form);
        trial();
        check_and_clear(&in, "in");
        check_and_clear(&out, "out");
    }
    context[length] = '\0';
}

#endif
