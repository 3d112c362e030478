/* The checks that every program shares.
 *
 * A program is a list of cases, which every rank runs. Given the name of a case as its argument, it runs only that one.
 * Errors are fatal unless a program says otherwise, so most calls need no check of what they return.
 */
#ifndef CHECK_H
#define CHECK_H

#include <mpi.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* In a second build, the harness writes twins.h, which turns every call that has a large-count twin into that twin. */
#ifdef LARGE_COUNTS
#include "twins.h"
typedef MPI_Count Count;
#else
typedef int Count;
#endif

#define WORLD MPI_COMM_WORLD
#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Counts of ints: one that leaves at once, and one that waits for its receive and travels in several slices. */
enum { SHORT = 3, LONG = 150001 };
enum { MAX_RANKS = 8, BLANK = -7 };

/* `next` and `previous` close the ranks into a ring, so that a case needs no other form for a job of one. */
static int rank, size, next, previous;
static const char *only_case;
static _Thread_local char context[200];

/* Says which turn of a loop this is, for the message of a check that fails. */
#define CONTEXT(...) snprintf(context, sizeof context, __VA_ARGS__)

#define FAIL(...) fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_EQ(found, wanted) check_eq(__FILE__, __LINE__, #found, (long long)(found), (long long)(wanted))
#define CHECK_TEXT(found, wanted) (strcmp(found, wanted) ? FAIL("\"%s\" is not \"%s\"", found, wanted) : (void)0)
#define CHECK_CLASS(call, wanted) check_eq(__FILE__, __LINE__, "the class of " #call, class_of(call), wanted)
#define OK(call) CHECK_CLASS(call, MPI_SUCCESS)
#define CHECK_NUMBERS(found, count, seed) check_numbers(__FILE__, __LINE__, found, count, seed)
#define CHECK_INTS(found, ...) \
    check_ints(__FILE__, __LINE__, found, (const int[]){__VA_ARGS__}, LENGTH(((const int[]){__VA_ARGS__})))
#define CHECK_STATUS(status, source, tag, ints) \
    (CHECK_EQ((status).MPI_SOURCE, source), CHECK_EQ((status).MPI_TAG, tag), \
     CHECK_EQ(count_of(&(status), MPI_INT), ints))
#define RUN(function) run(#function, function)

__attribute__((format(printf, 3, 4), noreturn)) static inline void fail(const char *file, int line, const char *format,
                                                                        ...) {
    char text[2 * MPI_MAX_ERROR_STRING];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s:%d: FAILED on rank %d of %d: %s [%s]\n", file, line, rank, size, text, context);
    _Exit(1);
}

static inline void check_eq(const char *file, int line, const char *what, long long found, long long wanted) {
    if (found != wanted) fail(file, line, "%s is %lld, not %lld", what, found, wanted);
}

static inline void check_ints(const char *file, int line, const int *found, const int *wanted, int count) {
    for (int i = 0; i < count; i++)
        if (found[i] != wanted[i]) fail(file, line, "element %d is %d, not %d", i, found[i], wanted[i]);
}

static inline int class_of(int code) {
    int class = MPI_SUCCESS;
    if (code != MPI_SUCCESS) MPI_Error_class(code, &class);
    return class;
}

static inline Count count_of(const MPI_Status *status, MPI_Datatype type) {
    Count count;
    MPI_Get_count(status, type, &count);
    return count;
}

static inline bool error_mentions(int code, const char *word) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    return strstr(text, word) != NULL;
}

/* Element `i` of the test data that `seed` stands for. It is never BLANK. */
static inline int number(int seed, int i) { return (int)(((unsigned)seed * 1000003u + (unsigned)i) & 0x7fffffff); }

static inline void fill(int *data, int count, int seed) {
    for (int i = 0; i < count; i++) data[i] = number(seed, i);
}

/* Allocates `count` BLANK ints, and one more that shows an overrun. */
static inline int *blanks(int count) {
    int *data = malloc(((size_t)count + 1) * sizeof *data);
    CHECK(data != NULL);
    for (int i = 0; i <= count; i++) data[i] = BLANK;
    return data;
}

static inline int *numbers(int count, int seed) {
    int *data = blanks(count);
    fill(data, count, seed);
    return data;
}

static inline void check_numbers(const char *file, int line, const int *found, int count, int seed) {
    for (int i = 0; i < count; i++)
        if (found[i] != number(seed, i)) fail(file, line, "element %d is %d, not %d", i, found[i], number(seed, i));
}

static inline void nap(int milliseconds) { nanosleep(&(struct timespec){.tv_nsec = milliseconds * 1000000L}, NULL); }

static inline void return_errors(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

/* For a program that has initialized MPI by itself. */
static inline void started(int argc, char **argv) {
    only_case = argc > 1 ? argv[1] : NULL;
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(size <= MAX_RANKS);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
}

static inline void start(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    started(argc, argv);
}

/* The last name on stderr tells where a job hung. The barriers keep the messages of two cases apart. */
static inline void run(const char *name, void (*function)(void)) {
    if (only_case && strcmp(only_case, name)) return;
    if (rank == 0) fprintf(stderr, "case %s\n", name);
    CONTEXT("%s", name);
    function();
    int stray;
    OK(MPI_Barrier(WORLD));
    OK(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &stray, MPI_STATUS_IGNORE));
    CHECK(!stray);
    OK(MPI_Barrier(WORLD));
}

/* The harness counts these lines. */
static inline int passed(void) {
    printf("rank %d passed\n", rank);
    return 0;
}

static inline int finish(void) {
    CHECK_EQ(MPI_Finalize(), MPI_SUCCESS);
    return passed();
}

#endif
