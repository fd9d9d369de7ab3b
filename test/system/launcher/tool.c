/* A PMIx tool that names itself, and so needs no job's name to reach the server at URI. If it gets in, it
 * says so and asks to end the job.
 *
 * usage: fs_launcher_tool URI [USER_ID] */
#include <pmix_tool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    pmix_proc_t self;
    if (argc < 2 || (argc > 2 && setuid((uid_t)strtoul(argv[2], NULL, 10))))
        return 2;
    pmix_info_t options[] = {
        {.key = PMIX_SERVER_URI, .value = {.type = PMIX_STRING, .data.string = argv[1]}},
        {.key = PMIX_TOOL_NSPACE, .value = {.type = PMIX_STRING, .data.string = "outsider"}},
        {.key = PMIX_TOOL_RANK, .value = {.type = PMIX_PROC_RANK, .data.rank = 0}}};
    if (PMIx_tool_init(&self, options, sizeof options / sizeof *options) != PMIX_SUCCESS)
        return 1;
    puts("a tool got in");
    fflush(stdout);
    PMIx_Abort(7, "asked by a tool", NULL, 0);
    return 0;
}
