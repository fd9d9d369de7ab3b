/* A program's own memory serves as the local side of transfers once registered, and as symmetric memory. */
#include "kernel.h"

enum { UNIT = 2 << 20 };

static __global__ void put_and_get_back(char *symmetric, char *local, size_t bytes)
{
    nvshmemx_putmem_block(symmetric, local, bytes, pe_after(1));
    nvshmemx_barrier_all_block();
    nvshmemx_getmem_block(local + bytes, symmetric, bytes, pe_after(1));
}

GPU_CHECK(buffers, of_plain_host_memory_serve_kernels)
{
    enum { BYTES = 20003 };
    const Symmetric<char> inbox(BYTES);
    const Ordinary<char> on_gpu(8), pinned(8, true);
    Bytes memory = random_bytes(job.me, 2 * BYTES + 8);
    char *local = reinterpret_cast<char *>(memory.data());
    for (int round = 0; round < 2; round++) {
        CHECK(nvshmemx_buffer_register(local, 2 * BYTES) == 0);
        EXPECT(nvshmemx_buffer_register(local + 2 * BYTES, 8) == 0); /* on the same page */
        EXPECT(nvshmemx_buffer_register(on_gpu, 8) == 0 && nvshmemx_buffer_register(pinned, 8) == 0);
        put_and_get_back<<<1, 128>>>(inbox, local, BYTES);
        finish();
        expect_same(memory.data() + BYTES, memory.data(), BYTES);
        expect_memory(inbox, Bytes(random_bytes(job.previous, BYTES)));
        EXPECT(nvshmemx_buffer_unregister(local) == 0);
        nvshmemx_buffer_unregister_all();
        nvshmem_barrier_all();
    }
}

/* Memory from CUDA's virtual memory calls. */
struct Mapping {
    CUdeviceptr address = 0;
    size_t bytes;

    explicit Mapping(size_t bytes, bool shareable = true) : bytes(bytes)
    {
        CUmemAllocationProp wanted = {};
        CUmemGenericAllocationHandle memory;
        wanted.type = CU_MEM_ALLOCATION_TYPE_PINNED;
        wanted.requestedHandleTypes =
            shareable ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR : CU_MEM_HANDLE_TYPE_NONE;
        wanted.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
        CUDA(cudaGetDevice(&wanted.location.id));
        const CUmemAccessDesc access = {wanted.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
        CHECK(!DRIVER(cuMemCreate)(&memory, bytes, &wanted, 0));
        CHECK(!DRIVER(cuMemAddressReserve)(&address, bytes, 0, 0, 0));
        CHECK(!DRIVER(cuMemMap)(address, bytes, 0, memory, 0) && !DRIVER(cuMemRelease)(memory));
        CHECK(!DRIVER(cuMemSetAccess)(address, bytes, &access, 1));
    }
    Mapping(const Mapping &) = delete;
    ~Mapping()
    {
        EXPECT(!DRIVER(cuMemUnmap)(address, bytes) && !DRIVER(cuMemAddressFree)(address, bytes));
    }
    operator char *() const
    {
        return reinterpret_cast<char *>(address);
    }
};

/* What the program has at its own address is what the other PEs reach, in both directions. */
static char *register_and_use(const Mapping &own)
{
    const size_t half = own.bytes / 2;
    copy(own, random_bytes(job.me, half).data(), half);
    char *symmetric = static_cast<char *>(nvshmemx_buffer_register_symmetric(own, own.bytes, 0));
    CHECK(symmetric);
    nvshmemx_putmem_on_stream(symmetric + half, symmetric, half, job.next, nullptr);
    nvshmemx_barrier_all_on_stream(nullptr);
    finish();
    expect_memory(own + half, random_bytes(job.previous, half));
    EXPECT_EQ(nvshmem_char_g(symmetric, job.next), (char)random_bytes(job.next, half)[0], 0);
    return symmetric;
}

GPU_CHECK(buffers, of_the_program_become_symmetric)
{
    const Mapping small(UNIT), large(3 * UNIT), larger(5 * UNIT);
    char *first = register_and_use(large);
    const Symmetric<char> between(64 * UNIT);
    char *second = register_and_use(small);
    EXPECT(first + large.bytes <= between || between + 64 * UNIT <= first);
    EXPECT(nvshmemx_buffer_unregister_symmetric(first, small.bytes) != 0);
    EXPECT(nvshmemx_buffer_unregister_symmetric(first, large.bytes) == 0);
    EXPECT(nvshmemx_buffer_unregister_symmetric(first, large.bytes) != 0);
    EXPECT(nvshmemx_buffer_unregister_symmetric(second, small.bytes) == 0);
    expect_memory(large, random_bytes(job.me, large.bytes / 2));

    doing("again, in the places that were left");
    for (const Mapping *own : {&small, &larger, &large, &larger}) {
        char *again = register_and_use(*own);
        EXPECT(again == first || again == second);
        EXPECT(nvshmemx_buffer_unregister_symmetric(again, own->bytes) == 0);
    }
}

GPU_CHECK(buffers, that_cannot_be_shared_are_refused_on_all_pes)
{
    const Mapping good(2 * UNIT), unshareable(2 * UNIT, false);
    const Ordinary<char> ordinary(2 * UNIT);
    for (char *bad : {+unshareable, +ordinary, good + UNIT, (char *)nullptr})
        EXPECT(!nvshmemx_buffer_register_symmetric(job.me == 1 ? bad : good, 2 * UNIT, 0));
    EXPECT(!nvshmemx_buffer_register_symmetric(good, UNIT, 0));
    EXPECT(nvshmemx_buffer_unregister_symmetric(register_and_use(good), good.bytes) == 0);
}
