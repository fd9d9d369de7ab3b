/* Stands for a Python extension module: it links MPI, and the program that loads it does not. */
#include <mpi.h>

extern const void *module_world;
const void *module_world = &(const MPI_Comm){MPI_COMM_WORLD};

/* MPICH's constants are plain numbers, so without this the linker would drop the library. */
extern int (*const module_needs)(int *, char ***);
int (*const module_needs)(int *, char ***) = MPI_Init;
