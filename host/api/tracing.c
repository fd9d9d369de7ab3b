/* Marks each call as a range in NVTX's domain "Farside". NVTX is only headers, which load the tool that the
 * environment names. */
#include "host/api/tracing.h"

#ifdef FS_WITH_NVTX

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

static _Atomic(nvtxDomainHandle_t) domain; /* NULL without a tool */

static void make_domain(void)
{
    static const char *const categories[] = {[FS_ACTS] = "local",
                                             [FS_MOVES] = "transfer",
                                             [FS_WAITS] = "wait",
                                             [FS_MEETS] = "collective",
                                             [FS_ARRANGES] = "set-up"};
    domain = nvtxDomainCreateA("Farside");
    for (fs_call_kind kind = FS_ACTS; domain && kind <= FS_ARRANGES; kind++)
        nvtxDomainNameCategoryA(domain, kind, categories[kind]);
}

bool fs_tracing_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_domain);
    return domain != NULL;
}

void fs_tracing_begin(const fs_call_info *visit)
{
    if (!domain)
        return;
    const nvtxEventAttributes_t range = {.version = NVTX_VERSION,
                                         .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                         .category = visit->kind,
                                         .payloadType = visit->bytes ? NVTX_PAYLOAD_TYPE_UNSIGNED_INT64
                                                                     : NVTX_PAYLOAD_UNKNOWN,
                                         .payload.ullValue = visit->bytes,
                                         .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                         .message.ascii = visit->by.name};
    nvtxDomainRangePushEx(domain, &range);
}

void fs_tracing_end(void)
{
    if (domain)
        nvtxDomainRangePop(domain);
}

#else

bool fs_tracing_open(void)
{
    return false;
}

void fs_tracing_begin(const fs_call_info *visit)
{
    (void)visit;
}

void fs_tracing_end(void)
{
}

#endif
