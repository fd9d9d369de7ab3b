#include "compiler.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <nvrtc.h>
#include <sstream>

std::string compile(const std::string &source, std::vector<std::string> options, bool sees_cuda_headers)
{
    options.emplace_back("-I" FARSIDE_INCLUDE);
    std::istringstream folders(sees_cuda_headers ? CUDA_INCLUDES : "");
    for (std::string folder; std::getline(folders, folder, ':');)
        options.insert(options.end(), {"-I" + folder, "-I" + folder + "/cccl"});
    std::vector<const char *> words;
    for (const std::string &option : options)
        words.push_back(option.c_str());

    nvrtcProgram program = nullptr;
    size_t size = 1;
    nvrtcCreateProgram(&program, source.c_str(), "program.cu", 0, nullptr, nullptr);
    const nvrtcResult result = nvrtcCompileProgram(program, static_cast<int>(words.size()), words.data());
    nvrtcGetProgramLogSize(program, &size);
    std::string text(size, '\0');
    nvrtcGetProgramLog(program, text.data());
    if (result != NVRTC_SUCCESS || text[0]) {
        printf("FAIL: NVRTC (%s, %s):\n%.3000s\n", options[0].c_str(), nvrtcGetErrorString(result),
               text.c_str());
        exit(1);
    }
    const bool is_ir = std::count(options.begin(), options.end(), "-dlto");
    (is_ir ? nvrtcGetLTOIRSize : nvrtcGetPTXSize)(program, &size);
    text.resize(size);
    (is_ir ? nvrtcGetLTOIR : nvrtcGetPTX)(program, text.data());
    nvrtcDestroyProgram(&program);
    return text;
}
