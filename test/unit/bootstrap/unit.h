/* cmocka, after the headers that it needs. */
#ifndef FS_TEST_UNIT_BOOTSTRAP_UNIT_H
#define FS_TEST_UNIT_BOOTSTRAP_UNIT_H

#include "test/unit/bootstrap/checks.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

#endif
