// The collectives that combine, and their operations.
#include "check.h"

// The function x -> scale * x + shift. Composing these is associative but not commutative.
struct line {
    uint32_t scale, shift;
};

static struct line compose(struct line first, struct line second) {
    return (struct line){first.scale * second.scale, first.shift * second.scale + second.shift};
}

static int marker;
static stratos_op *composition;

// cppcheck-suppress constParameter ; it has the type of a stratos_combine
static void compose_all(void *context, const void *lower, void *into, size_t count) {
    CHECK(context == &marker);
    for (size_t i = 0; i < count; i++) {
        ((struct line *)into)[i] = compose(((const struct line *)lower)[i], ((struct line *)into)[i]);
    }
}

static struct line line_of(int member, size_t i) {
    return (struct line){2 * (uint32_t)member + 3, (uint32_t)i * 7 + (uint32_t)(member * member)};
}

static struct line *lines_of(int member, size_t count) {
    struct line *lines = calloc(count + 1, sizeof *lines);
    CHECK(lines != NULL);
    for (size_t i = 0; i < count; i++) {
        lines[i] = line_of(member, i);
    }
    return lines;
}

// Whether `lines` are the elements from `first` on, combined over the members from `low` up to `high`.
static bool combines(const struct line *lines, size_t first, size_t count, int low, int high) {
    for (size_t i = 0; i < count; i++) {
        struct line expected = {1, 0};
        for (int member = low; member < high; member++) {
            expected = compose(expected, line_of(member, first + i));
        }
        if (lines[i].scale != expected.scale || lines[i].shift != expected.shift) {
            return false;
        }
    }
    return true;
}

static void reduce(struct form form) {
    const bool is_root = rank == form.root, in_place = form.in_place && is_root;
    struct line *in = lines_of(rank, form.count), *out = lines_of(in_place ? rank : 99, form.count);
    const void *input = in_place ? STRATOS_IN_PLACE : in;
    void *output = is_root ? out : NULL;
    DONE(form, stratos_reduce(form.group, form.root, input, output, form.count, composition, form.request));
    CHECK(!is_root || combines(out, 0, form.count, 0, size));
    CHECK(combines(in, 0, form.count, rank, rank + 1));
    free(in);
    free(out);
}

static void allreduce_and_scans(struct form form) {
    const int before = form.in_place ? rank : 99;
    struct line *in = lines_of(rank, form.count), *out = lines_of(before, form.count);
    const void *input = form.in_place ? STRATOS_IN_PLACE : in;
    DONE(form, stratos_allreduce(form.group, input, out, form.count, composition, form.request));
    CHECK(combines(out, 0, form.count, 0, size) && out[form.count].scale == 0);
    free(out);

    out = lines_of(before, form.count);
    DONE(form, stratos_scan(form.group, input, out, form.count, composition, form.request));
    CHECK(combines(out, 0, form.count, 0, rank + 1));
    free(out);

    out = lines_of(before, form.count);
    DONE(form, stratos_exclusive_scan(form.group, input, out, form.count, composition, form.request));
    CHECK(rank == 0 ? combines(out, 0, form.count, before, before + 1) : combines(out, 0, form.count, 0, rank));
    free(out);
    free(in);
}

static void reduce_scatter(struct form form) {
    const size_t count = form.count > 100 ? form.count / 4 : form.count;
    for (int uneven = 0; uneven < 2; uneven++) {
        size_t counts[8] = {0}, total = 0, first = 0;
        for (int member = 0; member < size; member++) {
            counts[member] = uneven ? count * (size_t)((member + 1) % 3) : count;
            first += member < rank ? counts[member] : 0;
            total += counts[member];
        }
        struct line *in = lines_of(rank, total), *out = lines_of(99, counts[rank]);
        struct line *output = form.in_place ? in : out;
        const void *input = form.in_place ? STRATOS_IN_PLACE : in;
        if (uneven) {
            DONE(form, stratos_reduce_scatterv(form.group, input, output, counts, composition, form.request));
        } else {
            DONE(form, stratos_reduce_scatter(form.group, input, output, count, composition, form.request));
        }
        CHECK(combines(output, first, counts[rank], 0, size) && out[counts[rank]].scale == 0);
        free(in);
        free(out);
    }
}

