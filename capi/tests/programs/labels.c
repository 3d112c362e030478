// Opens flows with new labels until that is refused. Prints how many there were, and the error.
#include <inttypes.h>
#include <stdio.h>
#include <stratos.h>

int main(void) {
    stratos_session *session;
    stratos_flow *flow;
    stratos_result result = stratos_session_new(NULL, &session);
    uint32_t label = 0;
    while (result == STRATOS_OK && label < 2000000 && !(result = stratos_flow_open(session, label, NULL, &flow))) {
        stratos_flow_free(flow);
        label++;
    }
    printf("%" PRIu32 ", %s: %s\n", label, stratos_result_string(result), stratos_last_error());

    // An old label still works.
    if (result != STRATOS_ERR_LIMIT || stratos_flow_open(session, 0, NULL, &flow)) {
        return 1;
    }
    stratos_flow_free(flow);
    stratos_session_free(session);
    return 0;
}
