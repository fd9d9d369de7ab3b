/* QUDA's pattern, as far as the host's compiler builds it. It ends MPI, and never finalizes. */
#include "quda.h"
#include "start.h"

enum { ROUNDS = 1000 };

/* Four PEs have the same neighbour on both sides, and an odd number are their own in one dimension. */
static int neighbour(int face)
{
    const int me = nvshmem_my_pe(), width = nvshmem_n_pes() % 2 ? 1 : 2;
    return face < 2 ? me - me % width + (me + 1) % width : pe_after(face == 2 ? -width : width);
}

int main(int argc, char **argv)
{
    select_gpu(start_mpi(&argc, &argv));
    start_nvshmem(MPI_COMM_WORLD);

    Lattice lattice;
    lattice.ghosts = symmetric<Ghosts>(1);
    lattice.flags = symmetric<uint64_t>(FACES);
    CUDA(cudaMemset(lattice.flags, 0, FACES * sizeof(uint64_t)));
    lattice.tickets = private_zeros<unsigned>(FACES);
    lattice.tally = private_zeros<Tally>(1);
    require_paths(lattice.ghosts, argc, argv);
    for (int face = 0; face < FACES; face++) {
        lattice.neighbours[face] = neighbour(face);
        lattice.mapped[face] = static_cast<Ghosts *>(nvshmem_ptr(lattice.ghosts, neighbour(face)));
    }
    MPI_Barrier(MPI_COMM_WORLD);

    const char *const names[POLICIES] = {"put, then signal", "put in an earlier kernel", "put with signal"};
    for (int policy = 0, epoch = 0; policy < POLICIES; policy++) {
        for (int round = 0; round < ROUNDS; round++)
            apply_dslash(lattice, Policy(policy), ++epoch);
        require_none_wrong(lattice.tally, names[policy]);
    }
    nvshmem_free(lattice.ghosts);
    MPI_Finalize();
    return 0;
}
