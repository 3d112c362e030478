/* Packing and unpacking, in the library's own format and in external32. */
#include "check.h"
#include <complex.h>

static MPI_Datatype every_other;

static void several_parts_make_one_message(void) {
    char out[200], in[200];
    Count position = 0, bounds[2];
    MPI_Pack("abc", 3, MPI_CHAR, out, sizeof out, &position, WORLD);
    MPI_Pack((int[]){rank, 0, 2, 0, 3}, 1, every_other, out, sizeof out, &position, WORLD);
    MPI_Pack_size(3, MPI_CHAR, WORLD, &bounds[0]);
    MPI_Pack_size(1, every_other, WORLD, &bounds[1]);
    CHECK(position > 0 && position <= bounds[0] + bounds[1]);
    MPI_Pack(NULL, 0, MPI_INT, out, sizeof out, &position, WORLD);
    MPI_Pack(&(double){2.5}, 1, MPI_DOUBLE, out, sizeof out, &position, WORLD);

    MPI_Status status;
    MPI_Sendrecv(out, position, MPI_PACKED, next, 0, in, sizeof in, MPI_PACKED, previous, 0, WORLD, &status);
    Count bytes = count_of(&status, MPI_PACKED);
    char text[4] = "";
    int ints[3];
    double real;
    position = 0;
    MPI_Unpack(in, bytes, &position, text, 3, MPI_CHAR, WORLD);
    MPI_Unpack(in, bytes, &position, ints, 3, MPI_INT, WORLD);
    MPI_Unpack(in, bytes, &position, &real, 1, MPI_DOUBLE, WORLD);
    CHECK_TEXT(text, "abc");
    CHECK_INTS(ints, previous, 2, 3);
    CHECK(real == 2.5 && position == bytes);
}

