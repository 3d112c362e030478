// The collectives that only move bytes.
#include "check.h"

#define GAP 0xee

enum cut { EVEN, END_TO_END, BACKWARDS_WITH_GAPS, CUTS };

// A buffer with a block for each member.
struct blocks {
    unsigned char *bytes;
    size_t total, lengths[8], offsets[8];
    // What the call is given.
    const size_t *given_offsets;
};

// Uneven lengths, some of them 0, depend on the sum of the member and `salt`.
static void cut_blocks(struct blocks *blocks, enum cut cut, size_t count, int salt) {
    memset(blocks, 0, sizeof *blocks);
    for (int i = 0; i < size; i++) {
        int member = cut == BACKWARDS_WITH_GAPS ? size - 1 - i : i;
        blocks->lengths[member] = cut == EVEN ? count : count * (size_t)((member + salt + 1) % 3);
        blocks->offsets[member] = blocks->total;
        blocks->total += blocks->lengths[member] + (cut == BACKWARDS_WITH_GAPS ? 5 : 0);
    }
    blocks->given_offsets = cut == BACKWARDS_WITH_GAPS ? blocks->offsets : NULL;
    blocks->bytes = pattern(blocks->total, 0);
    memset(blocks->bytes, GAP, blocks->total + 1);
}

static void fill(struct blocks *blocks, int member, int seed) {
    unsigned char *bytes = pattern(blocks->lengths[member], seed);
    memcpy(blocks->bytes + blocks->offsets[member], bytes, blocks->lengths[member]);
    free(bytes);
}

// Each block has the pattern of `first + step * member`, and nothing else has been written.
static void check_and_free(struct blocks *blocks, int first, int step) {
    for (int member = 0; member < size; member++) {
        CHECK(has_pattern(blocks->bytes + blocks->offsets[member], blocks->lengths[member], first + step * member));
        memset(blocks->bytes + blocks->offsets[member], GAP, blocks->lengths[member]);
    }
    CHECK(blocks->bytes[0] == GAP && memcmp(blocks->bytes, blocks->bytes + 1, blocks->total) == 0);
    free(blocks->bytes);
}

static void broadcast(struct form form) {
    unsigned char *data = pattern(4 * form.count, rank);
    DONE(form, stratos_broadcast(form.group, form.root, data, 4 * form.count, form.request));
    CHECK(has_pattern(data, 4 * form.count, form.root));
    free(data);
}

static void gather(struct form form) {
    for (enum cut cut = EVEN; cut < CUTS; cut++) {
        struct blocks all;
        cut_blocks(&all, cut, form.count, 0);
        const bool is_root = rank == form.root, in_place = form.in_place && is_root;
        const size_t length = all.lengths[rank], *lengths = is_root ? all.lengths : NULL;
        unsigned char *bytes = pattern(length, rank), *into = is_root ? all.bytes : NULL;
        const void *own = in_place ? STRATOS_IN_PLACE : bytes;
        if (in_place) {
            fill(&all, rank, rank);
        }
        if (cut == EVEN) {
            DONE(form, stratos_gather(form.group, form.root, own, length, into, form.request));
        } else {
            const size_t *offsets = all.given_offsets;
            DONE(form, stratos_gatherv(form.group, form.root, own, length, into, lengths, offsets, form.request));
        }
        is_root ? check_and_free(&all, 0, 1) : free(all.bytes);
        free(bytes);
    }
}

static void scatter(struct form form) {
    for (enum cut cut = EVEN; cut < CUTS; cut++) {
        struct blocks all;
        cut_blocks(&all, cut, form.count, 0);
        for (int member = 0; member < size; member++) {
            fill(&all, member, member);
        }
        const bool is_root = rank == form.root, in_place = form.in_place && is_root;
        const size_t length = all.lengths[rank], *lengths = is_root ? all.lengths : NULL;
        const unsigned char *from = is_root ? all.bytes : NULL;
        unsigned char *bytes = pattern(length, 99);
        void *own = in_place ? STRATOS_IN_PLACE : bytes;
        if (cut == EVEN) {
            DONE(form, stratos_scatter(form.group, form.root, from, own, length, form.request));
        } else {
            const size_t *offsets = all.given_offsets;
            DONE(form, stratos_scatterv(form.group, form.root, from, lengths, offsets, own, length, form.request));
        }
        CHECK(has_pattern(bytes, length, in_place ? 99 : rank));
        check_and_free(&all, 0, 1);
        free(bytes);
    }
}

static void allgather(struct form form) {
    for (enum cut cut = EVEN; cut < CUTS; cut++) {
        struct blocks all;
        cut_blocks(&all, cut, form.count, 0);
        const size_t length = all.lengths[rank], *offsets = all.given_offsets;
        unsigned char *bytes = pattern(length, rank);
        const void *own = form.in_place ? STRATOS_IN_PLACE : bytes;
        if (form.in_place) {
            fill(&all, rank, rank);
        }
        if (cut == EVEN) {
            DONE(form, stratos_allgather(form.group, own, length, all.bytes, form.request));
        } else {
            DONE(form, stratos_allgatherv(form.group, own, length, all.bytes, all.lengths, offsets, form.request));
        }
        check_and_free(&all, 0, 1);
        free(bytes);
    }
}

