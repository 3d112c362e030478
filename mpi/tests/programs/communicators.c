/* Making, comparing and freeing communicators, and keeping their messages apart. */
#include "check.h"

/* Checks that `comm` has these ranks of the world in this order, by its group and by both kinds of traffic. */
static void check_members(MPI_Comm comm, int count, const int *members) {
    int me, how_many, found[MAX_RANKS], places[MAX_RANKS];
    MPI_Comm_size(comm, &how_many);
    MPI_Comm_rank(comm, &me);
    CHECK_EQ(how_many, count);
    CHECK_EQ(members[me], rank);

    MPI_Group group, world;
    MPI_Comm_group(comm, &group);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_translate_ranks(world, count, members, group, places);
    MPI_Group_free(&group), MPI_Group_free(&world);
    MPI_Allgather(&rank, 1, MPI_INT, found, 1, MPI_INT, comm);
    for (int i = 0; i < count; i++) CHECK(places[i] == i && found[i] == members[i]);

    int before = (me + count - 1) % count;
    MPI_Request send;
    MPI_Status probed, received;
    MPI_Isend(&rank, 1, MPI_INT, (me + 1) % count, 5, comm, &send);
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &probed);
    MPI_Recv(found, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &received);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    CHECK_STATUS(probed, before, 5, 1);
    CHECK_STATUS(received, before, 5, 1);
    CHECK_EQ(found[0], members[before]);
}

/* Lists the world's ranks from `first` by `step`, and returns how many there are. */
static int every(int first, int step, int *members) {
    int count = 0;
    for (int r = first; r >= 0 && r < size; r += step) members[count++] = r;
    return count;
}

static void check_and_free(MPI_Comm *comm, int first, int step) {
    int members[MAX_RANKS], count = every(first, step, members);
    check_members(*comm, count, members);
    MPI_Comm_free(comm);
    CHECK(*comm == MPI_COMM_NULL);
}

static MPI_Group group_of(int first, int step) {
    int members[MAX_RANKS], count = every(first, step, members);
    MPI_Group world, group;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, count, members, &group);
    MPI_Group_free(&world);
    return group;
}

static int compared(MPI_Comm one, MPI_Comm other) {
    int result;
    MPI_Comm_compare(one, other, &result);
    return result;
}

static void a_duplicate_has_the_same_members(void) {
    MPI_Comm comm, of_self;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_dup_with_info(MPI_COMM_SELF, MPI_INFO_NULL, &of_self);
    CHECK_EQ(compared(comm, comm), MPI_IDENT);
    CHECK_EQ(compared(comm, WORLD), MPI_CONGRUENT);
    CHECK_EQ(compared(of_self, MPI_COMM_SELF), MPI_CONGRUENT);
    CHECK_EQ(compared(of_self, WORLD), size == 1 ? MPI_CONGRUENT : MPI_UNEQUAL);
    check_and_free(&comm, 0, 1);
    check_and_free(&of_self, rank, size);
}

/* Each rank begins only once the one before it has returned from its own calls. */
static void idup_does_not_wait_for_the_other_ranks(void) {
    MPI_Comm comms[3];
    MPI_Request requests[3];
    if (rank > 0) MPI_Recv(NULL, 0, MPI_INT, previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Comm_idup(WORLD, &comms[0], &requests[0]);
    MPI_Comm_idup_with_info(WORLD, MPI_INFO_NULL, &comms[1], &requests[1]);
    if (next > 0) MPI_Send(NULL, 0, MPI_INT, next, 0, WORLD);
    MPI_Comm_dup(WORLD, &comms[2]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 3; i++) MPI_Isend(NULL, 0, MPI_INT, next, i, comms[i], &requests[i]);
    for (int i = 2; i >= 0; i--) {
        MPI_Status status;
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], &status);
        CHECK_EQ(status.MPI_TAG, i);
    }
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 3; i++) check_and_free(&comms[i], 0, 1);
}

