/* Finds out why a channel to a far member has waited long. */
#pragma once

#include "host/core/job.h"
#include "transports/engine/net.h"

void fs_far_agreement_check(fs_job *job); /* once in each tick of the watchdog */
void fs_far_agreement_serve(fs_job *job, const fs_tagged_message *message);
