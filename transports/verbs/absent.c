/* Stands for the verbs transport in a build without libibverbs's headers. */
#include "transports/transport.h"

int fs_verbs_open(fs_transport **out, const fs_transport_options *options, fs_error *error)
{
    (void)options;
    *out = NULL;
    return fs_error_set(error, "Farside was built without verbs. Install libibverbs-dev and build it again.");
}