static void reducing(void) {
    in_every_form(reduce);
}

static void allreducing_and_scanning(void) {
    in_every_form(allreduce_and_scans);
}

static void reducing_and_scattering(void) {
    in_every_form(reduce_scatter);
}

// Small enough that no sum or product of 8 overflows 64 bits or loses a bit in a float, and of both signs.
static int number_of(int member, int i) {
    return (member * 5 + i * 3) % 7 - 2;
}

#define CHECK_OP(type, code, reduction, expression)                                                                    \
    do {                                                                                                               \
        type values[4] = {(type)number_of(rank, 0), (type)number_of(rank, 1), (type)number_of(rank, 2), 77};           \
        OK(stratos_allreduce(group, STRATOS_IN_PLACE, values, 3, stratos_op_of(reduction, code), NULL));               \
        for (int i = 0; i < 3; i++) {                                                                                  \
            type a = (type)number_of(0, i);                                                                            \
            for (int member = 1; member < size; member++) {                                                            \
                type b = (type)number_of(member, i);                                                                   \
                a = (type)(expression);                                                                                \
            }                                                                                                          \
            CHECK(values[i] == a && values[3] == 77);                                                                  \
        }                                                                                                              \
    } while (0)

#define CHECK_NUMBER(type, code, one)                                                                                  \
    CHECK_OP(type, code, STRATOS_SUM, a + b);                                                                          \
    CHECK_OP(type, code, STRATOS_PRODUCT, one * a * b);                                                                \
    CHECK_OP(type, code, STRATOS_MIN, a < b ? a : b);                                                                  \
    CHECK_OP(type, code, STRATOS_MAX, a > b ? a : b)

#define CHECK_INTEGER(type, code)                                                                                      \
    CHECK_NUMBER(type, code, 1ull);                                                                                    \
    CHECK_OP(type, code, STRATOS_BIT_AND, a & b);                                                                      \
    CHECK_OP(type, code, STRATOS_BIT_OR, a | b);                                                                       \
    CHECK_OP(type, code, STRATOS_BIT_XOR, a ^ b)

static void every_built_in_operation(void) {
    stratos_group *group;
    OK(stratos_group_all(flow, &group));
    CHECK_INTEGER(int8_t, STRATOS_INT8);
    CHECK_INTEGER(int16_t, STRATOS_INT16);
    CHECK_INTEGER(int32_t, STRATOS_INT32);
    CHECK_INTEGER(int64_t, STRATOS_INT64);
    CHECK_INTEGER(uint8_t, STRATOS_UINT8);
    CHECK_INTEGER(uint16_t, STRATOS_UINT16);
    CHECK_INTEGER(uint32_t, STRATOS_UINT32);
    CHECK_INTEGER(uint64_t, STRATOS_UINT64);
    CHECK_NUMBER(float, STRATOS_FLOAT, 1);
    CHECK_NUMBER(double, STRATOS_DOUBLE, 1);
    stratos_group_free(group);
}

static void add_triples(void *context, const void *lower, void *into, size_t count) {
    (void)context;
    for (size_t i = 0; i < 3 * count; i++) {
        ((unsigned char *)into)[i] += ((const unsigned char *)lower)[i];
    }
}

static void a_collective_outlives_its_operation_and_its_group(void) {
    stratos_group *group;
    stratos_op *op;
    stratos_request request;
    unsigned char *data = pattern(LARGE, 0), *once = pattern(LARGE, 0);
    OK(stratos_group_all(flow, &group));
    OK(stratos_op_new(3, add_triples, NULL, true, &op));
    OK(stratos_allreduce(group, STRATOS_IN_PLACE, data, LARGE / 3, op, &request));
    stratos_op_free(op);
    stratos_group_free(group);
    OK(stratos_wait(session, &request, NULL));
    for (size_t i = 0; i < LARGE; i++) {
        CHECK(data[i] == (unsigned char)(once[i] * size));
    }
    free(data);
    free(once);
}

