/* The one table of settings, and its parser. Under an NVSHMEM, OpenSHMEM or NCCL name, a setting also accepts
 * every value that those accept. */
#include "host/core/settings.h"

#include "device/abi.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <strings.h>

/* A LIMIT is a count that NVSHMEM or NCCL does not bound as Farside does. */
typedef enum kind { SIZE, TIME, COUNT, LIMIT, RANGE, CHOICE, TEXT, MAPPING } kind;

typedef struct choice {
    const char *words; /* separated by spaces */
    uint64_t value;
} choice;

enum { NAMES = 5 };

typedef struct setting {
    const char *names[NAMES]; /* in order of precedence; "NAME=value" is a switch that gives that value */
    kind kind;
    size_t offset;
    const char *fallback;
    const char *meaning;
    const choice *choices;
    uint64_t least, most;
} setting;

#define NO "0 no n false f off disable disabled"
#define YES "1 yes y true t on enable enabled"
static const choice switches[] = {{NO, 0}, {YES, 1}, {NULL, 0}};
static const choice levels[] = {{"warn warning error version abort none " NO, FS_LOG_WARN},
                                {"info " YES, FS_LOG_INFO},
                                {"trace", FS_LOG_TRACE},
                                {NULL, 0}};
static const choice algorithms[] = {{"auto", FS_AUTOMATIC},
                                    {"packets", FS_LL},
                                    {"direct", FS_TWO_SHOT},
                                    {"staged", FS_BUFFERED},
                                    {"one-shot", FS_ONE_SHOT},
                                    {"tree", FS_TREE},
                                    {"rail-tree", FS_RAIL_TREE},
                                    {"double-tree", FS_DOUBLE_TREE},
                                    {"ring", FS_RING},
                                    {"pairwise", FS_PAIRWISE},
                                    {NULL, 0}};
/* With NVSHMEM's and NCCL's names, so that their job scripts work. */
static const choice remotes[] = {{"auto", FS_REMOTE_AUTO},
                                 {"verbs ibrc ibdevx ibgda gpunetio ib", FS_REMOTE_VERBS},
                                 {"ucx", FS_REMOTE_UCX},
                                 {"libfabric ofi", FS_REMOTE_LIBFABRIC},
                                 {"tcp socket", FS_REMOTE_TCP},
                                 {"none", FS_REMOTE_NONE},
                                 {NULL, 0}};

static const choice heap_places[] = {
    {"auto", FS_HEAP_AUTO}, {"gpu", FS_HEAP_ON_GPU}, {"host", FS_HEAP_ON_HOST}, {NULL, 0}};
static const choice families[] = {{"auto", 0}, {"ipv4 af_inet", 4}, {"ipv6 af_inet6", 6}, {NULL, 0}};
static const choice optional_switches[] = {{"auto", FS_UNSET}, {NO, 0}, {YES, 1}, {NULL, 0}};

#define FIELD(name) offsetof(fs_settings, name)
#define LARGEST_HEAP ((uint64_t)1 << 46)
#define LONGEST_MS ((uint64_t)12 * 3600 * 1000) /* a kernel's tick count wraps after 14 hours */

