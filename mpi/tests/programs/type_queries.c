/* What a datatype tells about itself: sizes, names, and the call that made it. */
#include "check.h"
#include <stdint.h>

#define SCALAR(type, c_type) {type, #type, sizeof(c_type), sizeof(c_type)}
#define PAIR(type, c_type) {type, #type, sizeof(c_type) + sizeof(int), sizeof(struct { c_type value; int index; })}

static const struct {
    MPI_Datatype type;
    const char *name;
    int bytes, extent;
} predefined[] = {
    SCALAR(MPI_CHAR, char), SCALAR(MPI_SIGNED_CHAR, char), SCALAR(MPI_UNSIGNED_CHAR, char), SCALAR(MPI_WCHAR, wchar_t),
    SCALAR(MPI_BYTE, char), SCALAR(MPI_PACKED, char), SCALAR(MPI_C_BOOL, bool), SCALAR(MPI_CXX_BOOL, bool),
    SCALAR(MPI_SHORT, short), SCALAR(MPI_UNSIGNED_SHORT, short), SCALAR(MPI_INT, int), SCALAR(MPI_UNSIGNED, int),
    SCALAR(MPI_LONG, long), SCALAR(MPI_UNSIGNED_LONG, long), SCALAR(MPI_UNSIGNED_LONG_LONG, long long),
    SCALAR(MPI_INT8_T, int8_t), SCALAR(MPI_INT16_T, int16_t), SCALAR(MPI_INT32_T, int32_t),
    SCALAR(MPI_INT64_T, int64_t), SCALAR(MPI_UINT8_T, int8_t), SCALAR(MPI_UINT16_T, int16_t),
    SCALAR(MPI_UINT32_T, int32_t), SCALAR(MPI_UINT64_T, int64_t),
    SCALAR(MPI_AINT, MPI_Aint), SCALAR(MPI_COUNT, MPI_Count), SCALAR(MPI_OFFSET, MPI_Offset),
    SCALAR(MPI_FLOAT, float), SCALAR(MPI_DOUBLE, double), SCALAR(MPI_LONG_DOUBLE, long double),
    SCALAR(MPI_C_DOUBLE_COMPLEX, double _Complex), SCALAR(MPI_C_LONG_DOUBLE_COMPLEX, long double _Complex),
    SCALAR(MPI_CXX_FLOAT_COMPLEX, float _Complex), SCALAR(MPI_CXX_DOUBLE_COMPLEX, double _Complex),
    SCALAR(MPI_CXX_LONG_DOUBLE_COMPLEX, long double _Complex),
    PAIR(MPI_FLOAT_INT, float), PAIR(MPI_DOUBLE_INT, double), PAIR(MPI_LONG_INT, long), PAIR(MPI_2INT, int),
    PAIR(MPI_SHORT_INT, short), PAIR(MPI_LONG_DOUBLE_INT, long double),
};

static void check_name(MPI_Datatype type, const char *wanted) {
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Type_get_name(type, name, &length);
    CHECK_TEXT(name, wanted);
    CHECK_EQ(length, strlen(wanted));
}

static int combiner_of(MPI_Datatype type) {
    MPI_Count ints, addresses, counts, types;
    int combiner;
    MPI_Type_get_envelope_c(type, &ints, &addresses, &counts, &types, &combiner);
    return combiner;
}

static void predefined_types_have_the_sizes_of_c_and_their_own_names(void) {
    for (int i = 0; i < LENGTH(predefined); i++) {
        int bytes;
        MPI_Aint lower, extent;
        CONTEXT("%s", predefined[i].name);
        MPI_Type_size(predefined[i].type, &bytes);
        MPI_Type_get_extent(predefined[i].type, &lower, &extent);
        CHECK(bytes == predefined[i].bytes && lower == 0 && extent == predefined[i].extent);
        CHECK_EQ(combiner_of(predefined[i].type), MPI_COMBINER_NAMED);
        check_name(predefined[i].type, predefined[i].name);
    }
}

static void a_derived_type_has_no_name_until_it_is_given_one(void) {
    MPI_Datatype edge;
    MPI_Type_contiguous(2, MPI_INT, &edge);
    check_name(edge, "");
    MPI_Type_set_name(edge, "edge");
    check_name(edge, "edge");
    MPI_Type_free(&edge);
}

static void a_pair_is_found_by_its_members(void) {
    MPI_Datatype pair;
    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &pair);
    CHECK(pair == MPI_DOUBLE_INT);
    MPI_Type_get_value_index(MPI_INT, MPI_INT, &pair);
    CHECK(pair == MPI_2INT);
}

/* The arguments of a constructor, in the lists that the standard puts them in. */
struct recipe {
    int combiner, ints, addresses, counts, int_list[12];
    MPI_Aint address_list[2];
    MPI_Count count_list[6];
};

