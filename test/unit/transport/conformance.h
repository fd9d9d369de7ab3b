/* The parts of the conformance test. Each runs its tests, and returns the number that failed. */
#ifndef FS_TEST_UNIT_TRANSPORT_CONFORMANCE_H
#define FS_TEST_UNIT_TRANSPORT_CONFORMANCE_H

#include "test/unit/transport/fixture.h"

#define CASE(name) cmocka_unit_test_teardown(name, close_sides)

int test_messages(void);
int test_transfers(void);
int test_faults(char *transport);

/* The life of the process that test_faults starts and kills. It talks to its parent on standard input. */
int be_victim(void);

#endif
