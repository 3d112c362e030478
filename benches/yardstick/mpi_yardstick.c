/* One MPI program that measures any MPI library on the same work.
 *
 *   mpi_yardstick pingpong SIZE...   half round trip (median) per message size
 *   mpi_yardstick stream   SIZE...   one-way stream, 64 messages in flight
 *   mpi_yardstick priority SIZE...   8-byte ping-pong while 8 flows of SIZE-byte messages fill the link
 *   mpi_yardstick duplex   SIZE...   as priority, with half of the flows going the other way
 *   mpi_yardstick rare     SIZE...   as priority, with up to 20 ms between pings
 *   mpi_yardstick burst    SIZE...   8 low-priority sends of SIZE, then one urgent round trip of SIZE
 *   mpi_yardstick overlap  SIZE...   share of a transfer hidden behind work that makes no MPI call
 *   mpi_yardstick allreduce SIZE...  time of a sum of doubles
 *   mpi_yardstick match    COUNT...  cost per message with COUNT receives posted, matched last to first
 *
 * Run it on two ranks. Each result is one JSON line. Urgent and bulk traffic use separate communicators,
 * marked with the info keys stratos_policy and stratos_priority, which other libraries ignore.
 * Build: mpicc -O2 mpi_yardstick.c -o mpi_yardstick
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { FLOWS = 8, WINDOW = 64, MAX_SAMPLES = 200000, GO = 1, STOP = 0 };
static const double SECONDS = 0.5;

typedef struct {
    char *data;
    int size, ways;
    unsigned turn;
    long posted[FLOWS];
    MPI_Request requests[FLOWS];
} Bulk;

static int rank, peer;
static MPI_Comm urgent, bulk;
static double samples[MAX_SAMPLES];

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec * 1e-9;
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double quantile(int n, double q) {
    qsort(samples, n, sizeof *samples, ascending);
    return samples[(int)(q * (n - 1))];
}

static void *buffer(size_t size) {
    void *p = NULL;
    if (posix_memalign(&p, 4096, size + 1)) MPI_Abort(MPI_COMM_WORLD, 2);
    return memset(p, rank + 1, size + 1);
}

static void expect_peer_bytes(const char *p, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (p[i] != peer + 1) {
            fprintf(stderr, "wrong byte at offset %zu of %zu\n", i, size);
            MPI_Abort(MPI_COMM_WORLD, 3);
        }
}

/* Rank 0 decides whether another sample fits in the time; both ranks learn it. */
static int another(double start, int n) {
    int go = n < 5 || (n < MAX_SAMPLES && now() - start < SECONDS);
    MPI_Bcast(&go, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return go;
}

static MPI_Comm with_priority(const char *level) {
    MPI_Info info;
    MPI_Comm comm;
    MPI_Info_create(&info);
    MPI_Info_set(info, "stratos_policy", "priority");
    MPI_Info_set(info, "stratos_priority", level);
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
    MPI_Info_free(&info);
    return comm;
}

static void round_trip(char *out, char *in, int size, MPI_Comm comm) {
    if (rank == 0) MPI_Send(out, size, MPI_BYTE, peer, 0, comm);
    MPI_Recv(in, size, MPI_BYTE, peer, 0, comm, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(out, size, MPI_BYTE, peer, 0, comm);
}

static void pingpong(int size) {
    char *out = buffer(size), *in = buffer(size);
    int batch = size <= 65536 ? 100 : 2, n = 0;
    for (double start = now(); another(start, n); n++) {
        double t = now();
        for (int i = 0; i < batch; i++) round_trip(out, in, size, MPI_COMM_WORLD);
        samples[n] = (now() - t) / batch / 2;
    }
    expect_peer_bytes(in, size);
    if (rank == 0) printf("{\"test\":\"pingpong\",\"size\":%d,\"us\":%.3f}\n", size, quantile(n, .5) * 1e6);
    free(out), free(in);
}

static void stream(int size) {
    int window = size > (1 << 20) ? FLOWS : WINDOW, n = 0;
    char *data = buffer((size_t)size * window);
    MPI_Request requests[WINDOW];
    for (double start = now(); another(start, n); n++) {
        int batch = size <= 4096 ? 20 : 1;
        double t = now();
        for (int b = 0; b < batch; b++) {
            for (int i = 0; i < window; i++) {
                char *slot = data + (size_t)i * size;
                if (rank == 0) MPI_Isend(slot, size, MPI_BYTE, peer, 1, MPI_COMM_WORLD, &requests[i]);
                else MPI_Irecv(slot, size, MPI_BYTE, peer, 1, MPI_COMM_WORLD, &requests[i]);
            }
            MPI_Waitall(window, requests, MPI_STATUSES_IGNORE);
            if (rank == 0) MPI_Recv(NULL, 0, MPI_BYTE, peer, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            else MPI_Send(NULL, 0, MPI_BYTE, peer, 2, MPI_COMM_WORLD);
        }
        samples[n] = (now() - t) / batch / window;
    }
    if (rank == 1) expect_peer_bytes(data, (size_t)size * window);
    double each = quantile(n, .5);
    if (rank == 0)
        printf("{\"test\":\"stream\",\"size\":%d,\"Mmsg_s\":%.3f,\"MB_s\":%.1f}\n", size, 1e-6 / each,
               size / each / 1e6);
    free(data);
}

static int sends(const Bulk *b, int flow) { return rank == flow % b->ways; }

static void post_bulk(Bulk *b, int flow) {
    char *slot = b->data + (size_t)flow * b->size;
    if (sends(b, flow)) MPI_Isend(slot, b->size, MPI_BYTE, peer, flow, bulk, &b->requests[flow]);
    else MPI_Irecv(slot, b->size, MPI_BYTE, peer, flow, bulk, &b->requests[flow]);
    b->posted[flow]++;
}

/* Tests the next flow in turn, and gives it a new message if it has finished. */
static void feed_bulk(Bulk *b) {
    int done, flow = b->turn++ % FLOWS;
    MPI_Test(&b->requests[flow], &done, MPI_STATUS_IGNORE);
    if (done) post_bulk(b, flow);
}

static void feed_bulk_until(Bulk *b, MPI_Request *request) {
    for (int done; MPI_Test(request, &done, MPI_STATUS_IGNORE), !done;) feed_bulk(b);
}

/* Evens out the sends and receives of each flow, so that no request is left pending. */
static void drain_bulk(Bulk *b) {
    long theirs[FLOWS];
    MPI_Sendrecv(b->posted, FLOWS, MPI_LONG, peer, 3, theirs, FLOWS, MPI_LONG, peer, 3, urgent, MPI_STATUS_IGNORE);
    for (int behind = 1; behind;) {
        behind = 0;
        for (int f = 0; f < FLOWS; f++)
            if (b->posted[f] < theirs[f]) MPI_Wait(&b->requests[f], MPI_STATUS_IGNORE), post_bulk(b, f), behind = 1;
    }
    MPI_Waitall(FLOWS, b->requests, MPI_STATUSES_IGNORE);
}

/* Pings leave 0 to `gap_us` after the previous reply, so they meet the bulk traffic at any point of its course. */
static void ping_beside_bulk(const char *test, int size, int ways, int gap_us) {
    Bulk b = {.data = buffer((size_t)size * FLOWS), .size = size, .ways = ways};
    MPI_Request incoming;
    long word = GO, reply;
    int n = 0;
    for (int f = 0; f < FLOWS; f++) post_bulk(&b, f);
    double start = now();
    while (word == GO) {
        if (rank == 0) {
            for (double until = now() + (rand() % gap_us) * 1e-6; now() < until;) feed_bulk(&b);
            word = n < 20 || (n < MAX_SAMPLES - 1 && now() - start < 4 * SECONDS) ? GO : STOP;
            double t = now();
            MPI_Irecv(&reply, 1, MPI_LONG, peer, 0, urgent, &incoming);
            MPI_Send(&word, 1, MPI_LONG, peer, 0, urgent);
            feed_bulk_until(&b, &incoming);
            samples[n++] = (now() - t) / 2;
        } else {
            MPI_Irecv(&word, 1, MPI_LONG, peer, 0, urgent, &incoming);
            feed_bulk_until(&b, &incoming);
            MPI_Send(&word, 1, MPI_LONG, peer, 0, urgent);
        }
    }
    drain_bulk(&b);
    MPI_Barrier(MPI_COMM_WORLD);
    double elapsed = now() - start, rate = 0;
    for (int f = 0; f < FLOWS; f++) rate += (double)b.posted[f] * size / elapsed / 1e6;
    for (int f = 0; f < FLOWS; f++)
        if (!sends(&b, f)) expect_peer_bytes(b.data + (size_t)f * size, size);
    if (rank == 0)
        printf("{\"test\":\"%s\",\"size\":%d,\"p50_us\":%.2f,\"p99_us\":%.2f,\"bulk_MB_s\":%.1f,\"pings\":%d}\n",
               test, size, quantile(n, .5) * 1e6, quantile(n, .99) * 1e6, rate, n);
    free(b.data);
}

static void priority(int size) { ping_beside_bulk("priority", size, 1, 200); }

static void duplex(int size) { ping_beside_bulk("duplex", size, 2, 200); }

static void rare(int size) { ping_beside_bulk("rare", size, 1, 20000); }

static double burst_with(int flows, int size, char *data, char *out, char *in) {
    MPI_Request requests[FLOWS];
    int n = 0;
    for (double start = now(); another(start, n); n++) {
        for (int f = 0; f < flows && rank == 1; f++)
            MPI_Irecv(data + (size_t)f * size, size, MPI_BYTE, peer, f, bulk, &requests[f]);
        MPI_Barrier(MPI_COMM_WORLD);
        for (int f = 0; f < flows && rank == 0; f++)
            MPI_Isend(data + (size_t)f * size, size, MPI_BYTE, peer, f, bulk, &requests[f]);
        double t = now();
        round_trip(out, in, size, urgent);
        samples[n] = (now() - t) / 2;
        MPI_Waitall(flows, requests, MPI_STATUSES_IGNORE);
    }
    expect_peer_bytes(in, size);
    return quantile(n, .5);
}

static void burst(int size) {
    char *data = buffer((size_t)size * FLOWS), *out = buffer(size), *in = buffer(size);
    double alone = burst_with(0, size, data, out, in), behind = burst_with(FLOWS, size, data, out, in);
    if (rank == 0)
        printf("{\"test\":\"burst\",\"size\":%d,\"alone_us\":%.2f,\"behind_us\":%.2f,\"slowdown\":%.2f}\n", size,
               alone * 1e6, behind * 1e6, behind / alone);
    free(data), free(out), free(in);
}

/* The work is a sleep, which stands for a kernel on a device or on other cores. Returns time not spent in it. */
static double exposed_time(char *data, int size, double work) {
    int n = 0;
    for (double start = now(); another(start, n); n++) {
        MPI_Request request;
        MPI_Barrier(MPI_COMM_WORLD);
        double t = now(), slept = 0;
        if (rank == 0) MPI_Isend(data, size, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &request);
        else MPI_Irecv(data, size, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &request);
        if (work > 0) {
            double before = now();
            nanosleep(&(struct timespec){(time_t)work, (long)((work - (time_t)work) * 1e9)}, NULL);
            slept = now() - before;
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        double mine = now() - t - slept;
        MPI_Allreduce(&mine, &samples[n], 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    }
    return quantile(n, .5);
}

static void overlap(int size) {
    char *data = buffer(size);
    double alone = exposed_time(data, size, 0), exposed = exposed_time(data, size, 3 * alone);
    if (rank == 1) expect_peer_bytes(data, size);
    if (rank == 0)
        printf("{\"test\":\"overlap\",\"size\":%d,\"alone_us\":%.1f,\"exposed_us\":%.1f,\"hidden\":%.2f}\n", size,
               alone * 1e6, exposed * 1e6, 1 - exposed / alone);
    free(data);
}

static void allreduce(int size) {
    int count = size / sizeof(double), batch = size <= 65536 ? 100 : 2, n = 0;
    double *mine = buffer(size), *sum = buffer(size);
    for (int i = 0; i < count; i++) mine[i] = i + rank;
    for (double start = now(); another(start, n); n++) {
        double t = now();
        for (int i = 0; i < batch; i++) MPI_Allreduce(mine, sum, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        samples[n] = (now() - t) / batch;
    }
    for (int i = 0; i < count; i++)
        if (sum[i] != 2 * i + 1) MPI_Abort(MPI_COMM_WORLD, 3);
    if (rank == 0) printf("{\"test\":\"allreduce\",\"size\":%d,\"us\":%.3f}\n", size, quantile(n, .5) * 1e6);
    free(mine), free(sum);
}

static void match(int count) {
    MPI_Request *requests = malloc(count * sizeof *requests);
    int *values = malloc(count * sizeof *values), n = 0;
    for (double start = now(); another(start, n); n++) {
        for (int i = 0; i < count && rank == 1; i++)
            MPI_Irecv(&values[i], 1, MPI_INT, peer, i, MPI_COMM_WORLD, &requests[i]);
        MPI_Barrier(MPI_COMM_WORLD);
        double t = now();
        for (int i = count - 1; i >= 0 && rank == 0; i--) MPI_Send(&i, 1, MPI_INT, peer, i, MPI_COMM_WORLD);
        if (rank == 1) MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
        MPI_Barrier(MPI_COMM_WORLD);
        samples[n] = (now() - t) / count;
        for (int i = 0; i < count && rank == 1; i++)
            if (values[i] != i) MPI_Abort(MPI_COMM_WORLD, 3);
    }
    if (rank == 0) printf("{\"test\":\"match\",\"size\":%d,\"us\":%.3f}\n", count, quantile(n, .5) * 1e6);
    free(requests), free(values);
}

int main(int argc, char **argv) {
    static const struct { const char *name; void (*run)(int); int qos; } tests[] = {
        {"pingpong", pingpong, 0}, {"stream", stream, 0},   {"priority", priority, 1},
        {"burst", burst, 1},       {"overlap", overlap, 0}, {"allreduce", allreduce, 0},
        {"match", match, 0},       {"duplex", duplex, 1},   {"rare", rare, 1},
    };
    int ranks, known = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    peer = 1 - rank;
    for (size_t t = 0; ranks == 2 && argc > 2 && t < sizeof tests / sizeof *tests; t++) {
        if (strcmp(argv[1], tests[t].name)) continue;
        known = 1;
        if (tests[t].qos) urgent = with_priority("high"), bulk = with_priority("low");
        for (int i = 2; i < argc; i++) tests[t].run(atoi(argv[i])), fflush(stdout);
        if (tests[t].qos) MPI_Comm_free(&urgent), MPI_Comm_free(&bulk);
    }
    if (!known && rank == 0) fprintf(stderr, "usage, on two ranks: %s TEST SIZE...\n", argv[0]);
    MPI_Finalize();
    return known ? 0 : 2;
}
