/* Compiles device code with NVRTC against Farside's headers. */
#ifndef TEST_COMPAT_COMPILER_H
#define TEST_COMPAT_COMPILER_H

#include <string>
#include <vector>

/* Returns PTX, or with -dlto the IR. If NVRTC has anything at all to say, prints that and exits. */
std::string compile(const std::string &source, std::vector<std::string> options, bool sees_cuda_headers);

#endif
