// Compiled as C and as C++. The header stands alone, its macros expand, and its layouts stay as they were released.
#include <stratos.h>
#include <stratos.h>

#define PINNED(type, bytes) typedef char type##_has_its_size[sizeof(type) == (bytes) ? 1 : -1]
PINNED(stratos_result, 4);
PINNED(stratos_peer, 16);
PINNED(stratos_request, 16);
PINNED(stratos_key, 32);
PINNED(stratos_segment, 32);
PINNED(stratos_status, 64);

int main(void) {
    stratos_request request = STRATOS_REQUEST_NULL;
    stratos_status status;
    return stratos_recv(NULL, STRATOS_ANY_PEER, STRATOS_ANY_TAG, NULL, 0, &status) != STRATOS_ERR_INVALID ||
           stratos_wait_timeout(NULL, &request, STRATOS_FOREVER, &status) != STRATOS_ERR_INVALID ||
           stratos_allgather(NULL, STRATOS_IN_PLACE, 0, NULL, NULL) != STRATOS_ERR_INVALID ||
           stratos_version()[0] != STRATOS_VERSION[0];
}
