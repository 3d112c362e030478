/* The info keys that give a communicator its quality of service. */
#include "qos.h"

#define ALL_FIVE \
    HINTS("stratos_policy", "priority", "stratos_priority", "high", "stratos_weight", "3", "stratos_rate_cap", \
          "5000000000", "stratos_reactivity", "low")

static const char *hint(MPI_Comm comm, const char *key) {
    static char value[MPI_MAX_INFO_VAL];
    int room = sizeof value, found;
    MPI_Info info;
    OK(MPI_Comm_get_info(comm, &info));
    OK(MPI_Info_get_string(info, key, &room, value, &found));
    OK(MPI_Info_free(&info));
    return found ? value : "(none)";
}

/* The hints read back, and both kinds of traffic work under them. */
static void check_hints(MPI_Comm comm, const char *const *hints) {
    for (; *hints; hints += 2) {
        CONTEXT("%s = %s", hints[0], hints[1]);
        CHECK_TEXT(hint(comm, hints[0]), hints[1]);
    }
    int *data = numbers(LONG / 4, rank);
    OK(MPI_Sendrecv_replace(data, LONG / 4, MPI_INT, next, 0, previous, 0, comm, MPI_STATUS_IGNORE));
    CHECK_NUMBERS(data, LONG / 4, previous);
    OK(MPI_Allreduce(MPI_IN_PLACE, data, SHORT, MPI_INT, MPI_MIN, comm));
    CHECK_NUMBERS(data, SHORT, 0);
    free(data);
}

static void every_value_reads_back(void) {
    const char *const *cases[] = {
        HINTS("stratos_policy", "fifo"),     HINTS("stratos_policy", "priority"),
        HINTS("stratos_policy", "latency"),  HINTS("stratos_policy", "rate"),
        HINTS("stratos_priority", "low"),    HINTS("stratos_priority", "normal"),
        HINTS("stratos_priority", "high"),   HINTS("stratos_priority", "7"),
        HINTS("stratos_priority", "-12"),    HINTS("stratos_weight", "5"),
        HINTS("stratos_reactivity", "low"),  HINTS("stratos_reactivity", "normal"),
        HINTS("stratos_reactivity", "high"), HINTS("stratos_rate_cap", "1000000000"),
        HINTS("stratos_copying", "copy"),    HINTS("stratos_copying", "zero_copy"),
    };
    MPI_Comm changing;
    MPI_Comm_dup(WORLD, &changing);
    for (int i = 0; i < LENGTH(cases); i++) {
        MPI_Comm comm = comm_with(cases[i]);
        check_hints(comm, cases[i]);
        MPI_Comm_free(&comm);
        OK(set_hints(changing, cases[i]));
        check_hints(changing, cases[i]);
    }
    MPI_Comm_free(&changing);
}

static void every_constructor_that_takes_an_info_reads_the_keys(void) {
    MPI_Info info = info_of(ALL_FIVE);
    MPI_Comm comms[5];
    MPI_Request request;
    const int one = 1;
    MPI_Comm_dup_with_info(WORLD, info, &comms[0]);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, info, &comms[1]);
    MPI_Dist_graph_create_adjacent(WORLD, 1, &previous, &one, 1, &next, &one, info, 0, &comms[2]);
    MPI_Dist_graph_create(WORLD, 1, &rank, &one, &next, &one, info, 0, &comms[3]);
    MPI_Comm_idup_with_info(WORLD, info, &comms[4], &request);
    MPI_Info_free(&info);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < LENGTH(comms); i++) {
        check_hints(comms[i], ALL_FIVE);
        MPI_Comm_free(&comms[i]);
    }
}

static void setting_one_key_leaves_the_others(void) {
    MPI_Comm comm = comm_with(ALL_FIVE);
    OK(set_hints(comm, HINTS("stratos_weight", "9", "a_hint_for_another_library", "true")));
    check_hints(comm, HINTS("stratos_weight", "9", "stratos_priority", "high", "stratos_rate_cap", "5000000000"));
    MPI_Comm_free(&comm);
}

