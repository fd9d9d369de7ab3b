/* The error state, which a program can ask for instead of an exit. */
#pragma once

#include "host/core/job.h"

/* Ends the queries that the error state allows. Returns when no other thread is in a call. */
void fs_recovery_close(fs_job *job);