/* clang-format off */
static const setting table[] = {
    {{"FARSIDE_MAX_HEAP_SIZE", "NVSHMEM_MAX_MEMORY_PER_GPU"}, SIZE, FIELD(max_heap_size), "0",
     "The most that each of a PE's two heaps may grow to. 0 means the GPU's memory for the GPU heap, and an equal "
     "share of the node's for the host heap. For a communicator it means 12 GiB.", NULL, 0, LARGEST_HEAP},
    {{"FARSIDE_SYMMETRIC_SIZE", "NVSHMEM_SYMMETRIC_SIZE", "SHMEM_SYMMETRIC_SIZE", "SMA_SYMMETRIC_SIZE"}, SIZE, FIELD(symmetric_size), "0",
     "Raises that limit to at least the largest that any PE sets. It never lowers it, and allocates nothing.", NULL, 0, LARGEST_HEAP},
    {{"FARSIDE_GPU_HEAP", "NCCL_P2P_DISABLE=host"}, CHOICE, FIELD(heap_place), "auto",
     "Where the GPU heap lies: `gpu`, or `host` for pinned host memory. `auto` takes the GPU's memory unless the network cannot "
     "reach it safely or the GPU has none of its own.", heap_places, 0, 0},
    {{"FARSIDE_MAX_TEAMS", "NVSHMEM_MAX_TEAMS"}, LIMIT, FIELD(max_teams), "128",
     "The teams that a PE can be in at once, the 4 built-in ones included: 4 to 1024.", NULL, 4, FS_MOST_TEAMS},
    {{"FARSIDE_COLLECTIVE_ALGORITHM"}, CHOICE, FIELD(algorithm), "auto",
     "Forces an algorithm wherever it applies. Within a node: `packets`, `direct`, `staged` or `one-shot`. Between nodes: "
     "`tree`, `rail-tree`, `double-tree`, `ring` or `pairwise`; there `packets` means `tree`, and `direct` means `ring`.", algorithms, 0, 0},
    {{"FARSIDE_COLLECTIVE_BLOCKS", "NCCL_MAX_CTAS", "NCCL_MAX_NCHANNELS"}, LIMIT, FIELD(collective_blocks), "64",
     "The most thread blocks that a collective, or a group of sends and receives, takes on a stream: 1 to 64. "
     "Unless it is set, a PE takes fewer, so that many teams can wait at once. The least of all PEs' limits holds for all. A communicator's default is 32.", NULL, 1, FS_MOST_BLOCKS},
    {{"FARSIDE_ORDER_GRAPHS"}, CHOICE, FIELD(order_graphs), "on",
     "Orders the collectives of one team among graphs, as their launches are ordered. "
     "Turn it off for graphs that a kernel launches, which can hold no events.", switches, 0, 0},
    {{"FARSIDE_REMOTE_TRANSPORT", "NVSHMEM_REMOTE_TRANSPORT", "NCCL_IB_DISABLE=tcp", "NCCL_NET"}, CHOICE, FIELD(remote_transport), "auto",
     "`verbs`, `libfabric`, `ucx`, `tcp` or `none`. `auto` takes the first that all PEs have of verbs, libfabric on EFA or Slingshot, "
     "UCX over RDMA, and `tcp`.", remotes, 0, 0},
    {{"FARSIDE_DISABLE_P2P", "NVSHMEM_DISABLE_P2P"}, CHOICE, FIELD(disable_p2p), "off",
     "Reaches every other PE by the network, even on the same node.", switches, 0, 0},
    {{"FARSIDE_PES_PER_NODE"}, COUNT, FIELD(pes_per_node), "0",
     "Cuts each host into simulated nodes of this many PEs, with the network between them. 0 keeps it whole.", NULL, 0, FS_NODE_PES},
    {{"FARSIDE_HCA_LIST", "NVSHMEM_HCA_LIST", "NCCL_IB_HCA"}, TEXT, FIELD(hcas), "",
     "The RDMA devices and ports to choose from, as in `mlx5_0,mlx5_1:2`, or after `^` those to leave out. `mlx5*` is a prefix.", NULL, 0, 0},
    {{"FARSIDE_HCA_PE_MAPPING", "NVSHMEM_HCA_PE_MAPPING"}, MAPPING, FIELD(hca_mapping), "",
     "Gives each PE one port, by its rank on the host. `mlx5_0:1:2,mlx5_1:1:2` gives port 1 of `mlx5_0` to two PEs and that of "
     "`mlx5_1` to the next two, and then repeats. `FARSIDE_HCA_LIST` overrides it.", NULL, 0, 0},
    {{"FARSIDE_ENABLE_NIC_PE_MAPPING", "NVSHMEM_ENABLE_NIC_PE_MAPPING"}, CHOICE, FIELD(nics_by_rank), "off",
     "Deals the ports out by rank on the host, instead of by nearness to the GPU.", switches, 0, 0},
    {{"FARSIDE_NICS_PER_PE"}, COUNT, FIELD(nics_per_pe), "0",
     "How many RDMA ports a PE spreads large transfers over, for verbs and libfabric: at most 4. 0 gives each PE its share of those nearest its GPU.", NULL, 0, 4},
    {{"FARSIDE_IB_GID_INDEX", "NVSHMEM_IB_GID_INDEX", "NCCL_IB_GID_INDEX"}, COUNT, FIELD(gid_index), "",
     "The GID to use on each RDMA port. Unset or -1, Farside chooses, and prefers RoCE v2.", NULL, 0, 255},
    {{"FARSIDE_IB_SL", "NVSHMEM_IB_SL", "NCCL_IB_SL"}, COUNT, FIELD(service_level), "0",
     "The service level for verbs: 0 to 15. UCX reads `UCX_IB_SL`.", NULL, 0, 15},
    {{"FARSIDE_IB_TRAFFIC_CLASS", "NVSHMEM_IB_TRAFFIC_CLASS", "NCCL_IB_TC"}, COUNT, FIELD(traffic_class), "0",
     "The traffic class for verbs: 0 to 255, on RoCE four times the DSCP. UCX reads `UCX_IB_TRAFFIC_CLASS`.", NULL, 0, 255},
    {{"FARSIDE_IB_TIMEOUT", "NVSHMEM_IB_TIMEOUT", "NCCL_IB_TIMEOUT"}, LIMIT, FIELD(ib_timeout), "20",
     "A NIC sends a packet again after 4.096 us times 2 to this power, for verbs: 1 to 31, or 0 for never.", NULL, 0, 31},
    {{"FARSIDE_IB_RETRY_CNT", "NVSHMEM_IB_RETRY_CNT", "NCCL_IB_RETRY_CNT"}, LIMIT, FIELD(ib_retries), "7",
     "How often it does so before the link counts as broken: 0 to 7. libfabric waits as long for a peer.", NULL, 0, 7},
    {{"FARSIDE_ORDERED_WRITES"}, CHOICE, FIELD(ordered_writes), "auto",
     "Whether a NIC's writes land in order. Off, each operation waits for the writes before it. `auto` tests that on GPU memory at set-up, and `on` trusts the transport.",
     optional_switches, 0, 0},
    {{"FARSIDE_INTERFACE", "NCCL_SOCKET_IFNAME"}, TEXT, FIELD(interface), "",
     "The network interfaces for TCP between hosts: a list of prefixes, `=exact` or `^excluded`.", NULL, 0, 0},
    {{"FARSIDE_IP_FAMILY", "NCCL_SOCKET_FAMILY"}, CHOICE, FIELD(ip_family), "auto",
     "`ipv4` or `ipv6` keeps TCP to addresses of that kind. `auto` prefers IPv4.", families, 0, 0},
    {{"FARSIDE_PORTS"}, RANGE, FIELD(ports), "",
     "The TCP ports to listen on, as in `40000-40099`. Unset, any that are free.", NULL, 1, UINT16_MAX},
    {{"FARSIDE_DISABLE_GPUDIRECT"}, CHOICE, FIELD(disable_gpudirect), "off",
     "Stages GPU memory through the host even where GPUDirect RDMA would work.", switches, 0, 0},
    {{"FARSIDE_BOOTSTRAP_UID_SOCK_IFNAME", "NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", "NCCL_SOCKET_IFNAME"}, TEXT, FIELD(uid_interface), "",
     "The network interface for start-up by unique id: a list of prefixes, `=exact` or `^excluded`. Unset, the "
     "first that is up, and loopback only if there is no other.", NULL, 0, 0},
    {{"FARSIDE_TIMEOUT"}, TIME, FIELD(timeout_ms), "0",
     "The seconds after which a wait ends the job with a report. 0 means never.", NULL, 0, LONGEST_MS},
    {{"FARSIDE_WARN_AFTER"}, TIME, FIELD(warning_ms), "60",
     "The seconds after which a stuck wait prints that report as a warning, and goes on. 0 means never.", NULL, 0, LONGEST_MS},
    {{"FARSIDE_CHECK"}, CHOICE, FIELD(check), "off",
     "Also checks that transfers stay within their allocation. It is slow.", switches, 0, 0},
    {{"FARSIDE_SUMMARY"}, CHOICE, FIELD(print_summary), "off",
     "Each PE prints its host and stream calls, their bytes and the time waited when it ends.", switches, 0, 0},
    {{"FARSIDE_DEBUG", "NVSHMEM_DEBUG", "SHMEM_DEBUG", "SMA_DEBUG", "NCCL_DEBUG"}, CHOICE, FIELD(log_level), "warn",
     "`info` logs the set-up, the GPU heap's growth, why an allocation failed and the algorithms that each team ran; `trace` also each host "
     "or stream collective.", levels, 0, 0},
    {{"FARSIDE_DEBUG_FILE", "NVSHMEM_DEBUG_FILE", "NCCL_DEBUG_FILE"}, TEXT, FIELD(log_file), "",
     "The file to append the log to, with `%h` for the host, `%p` for the process id and `%r` for the PE. Warnings and errors go to stderr too.", NULL, 0, 0},
    {{"FARSIDE_VERSION", "NVSHMEM_VERSION", "SHMEM_VERSION", "SMA_VERSION"}, CHOICE, FIELD(print_version), "off",
     "PE 0 prints the version at init.", switches, 0, 0},
    {{"FARSIDE_INFO", "NVSHMEM_INFO", "SHMEM_INFO", "SMA_INFO"}, CHOICE, FIELD(print_settings), "off",
     "PE 0 prints this table at init.", switches, 0, 0},
};
/* clang-format on */
enum { SETTINGS = sizeof table / sizeof *table };