static void a_priority_counts_when_added_to_the_hints_that_were_read_back(void) {
    MPI_Comm comm;
    MPI_Info info;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_get_info(comm, &info);
    OK(MPI_Comm_set_info(comm, info));
    check_hints(comm, HINTS("stratos_policy", "fifo"));
    MPI_Info_set(info, "stratos_priority", "high");
    OK(MPI_Comm_set_info(comm, info));
    check_hints(comm, HINTS("stratos_policy", "priority", "stratos_priority", "high"));
    MPI_Info_free(&info);
    MPI_Comm_free(&comm);
}

static void a_new_communicator_inherits_no_hints(void) {
    MPI_Comm parent = comm_with(ALL_FIVE), children[2];
    MPI_Comm_dup(parent, &children[0]);
    MPI_Comm_split(parent, 0, 0, &children[1]);
    for (int i = 0; i < 2; i++) {
        for (const char *const *hints = ALL_FIVE; *hints; hints += 2)
            CHECK(strcmp(hint(children[i], hints[0]), hints[1]) != 0);
        MPI_Comm_free(&children[i]);
    }
    MPI_Comm_free(&parent);
}

static void a_communicator_can_be_pinned_to_a_rail_and_freed_from_it(void) {
    const char *rail = strcmp(getenv("STRATOS_DRIVERS"), "tcp") == 0 ? "lo" : "shm";
    return_errors();
    MPI_Comm comm = comm_with(HINTS("stratos_rail", rail)), child;
    check_hints(comm, HINTS("stratos_rail", rail));
    MPI_Comm_dup(comm, &child);
    check_hints(child, HINTS("stratos_rail", "none"));
    CHECK(error_mentions(set_hints(comm, HINTS("stratos_rail", "monorail")), rail));
    check_hints(comm, HINTS("stratos_rail", rail));
    OK(set_hints(comm, HINTS("stratos_rail", "none")));
    check_hints(comm, HINTS("stratos_rail", "none"));
    MPI_Comm_free(&child);
    MPI_Comm_free(&comm);
}

static void the_world_takes_hints_too(void) {
    OK(set_hints(WORLD, HINTS("stratos_policy", "latency")));
    check_hints(WORLD, HINTS("stratos_policy", "latency"));
}

static void a_bad_value_is_an_error_that_names_its_key_and_changes_nothing(void) {
    const char *const bad[][2] = {
        {"stratos_policy", "fastest"}, {"stratos_priority", "urgent"},  {"stratos_priority", "99999999999"},
        {"stratos_weight", "heavy"},   {"stratos_weight", "0"},         {"stratos_weight", "-1"},
        {"stratos_weight", "1.5"},     {"stratos_rate_cap", "plenty"},  {"stratos_rate_cap", "-5"},
        {"stratos_reactivity", "7"},   {"stratos_reactivity", "\xff"}, {"stratos_rail", "monorail"},
    };
    return_errors();
    MPI_Comm comm = comm_with(ALL_FIVE), refused;
    for (int i = 0; i < LENGTH(bad); i++) {
        const char *key = bad[i][0], *value = bad[i][1];
        CONTEXT("%s = %s", key, value);
        MPI_Info info = info_of(HINTS("stratos_policy", "rate", "stratos_weight", "8", key, value));
        int code = MPI_Comm_set_info(comm, info);
        CHECK_CLASS(code, MPI_ERR_INFO_VALUE);
        CHECK(error_mentions(code, key));
        code = MPI_Comm_dup_with_info(WORLD, info, &refused);
        CHECK_CLASS(code, MPI_ERR_INFO_VALUE);
        CHECK(error_mentions(code, key));
        OK(MPI_Info_free(&info));
    }
    check_hints(comm, ALL_FIVE);
    OK(MPI_Comm_free(&comm));
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(every_value_reads_back);
    RUN(every_constructor_that_takes_an_info_reads_the_keys);
    RUN(setting_one_key_leaves_the_others);
    RUN(a_priority_counts_when_added_to_the_hints_that_were_read_back);
    RUN(a_new_communicator_inherits_no_hints);
    RUN(a_communicator_can_be_pinned_to_a_rail_and_freed_from_it);
    RUN(the_world_takes_hints_too);
    RUN(a_bad_value_is_an_error_that_names_its_key_and_changes_nothing);
    return finish();
}
