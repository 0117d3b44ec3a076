// NVRTC. A program is written to a folder named by its hash and built there by `compile-module`, once. Its
// image is the path of the result. What depends on NVRTC's release is in `releases/`.
#include "stand_in.h"

#include <cstring>
#include <filesystem>
#include <fstream>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace emulator;
namespace fs = std::filesystem;

namespace {

enum Status { SUCCESS = 0, INVALID_OPTION = 5, COMPILATION = 6 };

struct Program {
    // Names and texts: the source, then its headers.
    std::vector<std::pair<std::string, std::string>> files;
    std::string image;
    bool is_virtual = false;
};

// Other processes may be compiling the same program.
void write_whole(const fs::path& path, const std::string& text) {
    const fs::path temporary = path.parent_path() / ("part" + std::to_string(gettid()));
    std::ofstream(temporary) << text;
    fs::rename(temporary, path);
}

bool run(std::vector<std::string> command) {
    command.insert(command.begin(), {"env", "-u", "LD_PRELOAD"});
    std::vector<char*> words;
    for (std::string& word : command) words.push_back(word.data());
    words.push_back(nullptr);
    pid_t child;
    int status;
    return !posix_spawnp(&child, "env", nullptr, nullptr, words.data(), environ) && waitpid(child, &status, 0) > 0 &&
           status == 0;
}

}  // namespace

API nvrtcCreateProgram(Program** program, const char* source, const char* name, int count, const char** headers,
                       const char** header_names) {
    *program = new Program{{{name, source}}, ""};
    for (int i = 0; i < count; i++) (*program)->files.emplace_back(header_names[i], headers[i]);
    return SUCCESS;
}

API nvrtcDestroyProgram(Program** program) { return delete *program, SUCCESS; }

API nvrtcCompileProgram(Program* program, int count, const char** options) {
    std::string listing, texts;
    for (int i = 0; i < count; i++) {
        const std::string option = options[i];
        if (option.starts_with("--gpu-architecture=")) {
            const long target = atol(&option[option.find('_') + 1]), gpu = setting("EMULATOR_ARCHITECTURE", 90);
            program->is_virtual = option.starts_with("--gpu-architecture=compute_");
            if (program->is_virtual ? target > gpu : target != gpu)
                return refuse(INVALID_OPTION, "the driver would not load the result of " + option);
            log("target " + option.substr(option.find('=') + 1));
            continue;
        }
        if (option != "--std=c++17") return refuse(INVALID_OPTION, "unknown option " + option);
        listing += option + "\n";
    }
    for (const auto& [name, text] : program->files) texts += name + text;

    const std::string name = program->files[0].first;
    const size hash = std::hash<std::string>()(listing + texts);
    const fs::path folder = fs::path(getenv("EMULATOR_MODULES")) / (name + "-" + std::to_string(hash));
    program->image = folder / "module.so";
    if (is_dry) return SUCCESS;
    log("module " + folder.string());
    if (fs::exists(program->image)) return SUCCESS;

    fs::create_directories(folder);
    for (const auto& [file, text] : program->files) write_whole(folder / file, text);
    write_whole(folder / "options", listing);
    return run({fs::path(getenv("EMULATOR_SOURCE")) / "compile-module", folder, name}) ? SUCCESS : COMPILATION;
}

// g++ has already printed its errors.
API nvrtcGetProgramLogSize(Program*, size* bytes) { return *bytes = 1, SUCCESS; }
API nvrtcGetProgramLog(Program*, char* text) { return *text = 0, SUCCESS; }
API nvrtcGetPTXSize(Program* program, size* bytes) { return *bytes = program->image.size() + 1, SUCCESS; }
API nvrtcGetPTX(Program* program, char* image) { return strcpy(image, program->image.c_str()), SUCCESS; }

// There is no machine code for a virtual architecture.
API nvrtcGetCUBINSize(Program* program, size* bytes) { return program->is_virtual ? *bytes = 0 : nvrtcGetPTXSize(program, bytes); }
API nvrtcGetCUBIN(Program* program, char* image) { return program->is_virtual ? SUCCESS : nvrtcGetPTX(program, image); }