static bool is_one_of(const char *text, const char *words)
{
    const size_t length = strlen(text);
    for (const char *word = words; *word; word += strspn(word, " ")) {
        const size_t span = strcspn(word, " ");
        if (span == length && strncasecmp(word, text, length) == 0)
            return true;
        word += span;
    }
    return false;
}

fs_spelling fs_settings_spell(const char *name, uint64_t value)
{
    fs_spelling spelling;
    snprintf(spelling.text, sizeof spelling.text, "%" PRIu64, value);
    for (const setting *s = table; s < table + SETTINGS; s++)
        for (const choice *c = s->choices; c && c->words; c++)
            if (c->value == value && strcmp(s->names[0], name) == 0)
                snprintf(spelling.text, sizeof spelling.text, "%.*s", (int)strcspn(c->words, " "), c->words);
    return spelling;
}

static bool is_foreign(const fs_setting_state *state)
{
    return state->source && state->source != state->name;
}

static int refuse(const fs_setting_state *state, const char *remedy, fs_error *error)
{
    return fs_error_set(error, "%s is \"%.400s\". Set it to %s.", state->source, state->value, remedy);
}

/* Reads a finite number that is not negative, and returns what follows it and its spaces, or NULL. */
static const char *take_number(const char *text, double *value)
{
    char *end;
    *value = strtod(text, &end);
    return end > text && *value >= 0 && *value < 1e30 ? end + strspn(end, " \t") : NULL;
}

