/* Checks a transport against the promises of transports/transport.h.
 *
 * usage: transport_conformance tcp|ucx|verbs [PATTERN]    PATTERN picks tests by name, with * and ? */
#include "test/unit/transport/conformance.h"

#include <stdio.h>
#include <string.h>

int main(int count, char **arguments)
{
    if (count < 2 || count > 3) {
        fprintf(stderr, "usage: %s tcp|ucx|verbs [PATTERN]\n", arguments[0]);
        return 2;
    }
    const int status = fixture_choose(arguments[1]);
    if (status)
        return status;
    if (count == 3 && strcmp(arguments[2], "--victim") == 0)
        return be_victim();
    transport_name = arguments[1];
    return run_tests((test_options){.pattern = arguments[2], .teardown = clean_up});
}