#define INTS(...) .ints = LENGTH(((int[]){__VA_ARGS__})), .int_list = {__VA_ARGS__}
#define ADDRESSES(...) .addresses = LENGTH(((int[]){__VA_ARGS__})), .address_list = {__VA_ARGS__}
#define COUNTS(...) .counts = LENGTH(((int[]){__VA_ARGS__})), .count_list = {__VA_ARGS__}
#define DECODES(call, name, ...) \
    (CONTEXT("%s", #call), call, check_recipe_and_free(&(struct recipe){.combiner = MPI_COMBINER_##name, __VA_ARGS__}))

static MPI_Datatype type;

/* Every type here is made of floats, and a struct of a char too. */
static void check_recipe_and_free(const struct recipe *wanted) {
    int wanted_types = wanted->combiner == MPI_COMBINER_STRUCT ? 2 : 1;
    /* Only the large-count calls can decode a type that has large counts. */
    for (int large = wanted->counts > 0; large <= 1; large++) {
        struct recipe found = {0};
        MPI_Datatype members[2];
        int types;
        if (large) {
            MPI_Count n[4];
            MPI_Type_get_envelope_c(type, &n[0], &n[1], &n[2], &n[3], &found.combiner);
            found.ints = n[0], found.addresses = n[1], found.counts = n[2], types = n[3];
        } else {
            MPI_Type_get_envelope(type, &found.ints, &found.addresses, &types, &found.combiner);
        }
        CHECK_EQ(found.combiner, wanted->combiner);
        CHECK_INTS(((int[]){found.ints, found.addresses, found.counts, types}), wanted->ints, wanted->addresses,
                   wanted->counts, wanted_types);
        if (large)
            MPI_Type_get_contents_c(type, found.ints, found.addresses, found.counts, types, found.int_list,
                                    found.address_list, found.count_list, members);
        else
            MPI_Type_get_contents(type, found.ints, found.addresses, types, found.int_list, found.address_list,
                                  members);
        for (int i = 0; i < found.ints; i++) CHECK_EQ(found.int_list[i], wanted->int_list[i]);
        for (int i = 0; i < found.addresses; i++) CHECK_EQ(found.address_list[i], wanted->address_list[i]);
        for (int i = 0; i < found.counts; i++) CHECK_EQ(found.count_list[i], wanted->count_list[i]);
        CHECK(members[0] == MPI_FLOAT && (types == 1 || members[1] == MPI_CHAR));
    }
    MPI_Type_free(&type);
}

static const MPI_Aint at[] = {40, 8};
static const MPI_Datatype both[] = {MPI_FLOAT, MPI_CHAR};
enum { CYCLIC = MPI_DISTRIBUTE_CYCLIC, DEFAULT = MPI_DISTRIBUTE_DFLT_DARG, C = MPI_ORDER_C };
static const int cyclic[] = {CYCLIC}, by_default[] = {DEFAULT}, three[] = {3};

static void a_type_gives_back_the_arguments_that_made_it(void) {
    const int lengths[] = {2, 3}, places[] = {9, 4}, starts[] = {5, 1};
    DECODES(MPI_Type_dup(MPI_FLOAT, &type), DUP, .ints = 0);
    DECODES(MPI_Type_contiguous(1, MPI_FLOAT, &type), CONTIGUOUS, INTS(1));
    DECODES(MPI_Type_vector(2, 3, 3, MPI_FLOAT, &type), VECTOR, INTS(2, 3, 3));
    DECODES(MPI_Type_create_hvector(2, 3, -64, MPI_FLOAT, &type), HVECTOR, INTS(2, 3), ADDRESSES(-64));
    DECODES(MPI_Type_indexed(2, lengths, places, MPI_FLOAT, &type), INDEXED, INTS(2, 2, 3, 9, 4));
    DECODES(MPI_Type_create_hindexed(2, lengths, at, MPI_FLOAT, &type), HINDEXED, INTS(2, 2, 3), ADDRESSES(40, 8));
    DECODES(MPI_Type_create_indexed_block(2, 3, places, MPI_FLOAT, &type), INDEXED_BLOCK, INTS(2, 3, 9, 4));
    DECODES(MPI_Type_create_hindexed_block(2, 3, at, MPI_FLOAT, &type), HINDEXED_BLOCK, INTS(2, 3), ADDRESSES(40, 8));
    DECODES(MPI_Type_create_struct(2, lengths, at, both, &type), STRUCT, INTS(2, 2, 3), ADDRESSES(40, 8));
    DECODES(MPI_Type_create_subarray(2, places, lengths, starts, C, MPI_FLOAT, &type), SUBARRAY,
            INTS(2, 9, 4, 2, 3, 5, 1, C));
    DECODES(MPI_Type_create_darray(3, 2, 1, places, cyclic, by_default, three, C, MPI_FLOAT, &type), DARRAY,
            INTS(3, 2, 1, 9, CYCLIC, DEFAULT, 3, C));
    DECODES(MPI_Type_create_resized(MPI_FLOAT, -4, 12, &type), RESIZED, ADDRESSES(-4, 12));
}

static void a_large_count_constructor_gives_back_large_counts(void) {
    const MPI_Count lengths[] = {2, 3}, places[] = {9, 4}, starts[] = {5, 1};
    DECODES(MPI_Type_contiguous_c(1, MPI_FLOAT, &type), CONTIGUOUS, COUNTS(1));
    DECODES(MPI_Type_vector_c(2, 3, 3, MPI_FLOAT, &type), VECTOR, COUNTS(2, 3, 3));
    DECODES(MPI_Type_create_hvector_c(2, 3, -64, MPI_FLOAT, &type), HVECTOR, COUNTS(2, 3, -64));
    DECODES(MPI_Type_indexed_c(2, lengths, places, MPI_FLOAT, &type), INDEXED, COUNTS(2, 2, 3, 9, 4));
    DECODES(MPI_Type_create_hindexed_c(2, lengths, at, MPI_FLOAT, &type), HINDEXED, COUNTS(2, 2, 3, 40, 8));
    DECODES(MPI_Type_create_indexed_block_c(2, 3, places, MPI_FLOAT, &type), INDEXED_BLOCK, COUNTS(2, 3, 9, 4));
    DECODES(MPI_Type_create_hindexed_block_c(2, 3, at, MPI_FLOAT, &type), HINDEXED_BLOCK, COUNTS(2, 3, 40, 8));
    DECODES(MPI_Type_create_struct_c(2, lengths, at, both, &type), STRUCT, COUNTS(2, 2, 3, 40, 8));
    DECODES(MPI_Type_create_subarray_c(2, places, lengths, starts, C, MPI_FLOAT, &type), SUBARRAY, INTS(2, C),
            COUNTS(9, 4, 2, 3, 5, 1));
    DECODES(MPI_Type_create_darray_c(3, 2, 1, places, cyclic, by_default, three, C, MPI_FLOAT, &type), DARRAY,
            INTS(3, 2, 1, CYCLIC, DEFAULT, 3, C), COUNTS(9));
    DECODES(MPI_Type_create_resized_c(MPI_FLOAT, -4, 12, &type), RESIZED, COUNTS(-4, 12));
}

static void a_derived_member_comes_back_as_a_handle_to_free(void) {
    MPI_Datatype inner, outer;
    MPI_Type_vector(2, 3, 4, MPI_FLOAT, &inner);
    MPI_Type_contiguous(5, inner, &outer);
    MPI_Type_free(&inner);
    for (int round = 0; round < 2; round++) {
        int count;
        MPI_Aint unused;
        DECODES(MPI_Type_get_contents(outer, 1, 0, 1, &count, &unused, &type), VECTOR, INTS(2, 3, 4));
    }
    MPI_Type_free(&outer);
}

/* No such type can be stored as a list of its places. */
static void sizes_go_beyond_an_int(void) {
    const MPI_Count many = 3LL << 30;
    int small;
    MPI_Type_vector_c(many, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Type_size(type, &small);
    CHECK_EQ(small, MPI_UNDEFINED);
    for (int old = 0; old <= 1; old++) {
        MPI_Count bytes = -1, lower = -1, extent = -1;
        (old ? MPI_Type_size_x : MPI_Type_size_c)(type, &bytes);
        CHECK_EQ(bytes, 4 * many);
        (old ? MPI_Type_get_extent_x : MPI_Type_get_extent_c)(type, &lower, &extent);
        CHECK(lower == 0 && extent == 8 * many - 4);
        (old ? MPI_Type_get_true_extent_x : MPI_Type_get_true_extent_c)(type, &lower, &extent);
        CHECK(lower == 0 && extent == 8 * many - 4);

        MPI_Status status = {0};
        MPI_Count count;
        (old ? MPI_Status_set_elements_x : MPI_Status_set_elements_c)(&status, MPI_INT, many);
        CHECK_EQ(count_of(&status, MPI_INT), MPI_UNDEFINED);
        CHECK_EQ(count_of(&status, type), 1);
        MPI_Get_count_c(&status, MPI_INT, &count);
        CHECK_EQ(count, many);
        (old ? MPI_Get_elements_x : MPI_Get_elements_c)(&status, type, &count);
        CHECK_EQ(count, many);
    }
    MPI_Type_free(&type);
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(predefined_types_have_the_sizes_of_c_and_their_own_names);
    RUN(a_derived_type_has_no_name_until_it_is_given_one);
    RUN(a_pair_is_found_by_its_members);
    RUN(a_type_gives_back_the_arguments_that_made_it);
    RUN(a_large_count_constructor_gives_back_large_counts);
    RUN(a_derived_member_comes_back_as_a_handle_to_free);
    RUN(sizes_go_beyond_an_int);
    return finish();
}
