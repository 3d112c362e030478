/* Groups. The lists are written for 8 ranks; a smaller job leaves out the ranks that it lacks. */
#include "check.h"

static MPI_Group world;

struct list {
    int count, ranks[MAX_RANKS];
};

#define LIST(...) existing((const int[]){__VA_ARGS__}, LENGTH(((const int[]){__VA_ARGS__})))

static struct list existing(const int *ranks, int count) {
    struct list list = {0};
    for (int i = 0; i < count; i++)
        if (ranks[i] < size) list.ranks[list.count++] = ranks[i];
    return list;
}

static MPI_Group group_of(struct list list) {
    MPI_Group group;
    MPI_Group_incl(world, list.count, list.ranks, &group);
    return group;
}

static int compared(MPI_Group one, MPI_Group other) {
    int result;
    MPI_Group_compare(one, other, &result);
    return result;
}

static void check_and_free(MPI_Group group, struct list list) {
    const int places[MAX_RANKS] = {0, 1, 2, 3, 4, 5, 6, 7};
    int count, me, my_place = MPI_UNDEFINED, members[MAX_RANKS];
    MPI_Group_size(group, &count);
    CHECK_EQ(count, list.count);
    MPI_Group_translate_ranks(group, count, places, world, members);
    for (int i = 0; i < count; i++) {
        CHECK_EQ(members[i], list.ranks[i]);
        if (members[i] == rank) my_place = i;
    }
    MPI_Group_rank(group, &me);
    CHECK_EQ(me, my_place);
    if (count == 0) CHECK(group == MPI_GROUP_EMPTY);
    MPI_Group_free(&group);
    CHECK(group == MPI_GROUP_NULL);
}

static void inclusion_keeps_the_order_of_the_list_and_exclusion_that_of_the_group(void) {
    struct list list = LIST(6, 1, 4, 0);
    check_and_free(group_of(list), list);
    MPI_Group group;
    MPI_Group_excl(world, list.count, list.ranks, &group);
    check_and_free(group, LIST(2, 3, 5, 7));
    MPI_Group_excl(world, 0, list.ranks, &group);
    check_and_free(group, LIST(0, 1, 2, 3, 4, 5, 6, 7));
    MPI_Group_incl(world, 0, list.ranks, &group);
    check_and_free(group, (struct list){0});
}

static void ranges_go_up_or_down_and_may_step_over_their_end(void) {
    MPI_Group group;
    MPI_Group_range_incl(world, 1, (int[][3]){{size - 1, 0, -1}}, &group);
    check_and_free(group, LIST(7, 6, 5, 4, 3, 2, 1, 0));
    MPI_Group_range_excl(world, 1, (int[][3]){{0, size - 1, 3}}, &group);
    check_and_free(group, LIST(1, 2, 4, 5, 7));
    if (size == 1) return;
    MPI_Group_range_incl(world, 2, (int[][3]){{1, size - 1, 2}, {0, 0, 5}}, &group);
    check_and_free(group, LIST(1, 3, 5, 7, 0));
}

static void set_operations_keep_the_order_of_the_first_group(void) {
    MPI_Group one = group_of(LIST(4, 2, 0, 7)), other = group_of(LIST(0, 5, 1, 4)), result;
    MPI_Group_union(one, other, &result);
    check_and_free(result, LIST(4, 2, 0, 7, 5, 1));
    MPI_Group_intersection(one, other, &result);
    check_and_free(result, LIST(4, 0));
    MPI_Group_difference(one, other, &result);
    check_and_free(result, LIST(2, 7));
    MPI_Group_union(MPI_GROUP_EMPTY, other, &result);
    check_and_free(result, LIST(0, 5, 1, 4));
    MPI_Group_difference(one, world, &result);
    check_and_free(result, (struct list){0});
    MPI_Group_free(&one), MPI_Group_free(&other);
}

static void comparison_looks_at_members_and_order(void) {
    MPI_Group same = group_of(LIST(0, 1, 2, 3, 4, 5, 6, 7)), swapped = group_of(LIST(1, 0, 2, 3, 4, 5, 6, 7));
    MPI_Group first = group_of(LIST(0)), last = group_of(LIST(size - 1));
    CHECK_EQ(compared(world, same), MPI_IDENT);
    CHECK_EQ(compared(world, swapped), size > 1 ? MPI_SIMILAR : MPI_IDENT);
    CHECK_EQ(compared(first, last), size > 1 ? MPI_UNEQUAL : MPI_IDENT);
    CHECK_EQ(compared(world, MPI_GROUP_EMPTY), MPI_UNEQUAL);
    CHECK_EQ(compared(MPI_GROUP_EMPTY, MPI_GROUP_EMPTY), MPI_IDENT);
    MPI_Group_free(&same), MPI_Group_free(&swapped), MPI_Group_free(&first), MPI_Group_free(&last);
}

static void translation_marks_strangers_and_keeps_the_null_process(void) {
    MPI_Group self;
    int found[3];
    MPI_Comm_group(MPI_COMM_SELF, &self);
    MPI_Group_translate_ranks(world, 3, (int[]){rank, MPI_PROC_NULL, next}, self, found);
    CHECK_INTS(found, 0, MPI_PROC_NULL, size > 1 ? MPI_UNDEFINED : 0);
    check_and_free(self, LIST(rank));
}

static void a_group_outlives_its_communicator(void) {
    MPI_Comm comm;
    MPI_Group group;
    MPI_Comm_split(WORLD, 0, -rank, &comm);
    MPI_Comm_group(comm, &group);
    MPI_Comm_free(&comm);
    check_and_free(group, LIST(7, 6, 5, 4, 3, 2, 1, 0));
}

int main(int argc, char **argv) {
    start(argc, argv);
    MPI_Comm_group(WORLD, &world);
    RUN(inclusion_keeps_the_order_of_the_list_and_exclusion_that_of_the_group);
    RUN(ranges_go_up_or_down_and_may_step_over_their_end);
    RUN(set_operations_keep_the_order_of_the_first_group);
    RUN(comparison_looks_at_members_and_order);
    RUN(translation_marks_strangers_and_keeps_the_null_process);
    RUN(a_group_outlives_its_communicator);
    MPI_Group_free(&world);
    return finish();
}
