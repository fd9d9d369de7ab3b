# Jobs under Slurm. cluster.sh provides one.
# shellcheck shell=bash
# shellcheck source=test/system/mpi/helpers.sh
source "${BASH_SOURCE[0]%/*}/helpers.sh"

one_node() { limited srun --mpi=pmix --nodes=1 "$@"; }
two_nodes() { limited srun --mpi=pmix --nodes=2 "$@"; }
by_pmi2() { limited srun --mpi=pmi2 --nodes=1 "$@"; }

# labels: slurm
test_srun_starts_jobs_by_pmix() {
    need_programs WITH_OPENMPI
    export OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo
    follows one_node "$WITH_OPENMPI" S MSs
    follows two_nodes "$WITH_OPENMPI" MNms SMsm LMLm MSsmL
    expect 7 two_nodes -n 4 "$CHECKS" global_exit_ends_every_pe_with_its_status
}

# labels: slurm
test_srun_without_pmix_is_told_the_flag() {
    need_programs WITH_MPICH
    refused "srun started 2 processes.*Use srun --mpi=pmix" limited srun --mpi=none -n 2 "$WITH_MPICH" 1 S
    refused "srun started 2 processes.*Use srun --mpi=pmix" by_pmi2 -n 2 "$WITH_MPICH" 1 N
    refused "MPI_COMM_WORLD has one.*--mpi=pmi2 for MPICH" limited srun --mpi=none -n 2 "$WITH_MPICH" 1 MC
    follows by_pmi2 "$WITH_MPICH" MSsm
    expect 0 limited srun --mpi=none -n 2 "$RUN" --no-mps -n 1 "$WITH_MPICH" 1 Ss && silent
}

# labels: slurm
test_an_allocation_is_not_a_job() {
    need_programs WITH_MPICH MPICH_RUN
    cat >script <<END
#!/bin/sh -e
"$WITH_MPICH" 1 Ss
"$WITH_MPICH" 1 MSsm
srun --mpi=none -n 1 -N 1 "$WITH_MPICH" 1 Ss
"$RUN" --no-mps -n 3 "$WITH_MPICH" 3 Ss
SLURM_MPI_TYPE=pmix "$MPICH_RUN" -launcher slurm -iface lo -localhost 127.0.0.1 -n 3 -ppn 2 "$WITH_MPICH" 3 Ss
touch finished
END
    expect 0 limited sbatch --quiet --nodes=2 --ntasks=4 --output=said script
    eventually test -e finished
    same "$(cat said)" ""
    expect 0 limited salloc --quiet --ntasks=4 "$WITH_MPICH" 1 Ss && silent
}
