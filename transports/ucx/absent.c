/* Takes the UCX transport's place in a build without UCX's headers. */
#include "transports/transport.h"

int fs_ucx_open(fs_transport **out, const fs_transport_options *options, fs_error *error)
{
    (void)out;
    (void)options;
    return fs_error_set(error, "This Farside was built without UCX. Install UCX's headers (libucx-dev), and "
                               "build it again.");
}

int fs_ucx_over_tcp_open(fs_transport **out, const fs_transport_options *options, fs_error *error)
{
    return fs_ucx_open(out, options, error);
}
