/* Cartesian, graph and distributed graph topologies. No case lets the library reorder the ranks. */
#include "check.h"

static int topology_of(MPI_Comm comm) {
    int kind;
    MPI_Topo_test(comm, &kind);
    return kind;
}

static int size_of(MPI_Comm comm) {
    int count;
    MPI_Comm_size(comm, &count);
    return count;
}

static void dims_are_as_close_as_can_be_and_do_not_increase(void) {
    const struct { int nodes, count, given[4], wanted[4]; } cases[] = {
        {1, 3, {0}, {1, 1, 1}},       {6, 2, {0}, {3, 2}},           {7, 2, {0}, {7, 1}},
        {16, 3, {0}, {4, 2, 2}},      {72, 2, {0}, {9, 8}},          {120, 3, {0}, {6, 5, 4}},
        {6, 3, {0, 3, 0}, {2, 3, 1}}, {24, 3, {2, 0, 0}, {2, 4, 3}}, {6, 2, {2, 3}, {2, 3}},
        {1, 0, {0}, {0}},             {2147483647, 2, {0}, {2147483647, 1}},
        {1 << 20, 4, {0}, {32, 32, 32, 32}},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        int found[4];
        CONTEXT("%d nodes in %d dimensions", cases[i].nodes, cases[i].count);
        memcpy(found, cases[i].given, sizeof found);
        MPI_Dims_create(cases[i].nodes, cases[i].count, found);
        for (int d = 0; d < 4; d++) CHECK_EQ(found[d], cases[i].wanted[d]);
    }
}

static int dims[3];
static const int periods[3] = {1, 0, 1};

static MPI_Comm make_grid(void) {
    MPI_Comm grid;
    memset(dims, 0, sizeof dims);
    MPI_Dims_create(size, 3, dims);
    MPI_Cart_create(WORLD, 3, dims, periods, 0, &grid);
    return grid;
}

static void coordinates_of(int r, int *at) {
    at[0] = r / (dims[1] * dims[2]), at[1] = r / dims[2] % dims[1], at[2] = r % dims[2];
}

static int shifted(int dimension, int by) {
    int at[3];
    coordinates_of(rank, at);
    at[dimension] += by;
    if (periods[dimension]) at[dimension] = (at[dimension] % dims[dimension] + dims[dimension]) % dims[dimension];
    if (at[dimension] < 0 || at[dimension] >= dims[dimension]) return MPI_PROC_NULL;
    return (at[0] * dims[1] + at[1]) * dims[2] + at[2];
}

static void a_grid_is_in_row_major_order_and_dup_keeps_it(void) {
    MPI_Comm first = make_grid(), grid, split;
    MPI_Comm_dup(first, &grid);
    MPI_Comm_split(first, 0, 0, &split);
    MPI_Comm_free(&first);
    CHECK(topology_of(grid) == MPI_CART && topology_of(split) == MPI_UNDEFINED);

    int count, found_dims[3], found_periods[3], found[3], at[3], found_rank;
    MPI_Cartdim_get(grid, &count);
    CHECK_EQ(count, 3);
    MPI_Cart_get(grid, 3, found_dims, found_periods, found);
    coordinates_of(rank, at);
    CHECK_INTS(found_dims, dims[0], dims[1], dims[2]);
    CHECK_INTS(found_periods, 1, 0, 1);
    CHECK_INTS(found, at[0], at[1], at[2]);
    for (int r = 0; r < size; r++) {
        coordinates_of(r, at);
        MPI_Cart_coords(grid, r, 3, found);
        CHECK_INTS(found, at[0], at[1], at[2]);
        MPI_Cart_rank(grid, (int[]){at[0] - 3 * dims[0], at[1], at[2] + dims[2]}, &found_rank);
        CHECK_EQ(found_rank, r);
    }
    MPI_Comm_free(&grid), MPI_Comm_free(&split);
}

static void a_shift_wraps_round_or_falls_off_the_edge(void) {
    MPI_Comm grid = make_grid();
    for (int dimension = 0; dimension < 3; dimension++)
        for (int by = -9; by <= 9; by++) {
            int source, destination;
            CONTEXT("dimension %d, by %d", dimension, by);
            MPI_Cart_shift(grid, dimension, by, &source, &destination);
            CHECK_EQ(source, shifted(dimension, -by));
            CHECK_EQ(destination, shifted(dimension, by));
        }
    MPI_Comm_free(&grid);
}