static void alltoall(struct form form) {
    for (enum cut cut = EVEN; cut < CUTS; cut++) {
        struct blocks from, to;
        // The uneven buffers are laid out differently.
        cut_blocks(&from, cut == EVEN ? EVEN : CUTS - cut, form.count, rank);
        cut_blocks(&to, cut, form.count, rank);
        for (int member = 0; member < size; member++) {
            fill(form.in_place ? &to : &from, member, 8 * rank + member);
        }
        const void *sent = form.in_place ? STRATOS_IN_PLACE : from.bytes;
        if (cut == EVEN) {
            DONE(form, stratos_alltoall(form.group, sent, to.bytes, form.count, form.request));
        } else {
            DONE(form, stratos_alltoallv(form.group, sent, form.in_place ? NULL : from.lengths, from.given_offsets,
                                         to.bytes, to.lengths, to.given_offsets, form.request));
        }
        check_and_free(&to, rank, 8);
        free(from.bytes);
    }
}

static void broadcasting(void) {
    in_every_form(broadcast);
}

static void gathering(void) {
    in_every_form(gather);
}

static void scattering(void) {
    in_every_form(scatter);
}

static void gathering_at_all(void) {
    in_every_form(allgather);
}

static void all_to_all(void) {
    in_every_form(alltoall);
}

// `one` is the member's own buffer, or `from`; `many` is `all`, or `to`.
static void all_refuse(const char *words, const stratos_group *group, void *one, void *many, size_t length) {
    const size_t lengths[8] = {length, length, length, length, length, length, length, length};
    REFUSED(words, stratos_gather(group, rank, one, length, many, NULL));
    REFUSED(words, stratos_gatherv(group, rank, one, length, many, lengths, NULL, NULL));
    REFUSED(words, stratos_scatter(group, rank, many, one, length, NULL));
    REFUSED(words, stratos_scatterv(group, rank, many, lengths, NULL, one, length, NULL));
    REFUSED(words, stratos_allgather(group, one, length, many, NULL));
    REFUSED(words, stratos_allgatherv(group, one, length, many, lengths, NULL, NULL));
    REFUSED(words, stratos_alltoall(group, one, many, length, NULL));
    REFUSED(words, stratos_alltoallv(group, one, lengths, NULL, many, lengths, NULL, NULL));
}

static void refuse_at_rank_0(const stratos_group *group) {
    char one[32] = {0}, many[32] = {0};
    const size_t ones[8] = {1, 1, 1, 1, 1, 1, 1, 1}, zeros[8] = {0}, far[8] = {SIZE_MAX - 1};
    all_refuse("`group`", NULL, one, many, 1);
    all_refuse("is NULL", group, NULL, many, 1);
    all_refuse("is NULL", group, one, NULL, 1);
    all_refuse("length", group, one, STRATOS_IN_PLACE, 1);
    all_refuse("length", group, one, many, SIZE_MAX / 2 + 1);
    all_refuse("overlap", group, many + 1, many, 2);
    REFUSED("`group`", stratos_barrier(NULL, NULL));
    REFUSED("`group`", stratos_broadcast(NULL, 0, one, 1, NULL));
    REFUSED("`data`", stratos_broadcast(group, 0, NULL, 1, NULL));
    REFUSED("`root`", stratos_broadcast(group, -1, one, 1, NULL));
    REFUSED("no member", stratos_broadcast(group, size, one, 1, NULL));
    REFUSED("no member", stratos_gather(group, size, one, 1, many, NULL));
    REFUSED("`root`", stratos_scatterv(group, -1, many, ones, NULL, one, 1, NULL));
    REFUSED("`lengths`", stratos_allgatherv(group, one, 1, many, NULL, NULL, NULL));
    REFUSED("length", stratos_allgatherv(group, one, 1, many, ones, far, NULL));
    REFUSED("this member's block", stratos_gatherv(group, 0, one, 2, many, ones, NULL, NULL));
    REFUSED("this member's block", stratos_alltoallv(group, one, zeros, NULL, many, ones, NULL, NULL));
    if (size > 1) {
        REFUSED("writes overlap", stratos_allgatherv(group, one, 1, many, ones, zeros, NULL));
        REFUSED("only the root", stratos_gather(group, 1, STRATOS_IN_PLACE, 1, many, NULL));
        REFUSED("only the root", stratos_scatter(group, 1, many, STRATOS_IN_PLACE, 1, NULL));
    }
}

static void wrong_arguments_start_nothing(void) {
    stratos_group *group;
    OK(stratos_group_all(flow, &group));
    if (rank == 0) {
        refuse_at_rank_0(group);
    }
    // Blocks that are only read may overlap.
    const size_t ones[8] = {1, 1, 1, 1, 1, 1, 1, 1}, zeros[8] = {0};
    char got = 0;
    OK(stratos_scatterv(group, 0, "x", ones, zeros, &got, 1, NULL));
    CHECK(got == 'x');
    stratos_group_free(group);
}

void test_transfers(void) {
    RUN(broadcasting);
    RUN(gathering);
    RUN(scattering);
    RUN(gathering_at_all);
    RUN(all_to_all);
    RUN(wrong_arguments_start_nothing);
}
