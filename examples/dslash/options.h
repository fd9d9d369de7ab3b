/* The example's command line. */
#ifndef DSLASH_OPTIONS_H
#define DSLASH_OPTIONS_H

#include "lattice.h"

#include <cmath>

namespace dslash
{

constexpr const char *USAGE = R"(usage: mpirun -n PES dslash-gpu|dslash-cpu [OPTION...]
  --lattice XxYxZxT          the whole lattice (8x8x8x8)
  --grid XxYxZxT             the PEs in each direction (whichever gives the smallest faces)
  --precision single|double  of the iterations; the solution is kept in double (double)
  --kappa NUMBER             the hopping parameter (0.15)
  --tolerance NUMBER         the relative residual to reach (1e-5 in single precision, 1e-10 in double)
  --blocks NUMBER            on each PE; on the CPU, up to 8 threads (as many as help, and can be resident)
  --check yes|no             whether rank 0 solves it again alone, which is slow on a large lattice (yes)
)";

struct Options {
    Point whole = {8, 8, 8, 8}, grid = {};
    bool is_single = false, checks = true, wants_help = false;
    double kappa = 0.15, tolerance = 0;
    int blocks = 0;
};

/* Reads a number from 1 to 99999, which `end` must follow. Returns what comes after that, or null. */
inline const char *read_count(const char *text, char end, int *count)
{
    char *after = nullptr;
    const long value = *text >= '0' && *text <= '9' ? strtol(text, &after, 10) : 0;
    *count = (int)value;
    return value >= 1 && value < 100000 && *after == end ? after + 1 : nullptr;
}

inline bool read_point(const char *text, Point *point)
{
    for (int mu = 0; mu < DIMENSIONS && text; mu++)
        text = read_count(text, mu + 1 < DIMENSIONS ? 'x' : '\0', &(*point)[mu]);
    return text;
}

inline bool read_fraction(const char *text, double *number)
{
    char *end;
    *number = strtod(text, &end);
    return *end == '\0' && *number > 0 && *number < 1;
}

/* Returns what the option takes, if the value is not that; or null. */
inline const char *read_option(const std::string &name, const std::string &value, Options *o)
{
    if (name == "--lattice" || name == "--grid")
        return read_point(value.c_str(), name == "--grid" ? &o->grid : &o->whole)
                   ? nullptr
                   : "four numbers from 1 to 99999, as in 8x8x8x16";
    if (name == "--kappa" || name == "--tolerance")
        return read_fraction(value.c_str(), name == "--kappa" ? &o->kappa : &o->tolerance)
                   ? nullptr
                   : "a number between 0 and 1";
    if (name == "--blocks")
        return read_count(value.c_str(), '\0', &o->blocks) ? nullptr : "a number from 1 to 99999";
    if (name == "--precision")
        return (o->is_single = value == "single") || value == "double" ? nullptr : "single or double";
    if (name == "--check")
        return (o->checks = value == "yes") || value == "no" ? nullptr : "yes or no";
    return "";
}

/* Returns what is wrong; or nothing. */
inline std::string read_options(int argc, char **argv, int pes, Options *o)
{
    for (int i = 1; i < argc; i += 2) {
        const std::string name = argv[i], value = i + 1 < argc ? argv[i + 1] : "";
        if ((o->wants_help = name == "--help" || name == "-h"))
            return "";
        const char *takes = read_option(name, value, o);
        if (takes && *takes)
            return name + " is '" + value + "'. Give " + takes + ".";
        if (takes)
            return "There is no option " + name + ". See --help.";
    }
    if (o->tolerance == 0)
        o->tolerance = o->is_single ? 1e-5 : 1e-10;
    if (o->tolerance < 1e-14)
        return "Rounding forbids that tolerance. Give at least 1e-14.";
    return o->grid[0] ? check_division(o->whole, o->grid, pes) : choose_grid(o->whole, pes, &o->grid);
}

} // namespace dslash

#endif
