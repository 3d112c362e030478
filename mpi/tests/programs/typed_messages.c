/* Messages of derived types: structs, absolute addresses, large and partial ones, and types freed while in use. */
#include "check.h"

struct particle {
    char kind;
    double position[2];
    short charge;
};

static MPI_Datatype committed(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return type;
}

static MPI_Datatype vector(int count, int length, int stride) {
    MPI_Datatype type;
    MPI_Type_vector(count, length, stride, MPI_INT, &type);
    return committed(type);
}

/* It is not resized: the library must round the extent up as the compiler does. */
static MPI_Datatype particle_type(void) {
    MPI_Datatype type;
    const MPI_Aint at[] = {offsetof(struct particle, kind), offsetof(struct particle, position),
                           offsetof(struct particle, charge)};
    MPI_Type_create_struct(3, (Count[]){1, 2, 1}, at, (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_SHORT}, &type);
    return committed(type);
}

static void set_particles(struct particle *particles, int count, int seed, int padding) {
    memset(particles, padding, count * sizeof *particles);
    for (int i = 0; i < count; i++) {
        particles[i].kind = (char)('a' + i % 26);
        particles[i].position[0] = seed, particles[i].position[1] = i;
        particles[i].charge = (short)(i % 1000);
    }
}

static void structs_travel_without_their_padding(void) {
    enum { MANY = 20000 };
    static struct particle out[MANY], in[MANY], wanted[MANY];
    MPI_Datatype type = particle_type();
    MPI_Aint lower, extent;
    Count bytes;
    MPI_Type_get_extent(type, &lower, &extent);
    MPI_Type_size(type, &bytes);
    CHECK(lower == 0 && extent == sizeof(struct particle) && bytes == 19);
    for (int count = 2; count <= MANY; count *= 100) {
        set_particles(out, count, rank, 0x11);
        set_particles(in, count, -1, 0x22);
        set_particles(wanted, count, previous, 0x22);
        MPI_Sendrecv(out, count, type, next, 0, in, count, type, previous, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK(!memcmp(in, wanted, count * sizeof *in));
    }
    MPI_Type_free(&type);
}

static void a_predefined_pair_matches_a_struct_of_its_members(void) {
    struct { short value; int index; } pairs[2] = {{1, 2}, {3, rank}};
    struct member { int index; short value; } in[2];
    MPI_Datatype type;
    MPI_Type_create_struct(2, (Count[]){1, 1}, (MPI_Aint[]){offsetof(struct member, value), 0},
                           (MPI_Datatype[]){MPI_SHORT, MPI_INT}, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv(pairs, 2, MPI_SHORT_INT, next, 0, in, 2, type, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(in[0].value == pairs[0].value && in[0].index == pairs[0].index);
    CHECK(in[1].value == 3 && in[1].index == previous);
    MPI_Type_free(&type);
}

static void absolute_addresses_count_from_the_bottom(void) {
    int on_stack = rank, *on_heap = numbers(LONG, rank);
    MPI_Aint at[2];
    MPI_Datatype scattered, one_block;
    MPI_Get_address(&on_stack, &at[0]);
    MPI_Get_address(on_heap, &at[1]);
    MPI_Type_create_hindexed(2, (Count[]){1, LONG}, at, MPI_INT, &scattered);
    MPI_Type_create_hindexed(1, (Count[]){LONG}, &at[1], MPI_INT, &one_block);
    MPI_Type_commit(&scattered), MPI_Type_commit(&one_block);

    MPI_Sendrecv_replace(MPI_BOTTOM, 1, scattered, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK_EQ(on_stack, previous);
    CHECK_NUMBERS(on_heap, LONG, previous);
    MPI_Sendrecv_replace(MPI_BOTTOM, 1, one_block, previous, 0, next, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK_NUMBERS(on_heap, LONG, rank);
    MPI_Bcast(MPI_BOTTOM, 1, scattered, 0, WORLD);
    CHECK_EQ(on_stack, size - 1);
    CHECK_NUMBERS(on_heap, LONG, 0);
    MPI_Type_free(&scattered), MPI_Type_free(&one_block);
    free(on_heap);
}

/* Blocks of `length` ints, one every `stride`. */
struct comb {
    int length, stride;
};

static int place_of(struct comb comb, int i) { return i / comb.length * comb.stride + i % comb.length; }

/* The first `count` teeth hold what `previous` had in those of `from`, and all else of `room` is blank. */
static void check_comb(int *in, int room, struct comb to, struct comb from, int count) {
    for (int i = 0; i < count; i++) {
        CHECK_EQ(in[place_of(to, i)], number(previous, place_of(from, i)));
        in[place_of(to, i)] = BLANK;
    }
    for (int i = 0; i <= room; i++) CHECK_EQ(in[i], BLANK);
}

static void large_messages_have_a_different_layout_on_each_side(void) {
    enum { INTS = 3 * 7 * 10000, ROOM = 2 * INTS };
    const struct comb combs[] = {{INTS, INTS}, {1, 2}, {7, 9}, {30000, 30011}};
    int *out = numbers(ROOM, rank), *in = blanks(ROOM);
    for (int i = 0; i < LENGTH(combs) * LENGTH(combs); i++) {
        struct comb from = combs[i / LENGTH(combs)], to = combs[i % LENGTH(combs)];
        CONTEXT("blocks of %d into blocks of %d", from.length, to.length);
        MPI_Datatype sent = vector(INTS / from.length, from.length, from.stride);
        MPI_Datatype received = vector(INTS / to.length, to.length, to.stride);
        MPI_Sendrecv(out, 1, sent, next, 0, in, 1, received, previous, 0, WORLD, MPI_STATUS_IGNORE);
        check_comb(in, ROOM, to, from, INTS);
        MPI_Type_free(&sent), MPI_Type_free(&received);
    }
    free(out), free(in);
}

static void a_short_message_fills_only_the_first_places(void) {
    const struct comb plain = {1, 1}, comb = {3, 4};
    int *out = numbers(LONG, rank), *in = blanks(2 * LONG);
    MPI_Datatype type = vector(LONG / 3, 3, 4);
    const int counts[] = {0, 4, LONG / 2};
    for (int i = 0; i < LENGTH(counts); i++) {
        MPI_Status status;
        Count elements;
        MPI_Sendrecv(out, counts[i], MPI_INT, next, 0, in, 1, type, previous, 0, WORLD, &status);
        check_comb(in, 2 * LONG, comb, plain, counts[i]);
        MPI_Get_elements(&status, type, &elements);
        CHECK_EQ(elements, counts[i]);
        CHECK_EQ(count_of(&status, type), counts[i] ? MPI_UNDEFINED : 0);
    }
    MPI_Type_free(&type);
    free(out), free(in);
}

static void elements_are_counted_across_members_of_different_sizes(void) {
    struct particle out[2], in[3];
    MPI_Datatype whole = particle_type(), one_and_a_half;
    const MPI_Aint at[] = {0, sizeof *out, sizeof *out + offsetof(struct particle, position)};
    MPI_Type_create_struct(3, (Count[]){1, 1, 1}, at, (MPI_Datatype[]){whole, MPI_CHAR, MPI_DOUBLE}, &one_and_a_half);
    MPI_Type_commit(&one_and_a_half);
    set_particles(out, 2, rank, 0);
    set_particles(in, 3, -1, 0);
    MPI_Status status;
    Count elements;
    MPI_Sendrecv(out, 1, one_and_a_half, next, 0, in, 3, whole, previous, 0, WORLD, &status);
    MPI_Get_elements(&status, whole, &elements);
    CHECK(elements == 6 && count_of(&status, whole) == MPI_UNDEFINED && count_of(&status, one_and_a_half) == 1);
    CHECK(in[1].position[0] == previous && in[2].position[0] == -1);
    MPI_Type_free(&whole), MPI_Type_free(&one_and_a_half);
}

static void a_type_of_no_bytes_makes_an_empty_message(void) {
    MPI_Datatype empty[3];
    MPI_Type_contiguous(0, MPI_INT, &empty[0]);
    MPI_Type_vector(4, 0, 2, MPI_INT, &empty[1]);
    MPI_Type_create_struct(0, NULL, NULL, NULL, &empty[2]);
    for (int i = 0; i < LENGTH(empty); i++) {
        int in = BLANK;
        MPI_Status status;
        MPI_Type_commit(&empty[i]);
        MPI_Sendrecv(&rank, 5, empty[i], next, 0, &in, 5, empty[i], previous, 0, WORLD, &status);
        CHECK(in == BLANK && count_of(&status, empty[i]) == 0 && count_of(&status, MPI_INT) == 0);
        MPI_Type_free(&empty[i]);
    }
}

static void requests_outlive_their_types(void) {
    const struct comb comb = {1, 2};
    for (int count = SHORT; count <= LONG; count += LONG - SHORT)
        for (int persistent = 0; persistent <= 1; persistent++) {
            int *out = blanks(2 * count), *in = blanks(2 * count);
            MPI_Datatype type = vector(count, 1, 2);
            MPI_Request requests[2];
            /* A persistent send reads its buffer when it starts. */
            if (!persistent) fill(out, 2 * count, rank);
            (persistent ? MPI_Send_init : MPI_Isend)(out, 1, type, next, 0, WORLD, &requests[0]);
            (persistent ? MPI_Recv_init : MPI_Irecv)(in, 1, type, previous, 0, WORLD, &requests[1]);
            MPI_Type_free(&type);
            MPI_Datatype successor = vector(2, 2, 5);
            if (persistent) fill(out, 2 * count, rank);
            for (int round = 0; round <= persistent; round++) {
                if (persistent) MPI_Startall(2, requests);
                MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
                check_comb(in, 2 * count, comb, comb, count);
            }
            for (int i = 0; persistent && i < 2; i++) MPI_Request_free(&requests[i]);
            MPI_Type_free(&successor);
            free(out), free(in);
        }
}

static void the_data_is_in_place_once_get_status_says_so(void) {
    const struct comb comb = {1, 2};
    int *out = numbers(2 * LONG, rank), *in = blanks(2 * LONG), done;
    MPI_Datatype type = vector(LONG, 1, 2);
    MPI_Request send, receive;
    MPI_Message message;
    MPI_Isend(out, 1, type, next, 0, WORLD, &send);
    MPI_Mprobe(previous, 0, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Imrecv(in, 1, type, &message, &receive);
    do MPI_Request_get_status(receive, &done, MPI_STATUS_IGNORE);
    while (!done);
    check_comb(in, 2 * LONG, comb, comb, LONG);
    MPI_Request_free(&receive);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
    free(out), free(in);
}

static void a_freed_receive_still_scatters_its_message(void) {
    static int in[6];
    MPI_Datatype type = vector(3, 1, 2);
    MPI_Request receive;
    MPI_Irecv(in, 1, type, previous, 0, WORLD, &receive);
    MPI_Request_free(&receive);
    MPI_Type_free(&type);
    MPI_Ssend((int[]){1, 2, 3}, 3, MPI_INT, next, 0, WORLD);
    MPI_Sendrecv(NULL, 0, MPI_INT, next, 0, NULL, 0, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK_INTS(in, 1, 0, 2, 0, 3, 0);
}

static void truncation_stays_inside_the_type(void) {
    return_errors();
    int *out = numbers(LONG, rank), *in = blanks(LONG);
    MPI_Datatype type = vector(2, 1, 2);
    for (int count = SHORT; count <= LONG; count += LONG - SHORT) {
        MPI_Request send;
        OK(MPI_Isend(out, count, MPI_INT, next, 0, WORLD, &send));
        CHECK_CLASS(MPI_Recv(in, 1, type, previous, 0, WORLD, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
        OK(MPI_Wait(&send, MPI_STATUS_IGNORE));
        for (int i = 0; i < LONG; i++) CHECK(i == 0 || i == 2 || in[i] == BLANK);
    }
    MPI_Type_free(&type);
    free(out), free(in);
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(structs_travel_without_their_padding);
    RUN(a_predefined_pair_matches_a_struct_of_its_members);
    RUN(absolute_addresses_count_from_the_bottom);
    RUN(large_messages_have_a_different_layout_on_each_side);
    RUN(a_short_message_fills_only_the_first_places);
    RUN(elements_are_counted_across_members_of_different_sizes);
    RUN(a_type_of_no_bytes_makes_an_empty_message);
    RUN(requests_outlive_their_types);
    RUN(the_data_is_in_place_once_get_status_says_so);
    RUN(a_freed_receive_still_scatters_its_message);
    RUN(truncation_stays_inside_the_type);
    return finish();
}
