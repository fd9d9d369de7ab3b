/* PROGRAM [PATTERN]: the main of a test program that has none of its own. */
#include "test/common/runner.h"

int main(int argc, char **argv)
{
    return run_tests((test_options){.pattern = argc > 1 ? argv[1] : NULL});
}
