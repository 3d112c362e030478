/* Prints what hello_mpi.c does. */
#include <stdio.h>
#include <stratos.h>

int main(void) {
    stratos_session *session;
    if (stratos_session_from_env(NULL, &session) != STRATOS_OK) return 1;
    if (stratos_session_rank(session) == 0) printf("Stratos on %d ranks\n", stratos_session_size(session));
    stratos_session_free(session);
    return 0;
}
