/* Start and end, versions, timers, and the small local calls. */
#include "check.h"
#include <limits.h>
#include <stdint.h>

/* All of this may be called before MPI_Init and after MPI_Finalize. */
static void check_stage(int initialized, int finalized) {
    int flag, major, minor, length;
    MPI_Initialized(&flag);
    CHECK_EQ(flag, initialized);
    MPI_Finalized(&flag);
    CHECK_EQ(flag, finalized);

    MPI_Get_version(&major, &minor);
    CHECK(major == 5 && minor == 0);
    MPI_Abi_get_version(&major, &minor);
    CHECK(major == MPI_ABI_VERSION && minor == MPI_ABI_SUBVERSION);

    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(text, &length);
    CHECK(length > 0);
    MPI_Error_string(MPI_ERR_TAG, text, &length);
    CHECK(length > 0);
    CHECK_CLASS(MPI_ERR_TAG, MPI_ERR_TAG);

    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "value");
    MPI_Info_get_nkeys(info, &length);
    CHECK_EQ(length, 1);
    MPI_Info_free(&info);
}

static void the_thread_level_is_the_one_provided(void) {
    int level, is_main;
    MPI_Query_thread(&level);
    CHECK(level == MPI_THREAD_SINGLE || level == MPI_THREAD_FUNNELED || level == MPI_THREAD_SERIALIZED ||
          level == MPI_THREAD_MULTIPLE);
    MPI_Is_thread_main(&is_main);
    CHECK(is_main);
}

static void the_world_has_each_rank_once_and_self_has_one(void) {
    int ranks[MAX_RANKS], value;
    MPI_Allgather(&rank, 1, MPI_INT, ranks, 1, MPI_INT, WORLD);
    for (int r = 0; r < size; r++) CHECK_EQ(ranks[r], r);
    MPI_Comm_size(MPI_COMM_SELF, &value);
    CHECK_EQ(value, 1);
    MPI_Comm_rank(MPI_COMM_SELF, &value);
    CHECK_EQ(value, 0);
}

static void the_world_is_a_plain_communicator_with_no_parent(void) {
    int value;
    MPI_Comm_test_inter(WORLD, &value);
    CHECK(!value);
    MPI_Topo_test(WORLD, &value);
    CHECK_EQ(value, MPI_UNDEFINED);
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
}

static void the_timer_counts_seconds(void) {
    double before = MPI_Wtime();
    nap(20);
    double passed_by = MPI_Wtime() - before;
    /* The upper bound only tells seconds from milliseconds. */
    CHECK(passed_by >= 0.019 && passed_by < 19);
    CHECK(MPI_Wtick() > 0 && MPI_Wtick() <= 0.001);
}

static void ranks_on_one_host_have_one_processor_name(void) {
    char name[MPI_MAX_PROCESSOR_NAME], first[MPI_MAX_PROCESSOR_NAME] = "";
    int length;
    memset(name, 'x', sizeof name);
    MPI_Get_processor_name(name, &length);
    CHECK(length > 0);
    CHECK_EQ(strlen(name), length);
    strcpy(first, name);
    MPI_Bcast(first, sizeof first, MPI_CHAR, 0, WORLD);
    CHECK_TEXT(name, first);
}

static void allocated_memory_carries_messages(void) {
    int *data, *nothing;
    MPI_Alloc_mem(LONG * sizeof *data, MPI_INFO_NULL, &data);
    CHECK_EQ((uintptr_t)data % _Alignof(max_align_t), 0);
    fill(data, LONG, rank);
    MPI_Sendrecv_replace(data, LONG, MPI_INT, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK_NUMBERS(data, LONG, previous);
    MPI_Free_mem(data);
    MPI_Alloc_mem(0, MPI_INFO_NULL, &nothing);
    MPI_Free_mem(nothing);
}

static void addresses_add_and_subtract(void) {
    double array[4] = {0};
    MPI_Aint first, last;
    MPI_Get_address(&array[0], &first);
    MPI_Get_address(&array[3], &last);
    CHECK_EQ(MPI_Aint_diff(first, last), -24);
    CHECK_EQ(MPI_Aint_add(first, 24), last);
}

static void pcontrol_takes_any_arguments(void) {
    OK(MPI_Pcontrol(0));
    OK(MPI_Pcontrol(2, "phase", 1.5));
}

static void the_abi_gives_the_sizes_of_its_integers(void) {
    const char *keys[] = {"mpi_aint_size", "mpi_count_size", "mpi_offset_size"};
    MPI_Info info;
    MPI_Abi_get_info(&info);
    for (int i = 0; i < LENGTH(keys); i++) {
        char value[16];
        int room = sizeof value, found;
        MPI_Info_get_string(info, keys[i], &room, value, &found);
        CHECK(found);
        CHECK_TEXT(value, "8");
    }
    MPI_Info_free(&info);
}

static int attribute_or(int key, int otherwise) {
    int *value, found;
    MPI_Comm_get_attr(WORLD, key, &value, &found);
    return found ? *value : otherwise;
}

static void the_predefined_attributes_are_there(void) {
    int io = attribute_or(MPI_IO, INT_MIN), global = attribute_or(MPI_WTIME_IS_GLOBAL, 0);
    CHECK(io == MPI_ANY_SOURCE || io == rank);
    CHECK(global == 0 || global == 1);
    CHECK(attribute_or(MPI_LASTUSEDCODE, 0) >= MPI_ERR_LASTCODE);
    CHECK_EQ(attribute_or(MPI_HOST, MPI_PROC_NULL), MPI_PROC_NULL);
    CHECK_EQ(attribute_or(MPI_APPNUM, 0), 0);
    CHECK(attribute_or(MPI_UNIVERSE_SIZE, 1) >= 1);
}

static void the_largest_tag_works(void) {
    int tag = attribute_or(MPI_TAG_UB, 0), value = rank;
    CHECK(tag >= 32767);
    MPI_Status status;
    MPI_Sendrecv_replace(&value, 1, MPI_INT, next, tag, previous, MPI_ANY_TAG, WORLD, &status);
    CHECK_STATUS(status, previous, tag, 1);
}

int main(int argc, char **argv) {
    check_stage(0, 0);
    MPI_Init(NULL, NULL);
    started(argc, argv);
    check_stage(1, 0);
    RUN(the_thread_level_is_the_one_provided);
    RUN(the_world_has_each_rank_once_and_self_has_one);
    RUN(the_world_is_a_plain_communicator_with_no_parent);
    RUN(the_timer_counts_seconds);
    RUN(ranks_on_one_host_have_one_processor_name);
    RUN(allocated_memory_carries_messages);
    RUN(addresses_add_and_subtract);
    RUN(pcontrol_takes_any_arguments);
    RUN(the_abi_gives_the_sizes_of_its_integers);
    RUN(the_predefined_attributes_are_there);
    RUN(the_largest_tag_works);
    MPI_Finalize();
    check_stage(1, 1);
    return passed();
}
