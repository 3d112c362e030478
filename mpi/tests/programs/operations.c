/* Every predefined operation on each of its types, and what a user's operation can count on. */
#include "check.h"
#include <complex.h>
#include <stdint.h>

enum { ELEMENTS = 19 };

/* From -2 to 2, so that no product overflows an int. Zeroes are rare, so that some columns have none. */
static int sample(int r, int i) {
    int value = (r * r * 3 + i * (r + 2) + i / 5) % 5 - 2;
    return value == 0 && i % 3 ? 2 : value;
}

/* Reduces the ranks' `value`s, and compares with `formula` of `a` and `b`. Both are expressions, `value` in r and i. */
#define TRY(type, T, value, op, formula) \
    do { \
        T mine[ELEMENTS], found[ELEMENTS]; \
        CONTEXT("%s on %s", #op, #T); \
        for (int i = 0, r = rank; i < ELEMENTS; i++) mine[i] = (T)(value); \
        MPI_Allreduce(mine, found, ELEMENTS, type, op, WORLD); \
        for (int i = 0; i < ELEMENTS; i++) { \
            int r = 0; \
            T a = (T)(value); \
            for (r = 1; r < size; r++) { \
                T b = (T)(value); \
                a = (T)(formula); \
            } \
            CHECK(found[i] == a); \
        } \
    } while (0)

#define ARITHMETIC(type, T, value) \
    TRY(type, T, value, MPI_SUM, a + b); \
    TRY(type, T, value, MPI_PROD, 1LL * a * b)
#define ORDERED(type, T, value) \
    ARITHMETIC(type, T, value); \
    TRY(type, T, value, MPI_MIN, a < b ? a : b); \
    TRY(type, T, value, MPI_MAX, a > b ? a : b)
#define BITWISE(type, T) \
    TRY(type, T, sample(r, i) * 37, MPI_BAND, a & b); \
    TRY(type, T, sample(r, i) * 37, MPI_BOR, a | b); \
    TRY(type, T, sample(r, i) * 37, MPI_BXOR, a ^ b)
#define LOGICAL(type, T) \
    TRY(type, T, sample(r, i), MPI_LAND, a && b); \
    TRY(type, T, i % 2 ? sample(r, i) : r == i / 2, MPI_LOR, a || b); \
    TRY(type, T, sample(r, i), MPI_LXOR, !a != !b)
#define ADDRESS(type, T) ORDERED(type, T, sample(r, i)); BITWISE(type, T)
#define INTEGER(type, T) ADDRESS(type, T); LOGICAL(type, T)

static void signed_integers(void) {
    INTEGER(MPI_SIGNED_CHAR, signed char);
    INTEGER(MPI_SHORT, short);
    INTEGER(MPI_INT, int);
    INTEGER(MPI_LONG, long);
    INTEGER(MPI_LONG_LONG, long long);
    INTEGER(MPI_INT8_T, int8_t);
    INTEGER(MPI_INT16_T, int16_t);
    INTEGER(MPI_INT32_T, int32_t);
    INTEGER(MPI_INT64_T, int64_t);
    ADDRESS(MPI_AINT, MPI_Aint);
    ADDRESS(MPI_OFFSET, MPI_Offset);
    ADDRESS(MPI_COUNT, MPI_Count);
}

/* The negative samples become the largest values, and sums and products wrap round. */
static void unsigned_integers(void) {
    INTEGER(MPI_UNSIGNED_CHAR, unsigned char);
    INTEGER(MPI_UNSIGNED_SHORT, unsigned short);
    INTEGER(MPI_UNSIGNED, unsigned);
    INTEGER(MPI_UNSIGNED_LONG, unsigned long);
    INTEGER(MPI_UNSIGNED_LONG_LONG, unsigned long long);
    INTEGER(MPI_UINT8_T, uint8_t);
    INTEGER(MPI_UINT16_T, uint16_t);
    INTEGER(MPI_UINT32_T, uint32_t);
    INTEGER(MPI_UINT64_T, uint64_t);
}

/* The values are such that every order of operations is exact. */
static void floating_point_numbers(void) {
    ORDERED(MPI_FLOAT, float, sample(r, i) * 0.75);
    ORDERED(MPI_DOUBLE, double, sample(r, i) * 0.75);
    ORDERED(MPI_LONG_DOUBLE, long double, sample(r, i) * 0.75);
    ARITHMETIC(MPI_C_FLOAT_COMPLEX, float complex, sample(r, i) + sample(r, i + 1) * I);
    ARITHMETIC(MPI_C_DOUBLE_COMPLEX, double complex, sample(r, i) + sample(r, i + 1) * I);
    ARITHMETIC(MPI_C_LONG_DOUBLE_COMPLEX, long double complex, sample(r, i) + sample(r, i + 1) * I);
    ARITHMETIC(MPI_CXX_FLOAT_COMPLEX, float complex, sample(r, i) + sample(r, i + 1) * I);
    ARITHMETIC(MPI_CXX_DOUBLE_COMPLEX, double complex, sample(r, i) + sample(r, i + 1) * I);
    ARITHMETIC(MPI_CXX_LONG_DOUBLE_COMPLEX, long double complex, sample(r, i) + sample(r, i + 1) * I);
}

static void a_long_double_keeps_more_digits_than_a_double(void) {
    TRY(MPI_LONG_DOUBLE, long double, 1 + (r + i) * 0x1p-58L, MPI_SUM, a + b);
}

static void booleans_and_bytes(void) {
    LOGICAL(MPI_C_BOOL, bool);
    LOGICAL(MPI_CXX_BOOL, bool);
    BITWISE(MPI_BYTE, unsigned char);
}

/* The indices fall as the ranks rise, so a tie goes to the highest rank. */
#define TRY_LOCATION(type, T, op, beats) \
    do { \
        struct { T value; int index; } pairs[ELEMENTS]; \
        CONTEXT("%s on %s", #op, #type); \
        for (int i = 0; i < ELEMENTS; i++) pairs[i].value = sample(rank, i), pairs[i].index = 100 - rank; \
        MPI_Allreduce(MPI_IN_PLACE, pairs, ELEMENTS, type, op, WORLD); \
        for (int i = 0; i < ELEMENTS; i++) { \
            int best = 0; \
            for (int r = 1; r < size; r++) best = sample(r, i) beats sample(best, i) ? r : best; \
            CHECK(pairs[i].value == sample(best, i) && pairs[i].index == 100 - best); \
        } \
    } while (0)
#define LOCATION(type, T) TRY_LOCATION(type, T, MPI_MINLOC, <=); TRY_LOCATION(type, T, MPI_MAXLOC, >=)

static void the_location_of_an_extreme_is_its_lowest_index(void) {
    LOCATION(MPI_FLOAT_INT, float);
    LOCATION(MPI_DOUBLE_INT, double);
    LOCATION(MPI_LONG_INT, long);
    LOCATION(MPI_2INT, int);
    LOCATION(MPI_SHORT_INT, short);
    LOCATION(MPI_LONG_DOUBLE_INT, long double);
}

static void a_long_reduction_does_not_cut_a_padded_pair(void) {
    enum { PAIRS = 50021 };
    static struct { double value; int index; } pairs[PAIRS];
    for (int i = 0; i < PAIRS; i++) pairs[i].value = i % size == rank ? -i : 1, pairs[i].index = rank;
    MPI_Allreduce(MPI_IN_PLACE, pairs, PAIRS, MPI_DOUBLE_INT, MPI_MINLOC, WORLD);
    for (int i = 0; i < PAIRS; i++) CHECK(pairs[i].value == -i && pairs[i].index == i % size);
}

/* A solver whose ranks disagree on the last bit of a residual may leave its loop on some of them only. */
static void every_rank_gets_the_same_rounding(void) {
    static double values[40009], first[40009];
    for (int count = 7; count <= LENGTH(values); count += LENGTH(values) - 7) {
        for (int i = 0; i < count; i++) values[i] = (rank % 2 ? -1e9 : 1e9) / (3 + i + rank / 2) + 1.0 / (3 + rank);
        MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_SUM, WORLD);
        memcpy(first, values, sizeof first);
        MPI_Bcast(first, count, MPI_DOUBLE, 0, WORLD);
        CHECK(!memcmp(first, values, sizeof first));
    }
}

/* Appends the right operand's decimal digits to the left's, on a type whose int lies before its address. */
/* cppcheck-suppress constParameter ; MPI_User_function fixes the signature */
static void concatenate(void *left, void *right, Count *count, MPI_Datatype *type) {
    MPI_Aint lower, extent;
    MPI_Type_get_true_extent(*type, &lower, &extent);
    const int *a = (const int *)((char *)left + lower);
    int *b = (int *)((char *)right + lower);
    for (Count i = 0; i < *count; i++) {
        int shifted = a[i];
        for (int rest = b[i]; rest > 0; rest /= 10) shifted *= 10;
        b[i] += shifted;
    }
}

static void reduce_local_puts_its_first_buffer_on_the_left(void) {
    MPI_Op op;
    int values[2] = {3, 4}, commutes;
    MPI_Op_create(concatenate, 0, &op);
    MPI_Reduce_local((int[]){1, 2}, values, 2, MPI_INT, op);
    CHECK_INTS(values, 13, 24);
    MPI_Reduce_local((int[]){20, 20}, values, 2, MPI_INT, MPI_MAX);
    MPI_Reduce_local(NULL, NULL, 0, MPI_INT, MPI_SUM);
    CHECK_INTS(values, 20, 24);
    MPI_Op_commutative(op, &commutes);
    CHECK(!commutes);
    MPI_Op_commutative(MPI_SUM, &commutes);
    CHECK(commutes);
    MPI_Op_free(&op);
    CHECK(op == MPI_OP_NULL);
}

static void a_reduction_outlives_its_operation_and_its_type(void) {
    MPI_Op op;
    MPI_Datatype type;
    MPI_Request request;
    int out[3] = {rank + 1, rank + 1, BLANK}, in[3] = {BLANK, BLANK, BLANK}, wanted = 0;
    MPI_Op_create(concatenate, 0, &op);
    MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){-2 * (MPI_Aint)sizeof(int)}, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Iallreduce(&out[2], &in[2], 2, type, op, WORLD, &request);
    MPI_Op_free(&op), MPI_Type_free(&type);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int r = 0; r < size; r++) wanted = 10 * wanted + r + 1;
    CHECK_INTS(in, wanted, wanted, BLANK);
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(signed_integers);
    RUN(unsigned_integers);
    RUN(floating_point_numbers);
    RUN(a_long_double_keeps_more_digits_than_a_double);
    RUN(booleans_and_bytes);
    RUN(the_location_of_an_extreme_is_its_lowest_index);
    RUN(a_long_reduction_does_not_cut_a_padded_pair);
    RUN(every_rank_gets_the_same_rounding);
    RUN(reduce_local_puts_its_first_buffer_on_the_left);
    RUN(a_reduction_outlives_its_operation_and_its_type);
    return finish();
}
