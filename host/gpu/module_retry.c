/* Makes the runtime look again for CUDA modules once a program's static initialisers have run.
 *
 * CUDA learns of an -rdc link only from its last translation unit, which may not include Farside's headers
 * and then cannot tell the runtime. This object is linked with the libraries, so it is initialised after the
 * program's own objects. */
#include "device/module.h"

/* Weak, so that this object adds no dependency on a library. */
#pragma weak farside_module_retry

__attribute__((constructor)) static void retry(void)
{
    if (farside_module_retry)
        farside_module_retry();
}
