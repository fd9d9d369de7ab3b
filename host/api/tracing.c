/* Marks each call as a range in NVTX's domain "Farside". NVTX is only headers, which load the tool that the
 * environment names. */
#include "host/api/dispatch.h"

#ifdef FS_WITH_NVTX

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

static _Atomic(nvtxDomainHandle_t) domain; /* NULL without a tool */

static void make_domain(void)
{
    static const char *const categories[] = {[FS_CALL_LOCAL] = "local",
                                             [FS_CALL_RMA] = "transfer",
                                             [FS_CALL_WAIT] = "wait",
                                             [FS_CALL_COLL] = "collective",
                                             [FS_CALL_SETUP] = "set-up"};
    domain = nvtxDomainCreateA("Farside");
    for (fs_call_kind kind = FS_CALL_LOCAL; domain && kind <= FS_CALL_SETUP; kind++)
        nvtxDomainNameCategoryA(domain, kind, categories[kind]);
}

bool fs_tracing_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_domain);
    return domain != NULL;
}

void fs_tracing_begin(const fs_call_info *info)
{
    if (!domain)
        return;
    const nvtxEventAttributes_t range = {.version = NVTX_VERSION,
                                         .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                         .category = info->kind,
                                         .payloadType = info->bytes ? NVTX_PAYLOAD_TYPE_UNSIGNED_INT64
                                                                    : NVTX_PAYLOAD_UNKNOWN,
                                         .payload.ullValue = info->bytes,
                                         .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                         .message.ascii = info->by.name};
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

void fs_tracing_begin(const fs_call_info *info)
{
    (void)info;
}

void fs_tracing_end(void)
{
}

#endif