static void a_subgrid_keeps_any_choice_of_dimensions(void) {
    MPI_Comm grid = make_grid(), sub;
    for (int choice = 1; choice < 8; choice++) {
        CONTEXT("choice %d", choice);
        int keep[3] = {choice & 1, choice >> 1 & 1, choice >> 2}, at[3], kept = 0, nodes = 1, count;
        int sub_dims[3], sub_periods[3], sub_at[3], members[MAX_RANKS];
        coordinates_of(rank, at);
        MPI_Cart_sub(grid, keep, &sub);
        MPI_Cartdim_get(sub, &count);
        MPI_Cart_get(sub, count, sub_dims, sub_periods, sub_at);
        MPI_Allgather(&rank, 1, MPI_INT, members, 1, MPI_INT, sub);
        for (int d = 0; d < 3; d++) {
            if (keep[d]) {
                CHECK(sub_dims[kept] == dims[d] && sub_periods[kept] == periods[d] && sub_at[kept] == at[d]);
                kept++, nodes *= dims[d];
            }
            for (int i = 0; !keep[d] && i < size_of(sub); i++) {
                int theirs[3];
                coordinates_of(members[i], theirs);
                CHECK_EQ(theirs[d], at[d]);
            }
        }
        CHECK(count == kept && size_of(sub) == nodes);
        MPI_Comm_free(&sub);
    }
    MPI_Comm_free(&grid);
}

static void check_point_and_free(MPI_Comm *point) {
    int count;
    CHECK(*point != MPI_COMM_NULL);
    MPI_Cartdim_get(*point, &count);
    CHECK(count == 0 && size_of(*point) == 1 && topology_of(*point) == MPI_CART);
    MPI_Comm_free(point);
}

static void a_grid_of_no_dimensions_is_one_point(void) {
    MPI_Comm point;
    MPI_Cart_create(WORLD, 0, dims, periods, 0, &point);
    if (rank == 0) check_point_and_free(&point);
    else CHECK(point == MPI_COMM_NULL);
}

static void a_subgrid_of_no_dimensions_is_a_point_for_each_rank(void) {
    MPI_Comm grid = make_grid(), point;
    MPI_Cart_sub(grid, (int[]){0, 0, 0}, &point);
    check_point_and_free(&point);
    MPI_Comm_free(&grid);
}

