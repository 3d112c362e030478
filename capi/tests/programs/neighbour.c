// Uses libstratos.a beside another static library that has Rust's standard library in it.
#include <stratos.h>

int neighbour_catches_a_panic(void);

int main(void) {
    stratos_session *session;
    if (stratos_session_new(NULL, &session) != STRATOS_OK) {
        return 1;
    }
    stratos_session_free(session);
    return !neighbour_catches_a_panic();
}