static void idups_of_two_parents_may_start_in_either_order(void) {
    MPI_Comm parents[2], children[2];
    MPI_Request requests[2];
    MPI_Comm_dup(WORLD, &parents[0]);
    MPI_Comm_split(WORLD, 0, -rank, &parents[1]);
    for (int turn = 0; turn < 2; turn++) {
        int i = (turn + rank) % 2;
        MPI_Comm_idup(parents[i], &children[i], &requests[i]);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Comm_free(&parents[0]), MPI_Comm_free(&parents[1]);
    check_and_free(&children[0], 0, 1);
    check_and_free(&children[1], size - 1, -1);
}

static void split_orders_by_key_and_then_by_rank(void) {
    MPI_Comm reversed, thirds, nested;
    MPI_Comm_split(WORLD, 2000000000, -rank, &reversed);
    CHECK_EQ(compared(reversed, WORLD), size == 1 ? MPI_CONGRUENT : MPI_SIMILAR);
    MPI_Comm_split(WORLD, rank % 3, 0, &thirds);
    MPI_Comm_split(reversed, rank % 2, 0, &nested);
    check_and_free(&reversed, size - 1, -1);
    check_and_free(&thirds, rank % 3, 3);
    check_and_free(&nested, size - 1 - (size - 1 - rank) % 2, -2);
}

static void an_undefined_colour_gives_no_communicator(void) {
    MPI_Comm comm;
    MPI_Comm_split(WORLD, rank == 0 ? MPI_UNDEFINED : 1, rank, &comm);
    if (rank == 0) CHECK(comm == MPI_COMM_NULL);
    else check_and_free(&comm, 1, 1);
    MPI_Comm_split(WORLD, MPI_UNDEFINED, 0, &comm);
    CHECK(comm == MPI_COMM_NULL);
}

static void the_ranks_of_one_host_share_memory(void) {
    MPI_Comm comm;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, &comm);
    check_and_free(&comm, size - 1, -1);
    MPI_Comm_split_type(WORLD, rank % 2 ? MPI_UNDEFINED : MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
    if (rank % 2) CHECK(comm == MPI_COMM_NULL);
    else check_and_free(&comm, 0, 2);

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_hw_resource_type", "mpi_shared_memory");
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &comm);
    MPI_Info_free(&info);
    check_and_free(&comm, 0, 1);
}

static void create_takes_one_group_or_disjoint_ones(void) {
    MPI_Comm comm;
    MPI_Group group = group_of(size - 1, -2);
    MPI_Comm_create(WORLD, group, &comm);
    MPI_Group_free(&group);
    if ((size - 1 - rank) % 2) CHECK(comm == MPI_COMM_NULL);
    else check_and_free(&comm, size - 1, -2);

    group = group_of(rank % 2, 2);
    MPI_Comm_create(WORLD, group, &comm);
    MPI_Group_free(&group);
    check_and_free(&comm, rank % 2, 2);

    MPI_Comm_create(WORLD, MPI_GROUP_EMPTY, &comm);
    CHECK(comm == MPI_COMM_NULL);
}

static void create_group_involves_only_the_group_and_disturbs_no_receive(void) {
    MPI_Comm comm;
    MPI_Request wildcard;
    int in = BLANK;
    MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &wildcard);
    for (int round = 0; rank % 2 == 0 && round < 3; round++) {
        MPI_Group group = group_of(0, 2);
        MPI_Comm_create_group(WORLD, group, 7, &comm);
        MPI_Group_free(&group);
        check_and_free(&comm, 0, 2);
    }
    MPI_Comm_create_group(WORLD, MPI_GROUP_EMPTY, 7, &comm);
    CHECK(comm == MPI_COMM_NULL);
    /* The world's collectives are still in step, though only some ranks made those calls. */
    MPI_Barrier(WORLD);
    MPI_Send(&rank, 1, MPI_INT, next, 7, WORLD);
    MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
    CHECK_EQ(in, previous);
}

