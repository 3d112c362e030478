/* Info objects. */
#include "check.h"

static int keys_in(MPI_Info info) {
    int count;
    MPI_Info_get_nkeys(info, &count);
    return count;
}

static const char *value_of(MPI_Info info, const char *key) {
    static char value[MPI_MAX_INFO_VAL + 1];
    int room = sizeof value, found;
    MPI_Info_get_string(info, key, &room, value, &found);
    return found ? value : "(none)";
}

static void keys_are_set_replaced_and_deleted(void) {
    MPI_Info info;
    MPI_Info_create(&info);
    CHECK_EQ(keys_in(info), 0);
    MPI_Info_set(info, "colour", "red");
    MPI_Info_set(info, "Colour", "dark green");
    MPI_Info_set(info, "colour", "blue");
    CHECK_EQ(keys_in(info), 2);
    CHECK_TEXT(value_of(info, "colour"), "blue");
    MPI_Info_delete(info, "colour");
    CHECK_TEXT(value_of(info, "colour"), "(none)");
    CHECK_TEXT(value_of(info, "Colour"), "dark green");
    MPI_Info_free(&info);
    CHECK(info == MPI_INFO_NULL);
}

static void a_duplicate_has_the_same_order_and_a_life_of_its_own(void) {
    MPI_Info info, copy;
    MPI_Info_create(&info);
    MPI_Info_set(info, "b", "b"), MPI_Info_set(info, "c", "c"), MPI_Info_set(info, "a", "a");
    MPI_Info_dup(info, &copy);
    int seen = 0;
    for (int i = 0; i < 3; i++) {
        char key[MPI_MAX_INFO_KEY], key_of_copy[MPI_MAX_INFO_KEY];
        MPI_Info_get_nthkey(info, i, key);
        MPI_Info_get_nthkey(copy, i, key_of_copy);
        CHECK_TEXT(key_of_copy, key);
        CHECK_TEXT(value_of(copy, key), key);
        seen |= 1 << (key[0] - 'a');
    }
    CHECK_EQ(seen, 7);
    MPI_Info_set(info, "a", "changed");
    MPI_Info_free(&info);
    CHECK_TEXT(value_of(copy, "a"), "a");
    MPI_Info_free(&copy);
}

/* The length of MPI_Info_get_string counts the terminator; those of the older calls do not. */
static void a_value_is_cut_to_the_room_given(void) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "abcdef");
    char value[] = "#######";
    int room = 0, found;
    MPI_Info_get_string(info, "key", &room, value, &found);
    CHECK(found && room == 7);
    room = 4;
    MPI_Info_get_string(info, "absent", &room, value, &found);
    CHECK(!found && room == 4);
    CHECK_TEXT(value, "#######");
    MPI_Info_get_string(info, "key", &room, value, &found);
    CHECK(room == 7 && value[4] == '#');
    CHECK_TEXT(value, "abc");

    MPI_Info_get_valuelen(info, "key", &room, &found);
    CHECK(found && room == 6);
    MPI_Info_get(info, "key", 6, value, &found);
    CHECK_TEXT(value, "abcdef");
    MPI_Info_free(&info);
}

static void the_old_call_cuts_a_value_too(void) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "abcdef");
    char value[] = "#######";
    int found;
    MPI_Info_get(info, "key", 4, value, &found);
    CHECK(found && value[5] == '#');
    CHECK_TEXT(value, "abcd");
    MPI_Info_free(&info);
}

static void the_environment_is_an_info(void) {
    MPI_Info info;
    MPI_Info_create_env(0, NULL, &info);
    MPI_Info_free(&info);
    MPI_Info_dup(MPI_INFO_ENV, &info);
    CHECK_EQ(keys_in(info), keys_in(MPI_INFO_ENV));
    MPI_Info_free(&info);
}

static void a_communicator_ignores_hints_that_it_does_not_know(void) {
    MPI_Info info, used;
    MPI_Comm comm;
    MPI_Info_create(&info);
    MPI_Info_set(info, "a_hint_for_another_library", "true");
    MPI_Comm_dup_with_info(WORLD, info, &comm);
    MPI_Comm_set_info(comm, info);
    MPI_Info_free(&info);
    MPI_Comm_get_info(comm, &used);
    CHECK_TEXT(value_of(used, "a_hint_for_another_library"), "(none)");
    MPI_Info_free(&used);
    MPI_Comm_free(&comm);
}

static void keys_and_values_have_a_longest_length(void) {
    return_errors();
    MPI_Info info;
    char text[2 * MPI_MAX_INFO_VAL] = "", key[MPI_MAX_INFO_KEY];
    OK(MPI_Info_create(&info));
    memset(text, 'x', MPI_MAX_INFO_KEY - 1);
    OK(MPI_Info_set(info, text, "value"));
    OK(MPI_Info_get_nthkey(info, 0, key));
    CHECK_TEXT(key, text);
    memset(text, 'x', MPI_MAX_INFO_VAL - 1);
    OK(MPI_Info_set(info, "key", text));
    CHECK_TEXT(value_of(info, "key"), text);

    memset(text, 'x', sizeof text - 1);
    CHECK_CLASS(MPI_Info_set(info, text, "value"), MPI_ERR_INFO_KEY);
    CHECK_CLASS(MPI_Info_set(info, "key", text), MPI_ERR_INFO_VALUE);
    CHECK_CLASS(MPI_Info_set(info, "", "value"), MPI_ERR_INFO_KEY);
    CHECK_CLASS(MPI_Info_delete(info, "absent"), MPI_ERR_INFO_NOKEY);
    CHECK_CLASS(MPI_Info_get_nthkey(info, 2, key), MPI_ERR_ARG);
    OK(MPI_Info_free(&info));
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(keys_are_set_replaced_and_deleted);
    RUN(a_duplicate_has_the_same_order_and_a_life_of_its_own);
    RUN(a_value_is_cut_to_the_room_given);
    RUN(the_old_call_cuts_a_value_too);
    RUN(the_environment_is_an_info);
    RUN(a_communicator_ignores_hints_that_it_does_not_know);
    RUN(keys_and_values_have_a_longest_length);
    return finish();
}
