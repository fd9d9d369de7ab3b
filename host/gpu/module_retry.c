/* An object that comes with the libraries, and so is initialised after a program's own. CUDA learns of an
 * -rdc link only from its last unit, which may not include Farside's headers and then cannot tell the
 * runtime. */
#include "device/module.h"

/* Weak, so that this object makes no library needed. */
#pragma weak farside_module_retry

__attribute__((constructor)) static void retry(void)
{
    if (farside_module_retry)
        farside_module_retry();
}