static const char *take_count(const char *text, uint64_t *count)
{
    double value;
    const char *rest = take_number(text, &value);
    if (!rest || value > 1e18)
        return NULL;
    *count = (uint64_t)value;
    return (double)*count == value ? rest : NULL;
}

static int parse_size(const setting *s, const fs_setting_state *state, uint64_t *size, fs_error *error)
{
    static const char units[] = "kmgt";
    char remedy[80];
    double bytes;
    const char *rest = take_number(state->value, &bytes);
    const char *unit = rest && *rest ? strchr(units, tolower((unsigned char)*rest)) : NULL;
    if (unit)
        bytes *= (double)((uint64_t)1 << (10 * (unit - units + 1))), rest++;
    /* OpenSHMEM and NVSHMEM ignore what follows the unit, and round up. */
    if (rest && bytes <= (double)s->most &&
        (!*rest || is_one_of(rest, unit ? "b i ib" : "b byte bytes") || (unit && is_foreign(state)))) {
        *size = (uint64_t)bytes + ((double)(uint64_t)bytes < bytes);
        return 0;
    }
    snprintf(remedy, sizeof remedy, "a size of at most %uT, such as 512M or 1.5GiB",
             (unsigned)(s->most >> 40));
    return refuse(state, remedy, error);
}

