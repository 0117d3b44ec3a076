// What differs between the releases of NVIDIA's libraries. It is built once for each library, and leaves the rest to
// the stand-in, which it links to. `install` writes a release of CUDA, such as 12.4, at the end of each copy.
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define API extern "C" int

namespace {

struct Release {
    int major = 0, minor = 0;

    Release() {
        Dl_info own;
        static const char here = 0;
        FILE* file = dladdr(&here, &own) ? fopen(own.dli_fname, "rb") : nullptr;
        if (!file || fseek(file, -8, SEEK_END) || fscanf(file, "%d.%d", &major, &minor) != 2) abort();
        fclose(file);
    }
} const release;

// The real libraries ask for their other parts by name, which finds only those that are loaded or on the search path.
template <class... Numbers> bool is_loaded(const char* pattern, Numbers... numbers) {
    char name[64];
    snprintf(name, sizeof name, pattern, numbers..., 0);
    const auto matches = [](dl_phdr_info* part, size_t, void* name) -> int {
        const char* last = strrchr(part->dlpi_name, '/');
        return last && !strcmp(last + 1, (char*)name);
    };
    return dl_iterate_phdr(matches, name);
}

template <class Function> Function* in_stand_in(const char* name) {
    return (Function*)dlsym(dlopen("libcuda.so", RTLD_NOW | RTLD_NOLOAD), name);
}

[[maybe_unused]] int property(int which, int* value) {
    return *value = which == 0 ? release.major : which == 1 ? release.minor : 0, 0;
}

[[maybe_unused]] bool is_planted(const char* fault) {
    const char* planted = getenv("EMULATOR_WRONG");
    return planted && !strcmp(planted, fault);
}

}  // namespace

#ifdef LIBRARY_nvrtc

API nvrtcVersion(int* major, int* minor) { return *major = release.major, *minor = release.minor, 0; }

API nvrtcGetSupportedArchs(int* list) {
    constexpr int ALL[] = {50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 120};
    const int oldest = release.major >= 13 ? 75 : 50, newest = release.major >= 13 || release.minor >= 8 ? 120 : 90;
    for (const int architecture : ALL)
        if (architecture >= oldest && architecture <= newest) *list++ = architecture;
    return 0;
}

API nvrtcGetNumSupportedArchs(int* count) {
    int list[32] = {};
    nvrtcGetSupportedArchs(list);
    for (*count = 0; list[*count];) ++*count;
    return 0;
}

API nvrtcCompileProgram(void* program, int count, const char** options) {
    constexpr int INVALID_OPTION = 5, BUILTIN_OPERATION_FAILURE = 7;
    if (!is_loaded("libnvrtc-builtins.so.%d.%d", release.major, release.minor)) return BUILTIN_OPERATION_FAILURE;
    int list[32] = {}, known = 0;
    nvrtcGetSupportedArchs(list);
    for (int i = 0; i < count; i++)
        for (const int architecture : list)
            known += strstr(options[i], "--gpu-architecture=") && atoi(strchr(options[i], '_') + 1) == architecture;
    if (known != 1) return INVALID_OPTION;
    return in_stand_in<decltype(nvrtcCompileProgram)>("nvrtcCompileProgram")(program, count, options);
}

#elif defined LIBRARY_cublas

API cublasGetProperty(int which, int* value) { return property(which, value); }

#elif defined LIBRARY_cublasLt

API cublasLtGetProperty(int which, int* value) { return property(which, value); }

API cublasLtMatmul(void* handle, void* operation, const float* alpha, void* a, void* a_layout, void* b, void* b_layout,
                   void* beta, void* c, void* c_layout, void* d, void* d_layout, void* algorithm, void* workspace,
                   size_t bytes, void* stream) {
    const float wrong = 1.25f * *alpha;
    return in_stand_in<decltype(cublasLtMatmul)>("cublasLtMatmul")(
        handle, operation, is_planted("cublasLtMatmul") ? &wrong : alpha, a, a_layout, b, b_layout, beta, c, c_layout, d,
        d_layout, algorithm, workspace, bytes, stream);
}

#elif defined LIBRARY_nccl

// That of CUDA 11 has no non-blocking communicators.
API ncclGetVersion(int* version) { return *version = release.major >= 12 ? 22700 : 21200, 0; }

#elif defined LIBRARY_cudnn_graph

// It starts as cuDNN does, and then refuses every convolution, unless nothing is computed anyway.
constexpr int SUBLIBRARY_VERSION_MISMATCH = 1002, NOT_SUPPORTED = 3000;

extern "C" size_t cudnnGetVersion() { return 91200; }
extern "C" size_t cudnnGetCudartVersion() { return 1000 * release.major + 10 * release.minor; }
extern "C" void cudnnGetLastErrorString(char* text, size_t bytes) { snprintf(text, bytes, "refused by the emulator"); }

API cudnnCreate(void** handle) {
    if (!is_loaded("libcudnn_engines_precompiled.so.9") || !is_loaded("libcudnn_engines_runtime_compiled.so.9") ||
        !is_loaded("libcudnn_heuristic.so.9") || !is_loaded("libcublasLt.so.%d", release.major))
        fputs("Invalid handle. Cannot load symbol\n", stderr), abort();
    return *handle = handle, is_planted("cudnnCreate") ? SUBLIBRARY_VERSION_MISMATCH : 0;
}

static const int status = getenv("EMULATOR_DRY") && atoi(getenv("EMULATOR_DRY")) ? 0 : NOT_SUPPORTED;

API cudnnSetStream() { return status; }
API cudnnBackendCreateDescriptor() { return status; }
API cudnnBackendDestroyDescriptor() { return status; }
API cudnnBackendSetAttribute() { return status; }
API cudnnBackendFinalize() { return status; }
API cudnnBackendExecute() { return status; }

// There is one engine, with no notes and no workspace.
API cudnnBackendGetAttribute(void*, int, int type, long, long* count, long* values) {
    constexpr int INT64 = 3, DESCRIPTOR = 15;
    if (type == INT64) *values = 0;
    return *count = type == INT64 || type == DESCRIPTOR, status;
}

#endif
