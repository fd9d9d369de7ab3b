/* What the main of the conformance test needs from faults.c. */
#ifndef FS_TEST_UNIT_TRANSPORT_CONFORMANCE_H
#define FS_TEST_UNIT_TRANSPORT_CONFORMANCE_H

#include "test/unit/transport/fixture.h"

/* The name that the command line gave. */
extern char *transport_name;

/* The teardown of every test. */
int clean_up(void);

/* The life of the process that a test starts and kills. It talks to its parent on standard input. */
int be_victim(void);

#endif
