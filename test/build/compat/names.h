/* NVSHMEM's calls and their types, listed apart from the library's own lists. The includer defines what is
 * checked of a call on the host, H, and of one in a kernel, D. Each takes (name, result, arguments...). */

/* clang-format off */
#define AMO_BIT(X) X(uint, unsigned) X(ulong, unsigned long) X(ulonglong, unsigned long long) \
    X(int32, int32_t) X(int64, int64_t) X(uint32, uint32_t) X(uint64, uint64_t)
#define AMO_INT(X) AMO_BIT(X) X(int, int) X(long, long) X(longlong, long long) X(size, size_t) X(ptrdiff, ptrdiff_t)
#define AMO_ALL(X) AMO_INT(X) X(float, float) X(double, double) X(half, __half)
#define REAL(X) X(half, __half) X(float, float) X(double, double)
#define WAIT(X) AMO_INT(X) X(short, short) X(ushort, unsigned short)
#define RED_BIT(X) AMO_BIT(X) X(uchar, unsigned char) X(ushort, unsigned short) X(int8, int8_t) \
    X(int16, int16_t) X(uint8, uint8_t) X(uint16, uint16_t) X(size, size_t)
#define RED_ALL(X) RED_BIT(X) REAL(X) X(char, char) X(schar, signed char) X(short, short) X(int, int) \
    X(long, long) X(longlong, long long) X(bfloat16, __nv_bfloat16)
#define RMA(X) RED_ALL(X) X(ptrdiff, ptrdiff_t)

#define HD(name, ...) H(nvshmem_##name, __VA_ARGS__) D(nvshmem_##name, __VA_ARGS__)
#define HDX(name, ...) H(nvshmemx_##name, __VA_ARGS__) D(nvshmemx_##name, __VA_ARGS__)
#define G(name, ...) D(nvshmemx_##name##_warp, __VA_ARGS__) D(nvshmemx_##name##_block, __VA_ARGS__)
#define S(name, ...) H(nvshmemx_##name##_on_stream, __VA_ARGS__, cudaStream_t)
#define ALL(...) HD(__VA_ARGS__) G(__VA_ARGS__) S(__VA_ARGS__)