static void a_small_topology_leaves_ranks_out(void) {
    int nodes = (size + 1) / 2, no_edges[MAX_RANKS] = {0}, mapped[2];
    MPI_Comm comms[2];
    MPI_Cart_create(WORLD, 1, &nodes, periods, 0, &comms[0]);
    MPI_Graph_create(WORLD, nodes, no_edges, no_edges, 0, &comms[1]);
    MPI_Cart_map(WORLD, 1, &nodes, periods, &mapped[0]);
    MPI_Graph_map(WORLD, nodes, no_edges, no_edges, &mapped[1]);
    for (int i = 0; i < 2; i++) {
        int place = mapped[i] == MPI_UNDEFINED ? 0 : 1 << mapped[i], places;
        MPI_Allreduce(&place, &places, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK_EQ(places, (1 << nodes) - 1);
        CHECK_EQ(comms[i] != MPI_COMM_NULL, rank < nodes);
        if (rank >= nodes) continue;
        CHECK_EQ(size_of(comms[i]), nodes);
        MPI_Comm_free(&comms[i]);
    }
}

/* Node n has the neighbours n, n - 1, ..., 0. */
static void a_graph_gives_back_its_edges(void) {
    int index[MAX_RANKS], edges[MAX_RANKS * MAX_RANKS], total = 0;
    for (int node = 0; node < size; node++) {
        for (int other = node; other >= 0; other--) edges[total++] = other;
        index[node] = total;
    }
    MPI_Comm first, graph;
    MPI_Graph_create(WORLD, size, index, edges, 0, &first);
    MPI_Comm_dup(first, &graph);
    MPI_Comm_free(&first);
    CHECK_EQ(topology_of(graph), MPI_GRAPH);

    int nodes, count, found_index[MAX_RANKS], found[MAX_RANKS * MAX_RANKS];
    MPI_Graphdims_get(graph, &nodes, &count);
    CHECK(nodes == size && count == total);
    MPI_Graph_get(graph, size, total, found_index, found);
    CHECK(!memcmp(found_index, index, size * sizeof(int)) && !memcmp(found, edges, total * sizeof(int)));
    for (int node = 0; node < size; node++) {
        MPI_Graph_neighbors_count(graph, node, &count);
        CHECK_EQ(count, node + 1);
        MPI_Graph_neighbors(graph, node, count, found);
        for (int i = 0; i < count; i++) CHECK_EQ(found[i], node - i);
    }
    MPI_Comm_free(&graph);
}

struct neighbours {
    int in, out, weighted, sources[MAX_RANKS], source_weights[MAX_RANKS], targets[MAX_RANKS], target_weights[MAX_RANKS];
};

static struct neighbours neighbours_then_free(MPI_Comm *graph) {
    struct neighbours n;
    CHECK_EQ(topology_of(*graph), MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(*graph, &n.in, &n.out, &n.weighted);
    MPI_Dist_graph_neighbors(*graph, n.in, n.sources, n.weighted ? n.source_weights : MPI_UNWEIGHTED, n.out, n.targets,
                             n.weighted ? n.target_weights : MPI_UNWEIGHTED);
    MPI_Comm_free(graph);
    return n;
}

static void an_adjacent_graph_keeps_order_weights_and_repeated_edges(void) {
    const int sources[] = {previous, rank, previous}, targets[] = {next, next, rank};
    for (int weighted = 0; weighted <= 1; weighted++) {
        MPI_Comm graph;
        MPI_Dist_graph_create_adjacent(WORLD, 3, sources, weighted ? (int[]){1, 3, 2} : MPI_UNWEIGHTED, 3, targets,
                                       weighted ? (int[]){1, 2, 3} : MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
        struct neighbours n = neighbours_then_free(&graph);
        CHECK(n.in == 3 && n.out == 3 && n.weighted == weighted);
        CHECK_INTS(n.sources, previous, rank, previous);
        CHECK_INTS(n.targets, next, next, rank);
        if (weighted) CHECK_INTS(n.source_weights, 1, 3, 2), CHECK_INTS(n.target_weights, 1, 2, 3);
    }
}

/* The last rank alone describes a star: an edge of weight 10 + r from rank 0 to each rank r. */
static void one_rank_may_describe_the_edges_of_others(void) {
    int centre = 0, targets[MAX_RANKS], weights[MAX_RANKS], describes = rank == size - 1;
    for (int r = 0; r < size; r++) targets[r] = r, weights[r] = 10 + r;
    MPI_Comm graph;
    MPI_Dist_graph_create(WORLD, describes, &centre, &size, targets, describes ? weights : MPI_WEIGHTS_EMPTY,
                          MPI_INFO_NULL, 0, &graph);
    struct neighbours n = neighbours_then_free(&graph);
    CHECK(n.weighted && n.in == 1 && n.out == (rank == 0 ? size : 0));
    CHECK(n.sources[0] == 0 && n.source_weights[0] == 10 + rank);
    int seen = 0;
    for (int i = 0; i < n.out; i++) {
        CHECK_EQ(n.target_weights[i], 10 + n.targets[i]);
        seen |= 1 << n.targets[i];
    }
    CHECK_EQ(seen, (1 << n.out) - 1);
}

static void each_rank_may_describe_a_part_of_the_graph(void) {
    MPI_Comm graph;
    MPI_Dist_graph_create(WORLD, 1, &previous, (int[]){1}, &rank, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    struct neighbours n = neighbours_then_free(&graph);
    CHECK(!n.weighted && n.in == 1 && n.out == 1 && n.sources[0] == previous && n.targets[0] == next);
}

int main(int argc, char **argv) {
    start(argc, argv);
    RUN(dims_are_as_close_as_can_be_and_do_not_increase);
    RUN(a_grid_is_in_row_major_order_and_dup_keeps_it);
    RUN(a_shift_wraps_round_or_falls_off_the_edge);
    RUN(a_subgrid_keeps_any_choice_of_dimensions);
    RUN(a_grid_of_no_dimensions_is_one_point);
    RUN(a_subgrid_of_no_dimensions_is_a_point_for_each_rank);
    RUN(a_small_topology_leaves_ranks_out);
    RUN(a_graph_gives_back_its_edges);
    RUN(an_adjacent_graph_keeps_order_weights_and_repeated_edges);
    RUN(one_rank_may_describe_the_edges_of_others);
    RUN(each_rank_may_describe_a_part_of_the_graph);
    return finish();
}
