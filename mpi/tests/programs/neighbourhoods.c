/* The neighbourhood collectives, on every kind of topology. */
#include "forms.h"

static MPI_Comm comm;
static int items, outgoing, incoming;

/* Block `i` of the receive buffer gets block `slot` of the send buffer of `rank`. */
static struct edge {
    int rank, slot;
} edges[MAX_RANKS];

static void allgather(void) {
    put(&out, 0, items, rank, 0);
    for (int i = 0; i < incoming; i++)
        if (edges[i].rank != MPI_PROC_NULL) expect(i * items, items, edges[i].rank, 0);
    COLLECTIVE(MPI_Neighbor_allgather, MPI_Ineighbor_allgather, ITEMS(out, items), ITEMS(in, items), comm);
}

static void alltoall(void) {
    for (int i = 0; i < outgoing; i++) put(&out, i * items, items, rank, i);
    for (int i = 0; i < incoming; i++)
        if (edges[i].rank != MPI_PROC_NULL) expect(i * items, items, edges[i].rank, edges[i].slot);
    COLLECTIVE(MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall, ITEMS(out, items), ITEMS(in, items), comm);
}

/* With no `slots`, every neighbour gets the same block. The null process has room too, which must stay blank. */
static void expect_uneven_blocks(bool slots) {
    for (int i = 0; i < incoming; i++)
        in.items[i] = edges[i].rank == MPI_PROC_NULL ? 1 : uneven(items, edges[i].rank + slots * edges[i].slot);
    lay_out(&in, incoming);
    for (int i = 0; i < incoming; i++)
        if (edges[i].rank == MPI_PROC_NULL) expect_item(&in, in.places[i], (struct item){0, 0});
        else expect(in.places[i], in.items[i], edges[i].rank, slots * edges[i].slot);
}

static void allgatherv(void) {
    int mine = uneven(items, rank);
    put(&out, 0, mine, rank, 0);
    expect_uneven_blocks(false);
    COLLECTIVE(MPI_Neighbor_allgatherv, MPI_Ineighbor_allgatherv, ITEMS(out, mine), V(in), comm);
}

static void prepare_uneven_exchange(void) {
    for (int i = 0; i < outgoing; i++) out.items[i] = uneven(items, rank + i);
    lay_out(&out, outgoing);
    for (int i = 0; i < outgoing; i++) put(&out, out.places[i], out.items[i], rank, i);
    expect_uneven_blocks(true);
}

static void alltoallv(void) {
    prepare_uneven_exchange();
    COLLECTIVE(MPI_Neighbor_alltoallv, MPI_Ineighbor_alltoallv, V(out), V(in), comm);
}

static void alltoallw(void) {
    prepare_uneven_exchange();
    vary_types(&out, outgoing), vary_types(&in, incoming);
    COLLECTIVE(MPI_Neighbor_alltoallw, MPI_Ineighbor_alltoallw, out.data, out.counts, out.addresses, out.types,
               in.data, in.counts, in.addresses, in.types, comm);
}

static void try_all_and_free(void) {
    const struct { const char *name; void (*trial)(void); } collectives[] = {
        {"allgather", allgather}, {"allgatherv", allgatherv}, {"alltoall", alltoall},
        {"alltoallv", alltoallv}, {"alltoallw", alltoallw},
    };
    const struct { int items, out_shape, in_shape; } loads[] = {
        {0, PLAIN, PLAIN}, {2, PLAIN, PLAIN}, {3, HOLED, PAIRED}, {9001, PLAIN, HOLED},
    };
    for (int i = 0; i < LENGTH(collectives); i++)
        for (int load = 0; load < LENGTH(loads); load++) {
            items = loads[load].items;
            CONTEXT("%s of %d items", collectives[i].name, items);
            in_every_form(collectives[i].trial, loads[load].out_shape, loads[load].in_shape);
        }
    MPI_Comm_free(&comm);
}

/* What is sent downwards arrives from above, also where both neighbours are one rank, or this one. */
static void try_grid(int count, const int *dims, const int *periods) {
    MPI_Cart_create(WORLD, count, dims, periods, 0, &comm);
    outgoing = incoming = 2 * count;
    for (int d = 0; d < count; d++) {
        MPI_Cart_shift(comm, d, 1, &edges[2 * d].rank, &edges[2 * d + 1].rank);
        edges[2 * d].slot = 2 * d + 1, edges[2 * d + 1].slot = 2 * d;
    }
    try_all_and_free();
}

static void a_line_with_open_ends(void) { try_grid(1, &size, (int[]){0}); }

static void a_torus_whose_second_dimension_has_size_one(void) { try_grid(2, (int[]){size, 1}, (int[]){1, 1}); }

static void a_grid_that_is_periodic_in_part(void) {
    int dims[3] = {0};
    MPI_Dims_create(size, 3, dims);
    try_grid(3, dims, (int[]){1, 0, 1});
}

/* Rank 0 is joined to all the others, which it lists last first. */
static void a_star_as_a_graph(void) {
    int index[MAX_RANKS], list[2 * MAX_RANKS] = {0};
    for (int r = 0; r < size; r++) index[r] = size - 1 + r;
    for (int i = 0; i < size - 1; i++) list[i] = size - 1 - i;
    MPI_Graph_create(WORLD, size, index, list, 0, &comm);
    outgoing = incoming = rank == 0 ? size - 1 : 1;
    for (int i = 0; i < incoming; i++)
        edges[i] = rank == 0 ? (struct edge){list[i], 0} : (struct edge){0, size - 1 - rank};
    try_all_and_free();
}

static void try_adjacent(const int *targets) {
    int sources[MAX_RANKS], weights[MAX_RANKS] = {0};
    for (int i = 0; i < MAX_RANKS; i++) sources[i] = edges[i].rank;
    MPI_Dist_graph_create_adjacent(WORLD, incoming, sources, weights, outgoing, targets, weights, MPI_INFO_NULL, 0,
                                   &comm);
    try_all_and_free();
}

/* Each rank sends to all higher ones: the first receives nothing, and the last sends nothing. */
static void a_directed_graph_with_uneven_degrees(void) {
    int targets[MAX_RANKS] = {0};
    incoming = rank, outgoing = size - 1 - rank;
    for (int i = 0; i < outgoing; i++) targets[i] = rank + 1 + i;
    for (int i = 0; i < incoming; i++) edges[i] = (struct edge){i, rank - 1 - i};
    try_adjacent(targets);
}

static void repeated_edges_match_in_order(void) {
    incoming = outgoing = 3;
    edges[0] = (struct edge){previous, 0}, edges[1] = (struct edge){rank, 1}, edges[2] = (struct edge){previous, 2};
    try_adjacent((int[]){next, rank, next});
}

int main(int argc, char **argv) {
    start(argc, argv);
    make_shapes();
    RUN(a_line_with_open_ends);
    RUN(a_torus_whose_second_dimension_has_size_one);
    RUN(a_grid_that_is_periodic_in_part);
    RUN(a_star_as_a_graph);
    RUN(a_directed_graph_with_uneven_degrees);
    RUN(repeated_edges_match_in_order);
    return finish();
}