#define CONTIGUOUS(put, get, T)                                                            \
    ALL(put, void, T *, const T *, size_t, int) ALL(put##_nbi, void, T *, const T *, size_t, int) \
    ALL(get, void, T *, const T *, size_t, int) ALL(get##_nbi, void, T *, const T *, size_t, int) \
    ALL(put##_signal, void, T *, const T *, size_t, uint64_t *, uint64_t, int, int)        \
    ALL(put##_signal_nbi, void, T *, const T *, size_t, uint64_t *, uint64_t, int, int)
#define STRIDED(name, T) ALL(name, void, T *, const T *, ptrdiff_t, ptrdiff_t, size_t, int)
#define COLLECTIVE(name, T) ALL(name, int, nvshmem_team_t, T *, const T *, size_t)
#define TRANSFERS(N, T)                                                                    \
    HD(N##_p, void, T *, T, int) S(N##_p, void, T *, T, int) HD(N##_g, T, const T *, int) S(N##_g, T, const T *, int) \
    CONTIGUOUS(N##_put, N##_get, T) STRIDED(N##_iput, T) STRIDED(N##_iget, T)              \
    ALL(N##_broadcast, int, nvshmem_team_t, T *, const T *, size_t, int)                   \
    COLLECTIVE(N##_fcollect, T) COLLECTIVE(N##_alltoall, T)
#define SIZED(N) CONTIGUOUS(put##N, get##N, void) STRIDED(iput##N, void) STRIDED(iget##N, void)

#define MODIFY(N, T, op) HD(N##_atomic##op, void, T *, T, int) HD(N##_atomic_fetch##op, T, T *, T, int)
#define EXCHANGES(N, T) \
    HD(N##_atomic_fetch, T, const T *, int) HD(N##_atomic_set, void, T *, T, int) HD(N##_atomic_swap, T, T *, T, int)
#define COUNTING(N, T) MODIFY(N, T, _add) HD(N##_atomic_inc, void, T *, int) HD(N##_atomic_fetch_inc, T, T *, int) \
    HD(N##_atomic_compare_swap, T, T *, T, T, int)
#define MASKING(N, T) MODIFY(N, T, _and) MODIFY(N, T, _or) MODIFY(N, T, _xor)
#define ADDING(N, T) HDX(N##_atomic_add, void, T *, T, int) HDX(N##_atomic_fetch_add, T, T *, T, int)

#define MANY(stem, T, V, Value, All)                                   \
    HD(stem##_all##V, All, T *, size_t, const int *, int, Value)       \
    HD(stem##_any##V, size_t, T *, size_t, const int *, int, Value)    \
    HD(stem##_some##V, size_t, T *, size_t, size_t *, const int *, int, Value)
#define WAITS(N, T)                                                                        \
    HD(N##_wait_until, void, T *, int, T) S(N##_wait_until, void, T *, int, T) HD(N##_test, int, T *, int, T) \
    MANY(N##_wait_until, T, , T, void) MANY(N##_wait_until, T, _vector, T *, void)         \
    MANY(N##_test, T, , T, int) MANY(N##_test, T, _vector, T *, int)                       \
    S(N##_wait_until_all, void, T *, size_t, const int *, int, T)                          \
    S(N##_wait_until_all_vector, void, T *, size_t, const int *, int, T *)

#define REDUCE(stem, T) COLLECTIVE(stem##_reduce, T) COLLECTIVE(stem##_reducescatter, T)
#define BITWISE(N, T) REDUCE(N##_and, T) REDUCE(N##_or, T) REDUCE(N##_xor, T)
#define ARITHMETIC(N, T) REDUCE(N##_min, T) REDUCE(N##_max, T) REDUCE(N##_sum, T) REDUCE(N##_prod, T)
#define PLAIN(P, name) H(P##_##name, void) D(P##_##name, void) G(name, void)
#define ALONE(P, name) PLAIN(P, name) H(nvshmemx_##name##_on_stream, void, cudaStream_t)

RMA(TRANSFERS) SIZED(8) SIZED(16) SIZED(32) SIZED(64) SIZED(128) CONTIGUOUS(putmem, getmem, void)
AMO_ALL(EXCHANGES) AMO_INT(COUNTING) AMO_BIT(MASKING) REAL(ADDING)
WAIT(WAITS) RED_BIT(BITWISE) RED_ALL(ARITHMETIC)
ALONE(nvshmem, quiet) ALONE(nvshmem, barrier_all) ALONE(nvshmem, sync_all) ALONE(nvshmemx, flush) PLAIN(nvshmem, fence)
ALL(barrier, int, nvshmem_team_t) ALL(team_sync, int, nvshmem_team_t) HD(sync, int, nvshmem_team_t)
ALL(broadcastmem, int, nvshmem_team_t, void *, const void *, size_t, int)
COLLECTIVE(fcollectmem, void) COLLECTIVE(alltoallmem, void)
D(nvshmemx_barrier_warpgroup, int, nvshmem_team_t)
D(nvshmemx_double2_maxloc_reduce_block, int, nvshmem_team_t, double2 *, const double2 *, size_t)

HD(signal_fetch, uint64_t, uint64_t *)
HD(signal_wait_until, uint64_t, uint64_t *, int, uint64_t) S(signal_wait_until, void, uint64_t *, int, uint64_t)
HDX(signal_op, void, uint64_t *, uint64_t, int, int) S(signal_op, void, uint64_t *, uint64_t, int, int)
HDX(uint64_signal, void, uint64_t *, uint64_t, int)

HD(my_pe, int) HD(n_pes, int) HD(global_exit, void, int) HD(info_get_version, void, int *, int *)
HD(info_get_name, void, char *) HDX(vendor_get_version_info, void, int *, int *, int *)
HD(ptr, void *, const void *, int) HDX(mc_ptr, void *, nvshmemx_team_t, const void *)
HD(team_my_pe, int, nvshmem_team_t) HD(team_n_pes, int, nvshmem_team_t)
HD(team_translate_pe, int, nvshmem_team_t, int, nvshmem_team_t)

H(nvshmem_init, void) H(nvshmem_init_thread, int, int, int *) H(nvshmem_query_thread, void, int *)
H(nvshmem_finalize, void) H(nvshmemx_init_attr, int, unsigned, nvshmemx_init_attr_t *) H(nvshmemx_init_status, int)
H(nvshmemx_get_uniqueid, int, nvshmemx_uniqueid_t *)
H(nvshmemx_set_attr_uniqueid_args, int, int, int, const nvshmemx_uniqueid_t *, nvshmemx_init_attr_t *)
H(nvshmemx_set_attr_mpi_comm_args, int, void *, nvshmemx_init_attr_t *)
H(nvshmemx_hostlib_init_attr, int, unsigned, nvshmemx_init_attr_t *) H(nvshmemx_hostlib_finalize, void)
H(nvshmemx_cumodule_init, int, CUmodule) H(nvshmemx_cumodule_finalize, int, CUmodule)
H(nvshmemx_culibrary_init, int, CUlibrary) H(nvshmemx_culibrary_finalize, int, CUlibrary)
H(nvshmem_malloc, void *, size_t) H(nvshmem_calloc, void *, size_t, size_t) H(nvshmem_align, void *, size_t, size_t)
H(nvshmem_free, void, void *)
H(nvshmemx_buffer_register, int, void *, size_t) H(nvshmemx_buffer_unregister, int, void *)
H(nvshmemx_buffer_unregister_all, void) H(nvshmemx_buffer_register_symmetric, void *, void *, size_t, int)
H(nvshmemx_buffer_unregister_symmetric, int, void *, size_t)
H(nvshmemx_collective_launch, int, const void *, dim3, dim3, void **, size_t, cudaStream_t)
H(nvshmemx_collective_launch_query_gridsize, int, const void *, dim3, void **, size_t, int *)
H(nvshmem_team_split_strided, int, nvshmem_team_t, int, int, int, const nvshmem_team_config_t *, long, nvshmem_team_t *)
H(nvshmem_team_split_2d, int, nvshmem_team_t, int, const nvshmem_team_config_t *, long, nvshmem_team_t *,
  const nvshmem_team_config_t *, long, nvshmem_team_t *)
H(nvshmem_team_destroy, void, nvshmem_team_t) H(nvshmem_team_get_config, void, nvshmem_team_t, nvshmem_team_config_t *)
H(nvshmemx_team_get_uniqueid, int, nvshmemx_team_uniqueid_t *)
H(nvshmemx_team_init, int, nvshmem_team_t *, nvshmem_team_config_t *, long, int, int)
    /* clang-format on */
