/* Info objects from lists of keys and values. */
#ifndef QOS_H
#define QOS_H

#include "check.h"

/* Keys and values in turn. */
#define HINTS(...) ((const char *const[]){__VA_ARGS__, NULL})

static inline MPI_Info info_of(const char *const *hints) {
    MPI_Info info;
    OK(MPI_Info_create(&info));
    for (; *hints; hints += 2) OK(MPI_Info_set(info, hints[0], hints[1]));
    return info;
}

static inline MPI_Comm comm_with(const char *const *hints) {
    MPI_Info info = info_of(hints);
    MPI_Comm comm;
    OK(MPI_Comm_dup_with_info(WORLD, info, &comm));
    OK(MPI_Info_free(&info));
    return comm;
}

static inline int set_hints(MPI_Comm comm, const char *const *hints) {
    MPI_Info info = info_of(hints);
    int code = MPI_Comm_set_info(comm, info);
    OK(MPI_Info_free(&info));
    return code;
}

#endif