static void a_packed_message_matches_a_typed_one_either_way(void) {
    int *out = numbers(LONG, rank), *in = blanks(LONG);
    Count bytes, position = 0;
    MPI_Pack_size(LONG, MPI_INT, WORLD, &bytes);
    char *packed = malloc(bytes);
    MPI_Pack(out, LONG, MPI_INT, packed, bytes, &position, WORLD);
    MPI_Sendrecv(packed, position, MPI_PACKED, next, 0, in, LONG, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK_NUMBERS(in, LONG, previous);

    int sparse[10] = {0};
    MPI_Sendrecv((int[]){1, 2, 3, 4, 5, 6}, 6, MPI_INT, next, 0, packed, bytes, MPI_PACKED, previous, 0, WORLD,
                 MPI_STATUS_IGNORE);
    position = 0;
    MPI_Unpack(packed, bytes, &position, sparse, 2, every_other, WORLD);
    CHECK_INTS(sparse, 1, 0, 2, 0, 3, 4, 0, 5, 0, 6);
    free(out), free(in), free(packed);
}

/* Packs `value` after one byte, wants `bytes` there, and unpacks it into zeroes. */
static void check_external(MPI_Datatype type, const void *value, size_t native, const char *bytes, MPI_Aint length) {
    char packed[40] = "";
    long double back[4];
    MPI_Aint position = 1, promised;
    MPI_Pack_external_size("external32", 1, type, &promised);
    CHECK_EQ(promised, length);
    MPI_Pack_external("external32", value, 1, type, packed, 1 + length, &position);
    CHECK_EQ(position, 1 + length);
    CHECK(!memcmp(packed + 1, bytes, length));
    position = 1;
    memset(back, 0, sizeof back);
    MPI_Unpack_external("external32", packed, 1 + length, &position, back, 1, type);
    CHECK_EQ(position, 1 + length);
    CHECK(type == MPI_LONG_DOUBLE ? back[0] == *(const long double *)value : !memcmp(back, value, native));
}

#define EXTERNAL(type, c_type, value, bytes) \
    (CONTEXT("%s", #type), check_external(type, &(c_type){value}, sizeof(c_type), bytes, sizeof(bytes) - 1))

static void external32_is_big_endian(void) {
    EXTERNAL(MPI_CHAR, char, 'x', "x");
    EXTERNAL(MPI_C_BOOL, bool, true, "\1");
    EXTERNAL(MPI_SHORT, short, -2, "\xff\xfe");
    EXTERNAL(MPI_INT, int, 0x01020304, "\1\2\3\4");
    EXTERNAL(MPI_LONG_LONG, long long, 0x0102030405060708, "\1\2\3\4\5\6\7\x08");
    EXTERNAL(MPI_AINT, MPI_Aint, 0x0102, "\0\0\0\0\0\0\1\2");
    EXTERNAL(MPI_FLOAT, float, 1.5f, "\x3f\xc0\0\0");
    EXTERNAL(MPI_DOUBLE, double, -2.0, "\xc0\0\0\0\0\0\0\0");
    EXTERNAL(MPI_C_FLOAT_COMPLEX, float complex, 1.5f - 2.0f * I, "\x3f\xc0\0\0\xc0\0\0\0");
}

static void external32_has_a_long_of_four_bytes(void) {
    EXTERNAL(MPI_LONG, long, -2, "\xff\xff\xff\xfe");
    EXTERNAL(MPI_UNSIGNED_LONG, unsigned long, 0xfffffffe, "\xff\xff\xff\xfe");
}

static void external32_has_a_long_double_of_quadruple_precision(void) {
    EXTERNAL(MPI_LONG_DOUBLE, long double, -1.5L, "\xbf\xff\x80\0\0\0\0\0\0\0\0\0\0\0\0\0");
}

static void external32_drops_the_holes_of_a_derived_type(void) {
    const int sparse[] = {1, 0, 2, 0, 3};
    check_external(every_other, sparse, sizeof sparse, "\0\0\0\1\0\0\0\2\0\0\0\3", 12);

    static const struct record { short id; double value; } record = {0x0102, -2.0};
    MPI_Datatype type;
    MPI_Type_create_struct(2, (Count[]){1, 1}, (MPI_Aint[]){0, offsetof(struct record, value)},
                           (MPI_Datatype[]){MPI_SHORT, MPI_DOUBLE}, &type);
    MPI_Type_commit(&type);
    check_external(type, &record, sizeof record, "\1\2\xc0\0\0\0\0\0\0\0", 10);
    MPI_Type_free(&type);
}

static void packing_past_the_end_is_an_error(void) {
    return_errors();
    char packed[16] = "";
    int ints[3] = {-1, -1, -1};
    Count position = 4;
    CHECK(MPI_Pack(ints, 3, MPI_INT, packed, 12, &position, WORLD) != MPI_SUCCESS);
    CHECK_EQ(packed[12], 0);
}

static void unpacking_past_the_end_is_an_error(void) {
    return_errors();
    char packed[16] = "";
    int ints[3] = {0};
    Count position = 4;
    MPI_Aint external = 4;
    CHECK(MPI_Unpack(packed, 12, &position, ints, 3, MPI_INT, WORLD) != MPI_SUCCESS);
    CHECK(MPI_Unpack_external("external32", packed, 12, &external, ints, 3, MPI_INT) != MPI_SUCCESS);
}

int main(int argc, char **argv) {
    start(argc, argv);
    MPI_Type_vector(3, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    RUN(several_parts_make_one_message);
    RUN(a_packed_message_matches_a_typed_one_either_way);
    RUN(external32_is_big_endian);
    RUN(external32_has_a_long_of_four_bytes);
    RUN(external32_has_a_long_double_of_quadruple_precision);
    RUN(external32_drops_the_holes_of_a_derived_type);
    RUN(packing_past_the_end_is_an_error);
    RUN(unpacking_past_the_end_is_an_error);
    MPI_Type_free(&every_other);
    return finish();
}
