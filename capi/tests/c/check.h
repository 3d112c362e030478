// What the suites share. Each case runs on every rank of a job of any size, with a fresh flow.
#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <stratos.h>
#include <string.h>

#define CHECK(condition) check((condition), #condition, __FILE__, __LINE__)
#define GIVES(result, call) gives((result), (call), #call, __FILE__, __LINE__)
#define OK(call) GIVES(STRATOS_OK, call)
// The call is refused, with these words in its message.
#define REFUSED(words, call) refused((words), (call), #call, __FILE__, __LINE__)
#define RUN(name) (begin_case(), name(), end_case(#name))
#define COUNT(array) (sizeof(array) / sizeof *(array))

#define MILLISECOND 1000000
// Long enough to go by rendezvous on every driver.
#define LARGE (300 * 1000)

extern stratos_session *session;
extern stratos_flow *flow;
extern int rank, size;
// The neighbours on a ring, which with one rank are itself.
extern stratos_peer self, next, previous;
extern int previous_rank;

void check(bool holds, const char *text, const char *file, int line);
void gives(stratos_result expected, stratos_result result, const char *text, const char *file, int line);
void refused(const char *words, stratos_result result, const char *text, const char *file, int line);
void begin_case(void);
void end_case(const char *name);

// Runs `body` on the group of all ranks, with every mix of these.
struct form {
    const stratos_group *group;
    // NULL for the blocking form.
    stratos_request *request;
    bool in_place;
    size_t count;
    int root;
};
void in_every_form(void (*body)(struct form));
// The collective, which was given the form's request, succeeds.
#define DONE(form, call) (OK(call), (form).request ? OK(stratos_wait(session, (form).request, NULL)) : (void)0)

// Sends a large message to the next rank, and checks the one from the previous.
void pass_on(const stratos_flow *on);
// Waits for all the ranks.
void meet(void);
stratos_peer peer_of(const stratos_session *owner, int number);
stratos_flow *open_flow(const stratos_session *owner, uint32_t label, const stratos_qos *qos);
// Its sessions listen on loopback only.
stratos_builder *local_builder(void);
// Makes a session that stands alone, and frees the builder.
stratos_session *alone(stratos_builder *builder);

// Two linked sessions of this process, which move only when they are stepped, and so always in the same way.
struct pair {
    stratos_session *from, *to;
    stratos_peer peer;
};
// Frees the builder.
struct pair link_pair(stratos_builder *builder);
void step_pair(const struct pair *pair);

// New bytes that depend on the seed, and the check for them.
unsigned char *pattern(size_t length, int seed);
bool has_pattern(const unsigned char *bytes, size_t length, int seed);

void test_arguments(void);
void test_events(void);
void test_groups(void);
void test_messages(void);
void test_qos(void);
void test_queues(void);
void test_rails(void);
void test_counters(void);
void test_reductions(void);
void test_requests(void);
void test_sessions(void);
void test_transfers(void);

#endif