static int parse_time(const setting *s, const fs_setting_state *state, uint64_t *ms, fs_error *error)
{
    static const choice units[] = {{"ms", 1},
                                   {"s sec second seconds", 1000},
                                   {"m min minute minutes", 60000},
                                   {"h hour hours", 3600000},
                                   {NULL, 0}};
    double count = 0;
    const char *rest = is_one_of(state->value, "off no none never") ? "" : take_number(state->value, &count);
    for (const choice *unit = units; rest && unit->words; unit++) {
        const double wanted = count * (double)unit->value;
        if (is_one_of(*rest ? rest : "s", unit->words) && wanted <= (double)s->most) {
            *ms = (uint64_t)wanted + (wanted > 0 && wanted < 1);
            return 0;
        }
    }
    return refuse(state, "a time of at most 12 hours, such as 30, 2.5s or 10min", error);
}

static int parse_count(const setting *s, fs_setting_state *state, uint64_t *count, fs_error *error)
{
    char remedy[64];
    if (!*s->fallback && (!*state->value || strcmp(state->value, "-1") == 0)) {
        *count = FS_UNSET;
        return 0;
    }
    const char *rest = take_count(state->value, count);
    if (rest && !*rest && *count >= s->least && *count <= s->most)
        return 0;
    snprintf(remedy, sizeof remedy, "a whole number from %u to %u", (unsigned)s->least, (unsigned)s->most);
    if (!rest || *rest || s->kind != LIMIT || !is_foreign(state))
        return refuse(state, remedy, error);
    if (*count > s->most)
        fs_error_format(&state->warning,
                        "%s is \"%.400s\", and is taken as %u, the most that Farside allows.", state->source,
                        state->value, (unsigned)s->most);
    *count = *count > s->most ? s->most : s->least;
    return 0;
}

static int parse_range(const setting *s, const fs_setting_state *state, uint64_t *ends, fs_error *error)
{
    char remedy[64];
    ends[0] = ends[1] = 0;
    const char *rest = take_count(state->value, &ends[0]);
    rest = rest && *rest == '-' ? take_count(rest + 1, &ends[1]) : NULL;
    if (!*state->value || (rest && !*rest && ends[0] >= s->least && ends[0] <= ends[1] && ends[1] <= s->most))
        return 0;
    snprintf(remedy, sizeof remedy, "a range within %u-%u, such as 40000-40099", (unsigned)s->least,
             (unsigned)s->most);
    return refuse(state, remedy, error);
}

static int parse_choice(const setting *s, fs_setting_state *state, uint64_t *value, fs_error *error)
{
    char remedy[128] = "one of:";
    for (const choice *c = s->choices; c->words; c++) {
        if (is_one_of(state->value, c->words)) {
            *value = c->value;
            return 0;
        }
        const size_t used = strlen(remedy);
        snprintf(remedy + used, sizeof remedy - used, "%s %.*s", c > s->choices ? "," : "",
                 (int)strcspn(c->words, " "), c->words);
    }
    /* Modules and container images put a release's number into variables of this name. */
    if (s->offset == FIELD(print_version) && strchr(state->value, '.')) {
        *value = 0;
        return 0;
    }
    if (!is_foreign(state))
        return refuse(state, remedy, error);
    /* OpenSHMEM says that any value turns its variables on. NVSHMEM refuses no value either. */
    const bool is_standard = state->source[0] == 'S';
    const choice *taken = &s->choices[is_standard || s->choices == switches];
    *value = taken->value;
    if (!is_standard)
        fs_error_format(&state->warning, "%s is \"%.400s\", and is taken as %.*s. Set it to %s.",
                        state->source, state->value, (int)strcspn(taken->words, " "), taken->words, remedy);
    return 0;
}

/* Walks "device:port:count,...", in which a count, or a port too, may be left out. Returns the sum of the
 * counts, or 0 if it is malformed. `port` gets the entry of PE `index`, if there is one, as an HCA list has
 * it. */
