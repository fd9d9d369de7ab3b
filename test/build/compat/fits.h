/* Whether a function takes these arguments and has exactly this result. */
#ifndef TEST_COMPAT_FITS_H
#define TEST_COMPAT_FITS_H

#include <type_traits>

template <class Function, class Signature> constexpr bool fits = false;
template <class Function, class Result, class... Arguments>
constexpr bool fits<Function, Result(Arguments...)> =
    std::is_same_v<std::invoke_result_t<Function, Arguments...>, Result>;

#define FITS(name, Result, ...) static_assert(fits<decltype(&name), Result(__VA_ARGS__)>, #name);

#endif