static void messages_stay_in_their_communicator(void) {
    enum { COMMS = 40 };
    MPI_Comm comms[COMMS], own[MAX_RANKS];
    MPI_Request sends[COMMS];
    /* The ranks have made different numbers of communicators before. */
    for (int i = 0; i < rank; i++) MPI_Comm_dup(MPI_COMM_SELF, &own[i]);
    for (int i = 0; i < COMMS; i++) {
        if (i % 2) MPI_Comm_dup(comms[i / 2], &comms[i]);
        else MPI_Comm_split(WORLD, 0, 0, &comms[i]);
        MPI_Isend(NULL, 0, MPI_INT, next, i, comms[i], &sends[i]);
    }
    MPI_Barrier(WORLD);
    for (int i = 0; i <= rank; i++) {
        int found;
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, i < rank ? own[i] : MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
        CHECK(!found);
    }
    for (int i = COMMS - 1; i >= 0; i--) {
        MPI_Status status;
        MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], &status);
        CHECK_STATUS(status, previous, i, 0);
    }
    MPI_Waitall(COMMS, sends, MPI_STATUSES_IGNORE);
    for (int i = 0; i < COMMS; i++) MPI_Comm_free(&comms[i]);
    for (int i = 0; i < rank; i++) MPI_Comm_free(&own[i]);
}

static void requests_outlive_their_communicator(void) {
    int *out = numbers(LONG, rank), *in = blanks(LONG), one = 1, sum, me = size - 1 - rank;
    MPI_Comm reversed, successor;
    MPI_Request requests[3];
    MPI_Status statuses[3];
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Irecv(in, LONG, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, reversed, &requests[0]);
    MPI_Send_init(out, LONG, MPI_INT, (me + 1) % size, 3, reversed, &requests[1]);
    MPI_Iallreduce(&one, &sum, 1, MPI_INT, MPI_SUM, reversed, &requests[2]);
    MPI_Comm_free(&reversed);
    /* The wildcard receive must not take the messages of a communicator that is made next. */
    MPI_Comm_dup(WORLD, &successor);
    check_and_free(&successor, 0, 1);
    MPI_Start(&requests[1]);
    MPI_Waitall(3, requests, statuses);
    MPI_Request_free(&requests[1]);
    CHECK_STATUS(statuses[0], (me + size - 1) % size, 3, LONG);
    CHECK_NUMBERS(in, LONG, next);
    CHECK_EQ(sum, size);
    free(out), free(in);
}

static void check_name(MPI_Comm comm, const char *wanted) {
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Comm_get_name(comm, name, &length);
    CHECK_TEXT(name, wanted);
    CHECK_EQ(length, strlen(wanted));
}

static void a_name_is_copied_cut_to_fit_and_not_inherited(void) {
    check_name(WORLD, "MPI_COMM_WORLD");
    check_name(MPI_COMM_SELF, "MPI_COMM_SELF");
    check_name(MPI_COMM_NULL, "MPI_COMM_NULL");
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    check_name(comm, "");
    char name[2 * MPI_MAX_OBJECT_NAME] = " the solver";
    MPI_Comm_set_name(comm, name);
    memset(name, 'x', sizeof name - 1);
    check_name(comm, " the solver");
    MPI_Comm_set_name(comm, name);
    name[MPI_MAX_OBJECT_NAME - 1] = '\0';
    check_name(comm, name);
    MPI_Comm_free(&comm);
}

static void disconnect_waits_for_the_requests_that_were_freed(void) {
    MPI_Comm comm;
    MPI_Request requests[2];
    int *out = numbers(LONG, rank), *in = blanks(LONG);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Isend(out, LONG, MPI_INT, next, 0, comm, &requests[0]);
    if (rank == 1) nap(50);
    MPI_Irecv(in, LONG, MPI_INT, previous, 0, comm, &requests[1]);
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
    MPI_Comm_disconnect(&comm);
    CHECK(comm == MPI_COMM_NULL);
    fill(out, LONG, size);
    CHECK_NUMBERS(in, LONG, previous);
    free(out), free(in);
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(a_duplicate_has_the_same_members);
    RUN(idup_does_not_wait_for_the_other_ranks);
    RUN(idups_of_two_parents_may_start_in_either_order);
    RUN(split_orders_by_key_and_then_by_rank);
    RUN(an_undefined_colour_gives_no_communicator);
    RUN(the_ranks_of_one_host_share_memory);
    RUN(create_takes_one_group_or_disjoint_ones);
    RUN(create_group_involves_only_the_group_and_disturbs_no_receive);
    RUN(messages_stay_in_their_communicator);
    RUN(requests_outlive_their_communicator);
    RUN(disconnect_waits_for_the_requests_that_were_freed);
    RUN(a_name_is_copied_cut_to_fit_and_not_inherited);
    return finish();
}