static uint64_t walk_mapping(const char *at, uint64_t index, char port[FS_SETTING_TEXT])
{
    uint64_t total = 0;
    while (*(at += strspn(at, ", "))) {
        const char *device = at;
        const int length = (int)strcspn(at, ":, ^=");
        uint64_t numbers[2] = {0, 1};
        at += length;
        for (int i = 0; i < 2 && *at == ':'; i++)
            if (!(at = take_count(at + 1, &numbers[i])) || numbers[i] == 0 || numbers[i] > INT32_MAX)
                return 0;
        if (length == 0 || !strchr(", ", *at))
            return 0;
        if (index >= total && numbers[0])
            snprintf(port, FS_SETTING_TEXT, "%.*s:%d", length, device, (int)numbers[0]);
        else if (index >= total)
            snprintf(port, FS_SETTING_TEXT, "%.*s", length, device);
        total += numbers[1];
    }
    return total;
}

bool fs_settings_mapped_port(const fs_settings *settings, int index, char port[FS_SETTING_TEXT])
{
    const uint64_t total = *settings->hcas ? 0 : walk_mapping(settings->hca_mapping, 0, port);
    return total && walk_mapping(settings->hca_mapping, (uint64_t)index % total, port);
}

static int parse(const setting *s, fs_setting_state *state, void *field, fs_error *error)
{
    if (s->kind == SIZE)
        return parse_size(s, state, field, error);
    if (s->kind == TIME)
        return parse_time(s, state, field, error);
    if (s->kind == COUNT || s->kind == LIMIT)
        return parse_count(s, state, field, error);
    if (s->kind == RANGE)
        return parse_range(s, state, field, error);
    if (s->kind == CHOICE)
        return parse_choice(s, state, field, error);
    if (s->kind == MAPPING && *state->value && !walk_mapping(state->value, 0, field))
        return refuse(state, "a list of device:port:count, such as mlx5_0:1:2,mlx5_1:1:2", error);
    memcpy(field, state->value, strlen(state->value) + 1);
    return 0;
}

static bool is_of_nccl(const char *name)
{
    return strncmp(name, "NCCL_", 5) == 0;
}

/* Returns the value in `line`, from the file's last NAME=VALUE of that name, or NULL. */
static const char *look_up_in_file(const char *path, const char *name, char line[2 * FS_SETTING_TEXT])
{
    char next[2 * FS_SETTING_TEXT];
    const size_t length = strlen(name);
    const char *value = NULL;
    FILE *file = fopen(path, "re");
    while (file && fgets(next, sizeof next, file))
        if (strncmp(next, name, length) == 0 && next[length] == '=')
            value = (char *)memcpy(line, next, sizeof next) + length + 1;
    if (file)
        fclose(file);
    return value;
}

static const char *look_up_for_nccl(const char *name, char line[2 * FS_SETTING_TEXT])
{
    char own[PATH_MAX];
    const char *named = getenv("NCCL_CONF_FILE"), *home = getenv("HOME");
    snprintf(own, sizeof own, "%s/.nccl.conf", home ? home : "");
    const char *value = look_up_in_file(named && *named ? named : own, name, line);
    return value ? value : look_up_in_file("/etc/nccl.conf", name, line);
}

/* Copies a variable without the spaces around it, or the quotes that an env file leaves. Returns its length,
 * which may be more than fitted. */
static size_t look_up(const char *name, char value[FS_SETTING_TEXT])
{
    char line[2 * FS_SETTING_TEXT];
    const char *first = getenv(name);
    if (!first && is_of_nccl(name))
        first = look_up_for_nccl(name, line);
    size_t length = first ? strlen(first) : 0;
    for (size_t before = 0; length != before && length > 0;) {
        before = length;
        if (isspace((unsigned char)first[0]))
            first++, length--;
        else if (isspace((unsigned char)first[length - 1]))
            length--;
        else if (length > 1 && strchr("\"'", first[0]) && first[length - 1] == first[0])
            first++, length -= 2;
    }
    snprintf(value, FS_SETTING_TEXT, "%.*s", (int)length, length ? first : "");
    return length;
}

