/* Faults that no test machine has, injected through the driver's table and a folder in sysfs's layout. */
#include "tools/info/sections.h"

#include "test/common/runner.h"

#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static fs_info_report report;

/* Expects one problem whose text contains `problem`, or none if that is NULL. */
static void expect(const char *problem)
{
    CHECK_EQ(report.count, problem != NULL);
    if (problem && !strstr(report.problems[0].what.text, problem))
        FAIL("\"%s\" lacks \"%s\"", report.problems[0].what.text, problem);
}

#ifdef FS_HAVE_CUDA
#include "util/cuda_driver.h"

static struct {
    int driver, capability, mode, has_access;
} machine;

static CUresult driver_version(int *version)
{
    *version = machine.driver;
    return 0;
}

static CUresult attribute(int *value, CUdevice_attribute which, int gpu)
{
    (void)gpu;
    *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? machine.capability / 10
             : which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? machine.capability % 10
             : which == CU_DEVICE_ATTRIBUTE_COMPUTE_MODE
                 ? machine.mode
                 : which == CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED;
    return 0;
}

static CUresult peer_attribute(int *value, CUdevice_P2PAttribute which, int from, int to)
{
    *value = which == CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED && (machine.has_access || from + to == 1);
    return 0;
}

static CUresult no_text(char *text, int size, int gpu)
{
    (void)text, (void)size, (void)gpu;
    return 0;
}

static CUresult no_size(size_t *bytes, int gpu)
{
    (void)bytes, (void)gpu;
    return 0;
}

static void check_gpus(int driver, int capability, int mode, bool has_access, const char *problem)
{
    static const fs_settings settings;
    static const fs_cuda cuda = {.DriverGetVersion = driver_version,
                                 .DeviceGetAttribute = attribute,
                                 .DeviceGetP2PAttribute = peer_attribute,
                                 .DeviceGetName = no_text,
                                 .DeviceGetPCIBusId = no_text,
                                 .DeviceTotalMem = no_size};
    const fs_info_gpus gpus = {.count = 3, .cuda = &cuda};
    machine.driver = driver, machine.capability = capability;
    machine.mode = mode, machine.has_access = has_access;
    report = (fs_info_report){.is_silent = has_access};
    fs_info_gpus_check(&report, &gpus, &settings);
    expect(problem);
}

/* This build stands for CUDA 13.1, with machine code for sm_80 and PTX for sm_100. */
TEST(gpus_that_cannot_run_a_job_are_named)
{
    check_gpus(13000, 86, 0, true, NULL);
    check_gpus(13010, 121, 0, true, NULL);
    check_gpus(13010, 70, 0, true, "no kernels for sm_70");
    check_gpus(13010, 75, 0, true, "must compile Farside's kernels for sm_75");
    CHECK_EQ(report.problems[0].severity, FS_INFO_WARNING);
    check_gpus(13000, 90, 0, true, "no kernels for sm_90");
    check_gpus(12090, 80, 0, true, "Update the driver");
    check_gpus(13000, 80, CU_COMPUTEMODE_EXCLUSIVE_PROCESS, true, "exclusive mode");
    check_gpus(13000, 80, 0, false, "GPU 0 cannot map GPU 2");
}
#endif

static void write_state(const char *folder, const char *port, const char *state)
{
    char path[256];
    snprintf(path, sizeof path, "%s/%s/state", folder, port);
    for (char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "we");
    CHECK(file && fputs(state, file) >= 0 && fclose(file) == 0);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static void check_ports(const char *folder, const char *hcas, const char *problem)
{
    report = (fs_info_report){.is_silent = true};
    fs_info_ports_check(&report, folder, hcas, &(fs_info_usable_ports){0});
    expect(problem);
}

TEST(a_port_that_is_not_active_is_a_problem_unless_it_is_left_out)
{
    char folder[] = "/tmp/farside-ports-XXXXXX";
    CHECK(mkdtemp(folder));
    write_state(folder, "mlx5_0/ports/1", "4: ACTIVE\n");
    write_state(folder, "mlx5_0/ports/2", "2: INIT\n");
    write_state(folder, "mlx5_1/ports/1", "1: DOWN\n");
    check_ports(folder, "mlx5_0:1", NULL);
    check_ports(folder, "mlx5_0", "mlx5_0:2 is not active. Start a subnet manager");
    check_ports(folder, "^mlx5_0:2", "mlx5_1:1 is not active. Check its cable");
    nftw(folder, remove_entry, 4, FTW_DEPTH);
}
