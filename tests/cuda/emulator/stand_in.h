// What the parts of the stand-in share. One library plays the driver, NVRTC, cuBLAS and NCCL.
#pragma once
#include "abi.h"

#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

// An entry point. Statuses and enumerations are plain numbers, with the values of NVIDIA's headers.
#define API extern "C" int
#define LOCKED const std::lock_guard guard(emulator::lock)

namespace emulator {

extern std::mutex lock;

// EMULATOR_DRY=1: nothing is compiled or computed, memory is only addresses, and downloads give zeros.
extern const bool is_dry;

using Work = std::function<void()>;

// Work waits here until the host asks for its result, so a missing synchronisation shows.
struct Stream {
    int device;
    std::deque<Work> waiting;
    size finished = 0;
    std::vector<Work>* recording = nullptr;
    bool is_invalidated = false;  // The recording is lost.

    void submit(Work work);
    size submitted() const { return finished + waiting.size(); }
    void run_until(size count);
};

// The device of the calling thread's context, or -1.
extern thread_local int current_device;

// Whether the range lies in one allocation that the current device can reach.
bool on_device(const void* address, size bytes);

// Prints why a call is wrong, which NVIDIA's libraries do not, and returns `status`.
int refuse(int status, const std::string& why);

// For the calls in which the real driver can wait for the kernels of every GPU. The lock must be held.
void may_wait_for_all_gpus(const char* call);

// An environment variable's number.
long setting(const char* name, long otherwise);

// Adds a line to the file that EMULATOR_LOG names, if any.
void log(const std::string& line);

void run_grid(const Kernel& kernel, dim3 grid, dim3 block, size shared_bytes, void** arguments);

}  // namespace emulator
