/* Prints the measured links, once the slow ones have been marked. */
#pragma once

#include "tools/info/links.h"
#include "tools/info/report.h"

#include <stdio.h>

/* The matrices of path, latency and bandwidth, and a line for each path. */
void fs_info_matrix_print(FILE *out, const fs_info_links *links);

/* `heap` is "host" or "GPU", and `hosts` names each PE's. */
void fs_info_matrix_add_problems(fs_info_report *report, const fs_info_links *links, const char *heap,
                                 const char *const *hosts);

extern const char fs_info_csv_header[];
void fs_info_matrix_write_csv(FILE *out, const fs_info_links *links, const char *memory,
                              const char *const *hosts);