/* Returns the value's length, or 0 if this name does not set it. */
static size_t look_up_as(fs_names names, const char *entry, char value[FS_SETTING_TEXT])
{
    char name[64];
    const char *given = strchr(entry, '=');
    snprintf(name, sizeof name, "%.*s", (int)strcspn(entry, "="), entry);
    if (name[0] != 'F' && is_of_nccl(name) != (names == FS_NCCL_NAMES))
        return 0;
    const size_t length = look_up(name, value);
    if (is_of_nccl(name) && is_one_of(value, "-1 -2")) /* how NCCL spells its defaults */
        return 0;
    if (!given || !length)
        return length;
    return is_one_of(value, NO) ? 0 : (size_t)snprintf(value, FS_SETTING_TEXT, "%s", given + 1);
}

static int read_one(const setting *s, fs_names names, fs_settings *settings, fs_setting_state *state,
                    fs_error *error)
{
    *state = (fs_setting_state){.name = s->names[0], .meaning = s->meaning};
    for (size_t i = 0; i < NAMES && s->names[i] && !state->source; i++) {
        const size_t length = look_up_as(names, s->names[i], state->value);
        state->source = length ? s->names[i] : NULL;
        if (length >= FS_SETTING_TEXT)
            return fs_error_set(error, "%s has %zu characters. Shorten it to %d.", s->names[i], length,
                                FS_SETTING_TEXT - 1);
    }
    if (!state->source)
        snprintf(state->value, sizeof state->value, "%s", s->fallback);
    return parse(s, state, (char *)settings + s->offset, error);
}

size_t fs_settings_count(void)
{
    return SETTINGS;
}

const char *fs_settings_name(size_t index)
{
    return table[index].names[0];
}

int fs_settings_read_one(size_t index, fs_names names, fs_settings *settings, fs_setting_state *state,
                         fs_error *error)
{
    /* The program's locale would change the decimal point, and in Turkish the case of i. */
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), before = uselocale(plain);
    const int result = read_one(&table[index], names, settings, state, error);
    uselocale(before);
    if (plain)
        freelocale(plain);
    return result;
}

static void keep_to_family(char filter[FS_SETTING_TEXT], uint64_t family)
{
    char old[FS_SETTING_TEXT];
    memcpy(old, filter, sizeof old);
    if (family)
        snprintf(filter, FS_SETTING_TEXT, "%c:%.*s", family == 4 ? '4' : '6', FS_SETTING_TEXT - 3, old);
}

int fs_settings_read(fs_names names, fs_settings *settings, fs_error *error)
{
    char ibgda[FS_SETTING_TEXT];
    bool asks_for_version = false;
    for (size_t i = 0; i < SETTINGS; i++) {
        fs_setting_state state;
        if (fs_settings_read_one(i, names, settings, &state, error))
            return -1;
        if (table[i].offset == FIELD(collective_blocks))
            settings->has_collective_blocks = state.source != NULL;
        if (table[i].offset == FIELD(hcas))
            settings->has_hcas_of_nccl = state.source && is_of_nccl(state.source);
        asks_for_version |= table[i].choices == levels && is_one_of(state.value, "version");
        if (table[i].choices != remotes)
            continue;
        settings->remote_variable = state.source;
        /* NVSHMEM's "none" turns off only its proxy's transport: with IBGDA it still has a network. */
        if (is_foreign(&state) && settings->remote_transport == FS_REMOTE_NONE &&
            look_up("NVSHMEM_IB_ENABLE_IBGDA", ibgda) && !is_one_of(ibgda, NO))
            settings->remote_transport = FS_REMOTE_AUTO;
    }
    settings->names = names, settings->print_version |= asks_for_version;
    keep_to_family(settings->interface, settings->ip_family);
    keep_to_family(settings->uid_interface, settings->ip_family);
    return 0;
}

void fs_settings_describe(FILE *out)
{
    fputs("| Setting | Default | Meaning |\n|---|---|---|\n", out);
    for (const setting *s = table; s < table + SETTINGS; s++) {
        for (size_t i = 0; i < NAMES && s->names[i]; i++)
            fprintf(out, "%s`%.*s`", i ? ", " : "| ", (int)strcspn(s->names[i], "="), s->names[i]);
        fprintf(out, " | %s | %s |\n", s->fallback, s->meaning);
    }
}