static void wrong_operations(void) {
    stratos_op *op;
    CHECK(stratos_op_of(STRATOS_BIT_OR, STRATOS_DOUBLE) == NULL && strstr(stratos_last_error(), "stratos_reduction"));
    CHECK(stratos_op_of(STRATOS_INT32, STRATOS_SUM) == NULL && strstr(stratos_last_error(), "stratos_type"));
    CHECK(stratos_op_of(0, STRATOS_INT8) == NULL && stratos_op_of(STRATOS_SUM, UINT32_MAX) == NULL);
    REFUSED("`element_size`", stratos_op_new(0, add_triples, NULL, true, &op));
    REFUSED("`element_size`", stratos_op_new(SIZE_MAX, add_triples, NULL, true, &op));
    REFUSED("`combine`", stratos_op_new(1, NULL, NULL, true, &op));
    REFUSED("`op`", stratos_op_new(1, add_triples, NULL, true, NULL));
    stratos_op_free(NULL);
}

static void all_refuse(const char *words, const stratos_group *group, const void *input, void *output, size_t count,
                       const stratos_op *op) {
    const size_t counts[8] = {count, count, count, count, count, count, count, count};
    stratos_request request;
    REFUSED(words, stratos_reduce(group, rank, input, output, count, op, NULL));
    REFUSED(words, stratos_allreduce(group, input, output, count, op, NULL));
    REFUSED(words, stratos_scan(group, input, output, count, op, NULL));
    REFUSED(words, stratos_exclusive_scan(group, input, output, count, op, NULL));
    REFUSED(words, stratos_reduce_scatter(group, input, output, count, op, NULL));
    REFUSED(words, stratos_reduce_scatterv(group, input, output, counts, op, &request));
    REFUSED("STRATOS_REQUEST_NULL", stratos_wait(session, &request, NULL));
}

static void wrong_arguments_start_nothing(void) {
    const stratos_op *sum = stratos_op_of(STRATOS_SUM, STRATOS_INT64);
    stratos_group *group;
    int64_t in[16] = {1};
    OK(stratos_group_all(flow, &group));
    // Only one member goes wrong, and stays in step with the others.
    if (rank == 0) {
        int64_t out[16];
        all_refuse("`group`", NULL, in, out, 1, sum);
        all_refuse("`op`", group, in, out, 1, NULL);
        all_refuse("`input` is NULL", group, NULL, out, 1, sum);
        all_refuse("`output` is NULL", group, in, NULL, 1, sum);
        all_refuse("`output`", group, in, STRATOS_IN_PLACE, 1, sum);
        all_refuse("length", group, in, out, SIZE_MAX / 8 + 2, sum);
        all_refuse("overlap", group, in, in, 1, sum);
        all_refuse("overlap", group, in + 1, in, 2, sum);
        REFUSED("`counts`", stratos_reduce_scatterv(group, in, out, NULL, sum, NULL));
        REFUSED("`root`", stratos_reduce(group, -1, in, out, 1, sum, NULL));
        REFUSED("no member", stratos_reduce(group, size, in, out, 1, sum, NULL));
        const char *words = size > 1 ? "only the root" : "no member";
        REFUSED(words, stratos_reduce(group, 1, STRATOS_IN_PLACE, out, 1, sum, NULL));
    }
    OK(stratos_allreduce(group, in, in + 1, 1, sum, NULL));
    CHECK(in[1] == size);
    stratos_group_free(group);
}

void test_reductions(void) {
    OK(stratos_op_new(sizeof(struct line), compose_all, &marker, false, &composition));
    RUN(reducing);
    RUN(allreducing_and_scanning);
    RUN(reducing_and_scattering);
    RUN(every_built_in_operation);
    RUN(a_collective_outlives_its_operation_and_its_group);
    RUN(wrong_operations);
    RUN(wrong_arguments_start_nothing);
    stratos_op_free(composition);
}
