/* Builds if a plain C++ compiler finds all of NVSHMEM's host calls, constants and layouts. Runs the calls
 * that work before init. */
#define NVSHMEM_HOSTLIB_ONLY
#include "test/common/assertions.h"

#include <nvshmem_host.h>

#include "fits.h"

/* As PyTorch does. */
extern "C" void nvshmem_init() __attribute__((weak));

template <int... values> constexpr bool count_from(int first)
{
    return ((values == first++) && ...);
}

static_assert(count_from<NVSHMEM_CMP_EQ, NVSHMEM_CMP_NE, NVSHMEM_CMP_GT, NVSHMEM_CMP_LE, NVSHMEM_CMP_LT,
                         NVSHMEM_CMP_GE>(0));
static_assert(count_from<NVSHMEM_SIGNAL_SET, NVSHMEM_SIGNAL_ADD>(9));
static_assert(count_from<NVSHMEM_THREAD_SINGLE, NVSHMEM_THREAD_FUNNELED, NVSHMEM_THREAD_SERIALIZED,
                         NVSHMEM_THREAD_MULTIPLE>(0));
static_assert(
    count_from<NVSHMEM_STATUS_NOT_INITIALIZED, NVSHMEM_STATUS_IS_BOOTSTRAPPED, NVSHMEM_STATUS_IS_INITIALIZED,
               NVSHMEM_STATUS_LIMITED_MPG, NVSHMEM_STATUS_FULL_MPG>(0));
static_assert(count_from<NVSHMEM_TEAM_INVALID, NVSHMEM_TEAM_WORLD, NVSHMEM_TEAM_SHARED, NVSHMEMX_TEAM_NODE,
                         NVSHMEMX_TEAM_SAME_MYPE_NODE>(-1));
static_assert(count_from<NVSHMEM_TEAM_CONFIG_MASK_NUM_CONTEXTS, NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID>(1));
static_assert(
    count_from<NVSHMEMX_SUCCESS, NVSHMEMX_ERROR_INVALID_VALUE, NVSHMEMX_ERROR_OUT_OF_MEMORY,
               NVSHMEMX_ERROR_NOT_SUPPORTED, NVSHMEMX_ERROR_SYMMETRY, NVSHMEMX_ERROR_GPU_NOT_SELECTED,
               NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED, NVSHMEMX_ERROR_INTERNAL>(0));
static_assert(count_from<NVSHMEM_PE_INVALID, NVSHMEMX_QP_HOST, NVSHMEMX_QP_DEFAULT>(-1));
static_assert(NVSHMEMX_INIT_THREAD_PES == 1 && NVSHMEMX_INIT_WITH_MPI_COMM == 2 &&
              NVSHMEMX_INIT_WITH_SHMEM == 4 && NVSHMEMX_INIT_WITH_UNIQUEID == 8);
static_assert(NVSHMEM_STATUS_INVALID == INT_MAX && NVSHMEMX_QP_ANY == INT_MAX && NVSHMEMX_QP_ALL == INT_MAX);
static_assert(NVSHMEMX_PE_ANY == 32768 && NVSHMEMX_PE_ALL == 32768 && NVSHMEM_MAX_NAME_LEN == 256);
#if NVSHMEM_VENDOR_VERSION != \
    NVSHMEM_VENDOR_MAJOR_VERSION * 10000 + NVSHMEM_VENDOR_MINOR_VERSION * 100 + NVSHMEM_VENDOR_PATCH_VERSION
#error "the release's number does not match its parts"
#endif

static_assert(std::is_same_v<nvshmemx_team_t, int32_t> && std::is_same_v<nvshmemx_qp_handle_t, int>);
static_assert(sizeof(nvshmemx_uniqueid_t) == 128 && sizeof(nvshmemx_uniqueid_args_t) == 24 &&
              sizeof(nvshmemx_init_args_t) == 128 && sizeof(nvshmemx_init_attr_t) == 144 &&
              sizeof(nvshmem_team_config_t) == 64);

template <class T> static bool has_version(T value)
{
    return value.version == (1 << 16) + (int)sizeof value;
}

int main()
{
    void (*volatile linked)() = nullptr;
#define H(name, ...) FITS(name, __VA_ARGS__) linked = reinterpret_cast<void (*)()>(name);
#define D(...)
#include "names.h"
    CHECK(linked);

    char name[NVSHMEM_MAX_NAME_LEN];
    int major = 0, minor = 0, patch = 0, level = -1;
    nvshmem_info_get_name(name);
    CHECK(!strcmp(name, NVSHMEM_VENDOR_STRING) && !strncmp(name, "NVSHMEM v3.", 11));
    nvshmem_info_get_version(&major, &minor);
    CHECK(major == 1 && minor == 3);
    nvshmemx_vendor_get_version_info(&major, &minor, &patch);
    CHECK(major * 10000 + minor * 100 + patch == NVSHMEM_VENDOR_VERSION);
    CHECK(has_version<nvshmemx_init_attr_t>(NVSHMEMX_INIT_ATTR_INITIALIZER));
    CHECK(has_version<nvshmemx_init_args_t>(NVSHMEMX_INIT_ARGS_INITIALIZER));
    CHECK(has_version<nvshmemx_uniqueid_t>(NVSHMEMX_UNIQUEID_INITIALIZER));
    CHECK(has_version<nvshmemx_uniqueid_args_t>(NVSHMEMX_UNIQUEID_ARGS_INITIALIZER));
    CHECK(has_version<nvshmem_team_config_t>(NVSHMEM_TEAM_CONFIG_INITIALIZER));

    CHECK(nvshmemx_hostlib_init_attr(0, nullptr) == 0);
    CHECK(nvshmem_init_thread(NVSHMEM_THREAD_SINGLE, &level) == 0 && level == NVSHMEM_THREAD_SERIALIZED);
    CHECK(nvshmem_init_thread(NVSHMEM_THREAD_MULTIPLE, &level) == 0 && level == NVSHMEM_THREAD_MULTIPLE);
    CHECK(!nvshmemx_mc_ptr(NVSHMEM_TEAM_WORLD, name));
    CHECK(nvshmemx_buffer_register(name, 100) == 0 && nvshmemx_buffer_register(name + 100, 100) == 0);
    CHECK(nvshmemx_buffer_register(name + 99, 1) && nvshmemx_buffer_register(name + 199, 9));
    CHECK(nvshmemx_buffer_register(nullptr, 1) && nvshmemx_buffer_register(&level, 0));
    CHECK(nvshmemx_buffer_unregister(name + 1) && !nvshmemx_buffer_unregister(name) &&
          nvshmemx_buffer_unregister(name));
    nvshmemx_buffer_unregister_all();
    CHECK(nvshmemx_buffer_register(name, sizeof name) == 0);
    CHECK(nvshmemx_buffer_unregister_symmetric(name, sizeof name));
    CHECK(nvshmemx_cumodule_init(nullptr) && nvshmemx_culibrary_finalize(nullptr));
    nvshmem_finalize();
    nvshmem_finalize();
    CHECK(nvshmemx_init_status() == NVSHMEM_STATUS_IS_BOOTSTRAPPED);
    CHECK(nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE) == 1);
    nvshmemx_hostlib_finalize();
    CHECK(nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE) == -1);
}
