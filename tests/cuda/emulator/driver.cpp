// The driver, for two small GPUs with the limits of their compute capability.
#include "stand_in.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <fstream>
#include <map>
#include <memory>
#include <sys/mman.h>
#include <utility>

using namespace emulator;

namespace {

enum Status {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400,
    ILLEGAL_STATE = 401,
    NOT_FOUND = 500,
    NOT_READY = 600,
    ILLEGAL_ADDRESS = 700,
    NOT_SUPPORTED = 801,
    CAPTURE_UNSUPPORTED = 900,
    CAPTURE_INVALIDATED = 901,
};

const int architecture = setting("EMULATOR_ARCHITECTURE", 90);

// The KiB of shared memory that a block can ask for.
const std::map<int, int> SHARED_FROM = {{0, 48}, {70, 96}, {75, 64}, {80, 163}, {86, 99}, {90, 227}, {120, 99}};
const int DEFAULT_SHARED = 48 * 1024, MOST_SHARED = std::prev(SHARED_FROM.upper_bound(architecture))->second * 1024;
constexpr int PINNED = -1;
constexpr size GRANULARITY = 2 << 20;

struct Allocation {
    size bytes;
    int device;  // Or PINNED.
    enum { WHOLE, CLOSED_PAGE, OPEN_PAGE } kind = WHOLE;
};

struct Event {
    Stream* stream = nullptr;
    size position = 0;
};

struct Function {
    const Kernel* kernel;
    int device;
    int most_dynamic_shared = DEFAULT_SHARED;
};

using Graph = std::vector<Work>;

const int gpus = setting("EMULATOR_GPUS", 2);
const size capacity = setting("EMULATOR_MEMORY_MIB", 8192) << 20;
std::map<const char*, Allocation> allocations;
std::map<const char*, size> reservations;
std::map<int, size> allocated;
std::vector<Stream*> streams;

// A context is its device's number plus one.
void* context_of(int device) { return (void*)intptr_t(device + 1); }

// Neighbouring pages count as one allocation.
const Allocation* allocation_around(const void* address, size bytes) {
    auto next = allocations.upper_bound((const char*)address);
    if (next == allocations.begin()) return nullptr;
    const auto& [start, first] = *std::prev(next);
    const char *end = start + first.bytes, *wanted = (const char*)address + bytes;
    for (; end < wanted && first.kind == Allocation::OPEN_PAGE && next != allocations.end(); next++) {
        if (next->first != end || next->second.kind != Allocation::OPEN_PAGE) break;
        end += next->second.bytes;
    }
    return wanted <= end && first.kind != Allocation::CLOSED_PAGE ? &first : nullptr;
}

// Addresses with no memory behind them, at `start` unless that is null.
char* addresses_only(void* start, size bytes) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (start ? MAP_FIXED : 0);
    void* got = mmap(start, bytes, PROT_NONE, flags, -1, 0);
    return got == MAP_FAILED ? nullptr : (char*)got;
}

// Whether EMULATOR_GRAPH_FAULT names this stage. Graphs as small as those of a self-check are spared.
bool is_planted(const char* stage, size nodes) {
    const char* fault = getenv("EMULATOR_GRAPH_FAULT");
    return fault && !strcmp(fault, stage) && nodes >= 16;
}

// Modules and graphs take a little of the GPU's memory. Here they only need it to be free.
bool is_full() { return capacity - allocated[current_device] < size(setting("EMULATOR_DRIVER_KIB", 0)) << 10; }

bool is_pinned(const void* address, size bytes) {
    const Allocation* allocation = allocation_around(address, bytes);
    return allocation && allocation->device == PINNED;
}

int allocate(void** address, size bytes, int device) {
    if (current_device < 0) return INVALID_CONTEXT;
    if (bytes == 0) return INVALID_VALUE;
    may_wait_for_all_gpus("an allocation");
    if (bytes > capacity - allocated[device] || posix_memalign(address, 256, bytes)) return OUT_OF_MEMORY;
    if (!is_dry) memset(*address, 0xff, bytes);  // NaN until written.
    allocations[(char*)*address] = {bytes, device};
    allocated[device] += bytes;
    return SUCCESS;
}

int submit(Stream* stream, Work work) {
    if (!stream || stream->device != current_device)
        return refuse(INVALID_HANDLE, "the stream does not belong to the current context");
    stream->submit(std::move(work));
    return stream->is_invalidated ? CAPTURE_INVALIDATED : SUCCESS;
}

// A call that a recording forbids also spoils that recording.
int invalidate(Stream* stream, const std::string& why) {
    stream->is_invalidated = true;
    return refuse(CAPTURE_UNSUPPORTED, why);
}

int wait_for(Stream* stream) {
    if (stream->recording) return invalidate(stream, "a stream that is being recorded cannot be waited for");
    stream->run_until(stream->submitted());
    return SUCCESS;
}

bool fits(dim3 sizes, dim3 most) {
    return sizes.x && sizes.y && sizes.z && sizes.x <= most.x && sizes.y <= most.y && sizes.z <= most.z;
}

// The driver copies a launch's arguments before it returns.
struct Arguments {
    alignas(16) char bytes[4096 + 32 * 16];
    void* addresses[32];

    Arguments(const Kernel& kernel, void** given) {
        char* next = bytes;
        for (size i = 0; i < kernel.count; i++) {
            addresses[i] = memcpy(next, given[i], kernel.parameters[i].bytes);
            next += (kernel.parameters[i].bytes + 15) / 16 * 16;
        }
    }
};

}  // namespace

namespace emulator {

std::mutex lock;
thread_local int current_device = -1;
const bool is_dry = setting("EMULATOR_DRY", 0);

void Stream::submit(Work work) {
    if (recording) {
        is_invalidated |= is_planted("capture", recording->size());
        return recording->push_back(std::move(work));
    }
    if (is_dry) return;
    waiting.push_back(std::move(work));
    if (waiting.size() > 1024) run_until(finished + 1);
}

void Stream::run_until(size count) {
    while (finished < count) {
        const Work work = std::move(waiting.front());
        waiting.pop_front();
        finished++;
        work();
    }
}

bool on_device(const void* address, size bytes) {
    const Allocation* allocation = allocation_around(address, bytes);
    return allocation && (allocation->device == current_device || allocation->device == PINNED);
}

int refuse(int status, const std::string& why) {
    fprintf(stderr, "emulator: %s\n", why.c_str());
    return status;
}

long setting(const char* name, long otherwise) {
    const char* text = getenv(name);
    return text ? atol(text) : otherwise;
}

void log(const std::string& line) {
    if (const char* path = getenv("EMULATOR_LOG")) std::ofstream(path, std::ios::app) << line + "\n";
}

}  // namespace emulator

// ---- Devices and contexts

API cuInit(unsigned) { return gpus ? SUCCESS : NO_DEVICE; }
API cuDriverGetVersion(int* version) { return *version = setting("EMULATOR_DRIVER", 13000), SUCCESS; }
API cuGetErrorString(int, const char** text) { return *text = "refused by the emulator", SUCCESS; }
API cuDeviceGetCount(int* count) { return *count = gpus, SUCCESS; }
API cuDeviceGet(int* device, int ordinal) { return *device = ordinal, ordinal < gpus ? SUCCESS : INVALID_DEVICE; }
API cuDeviceGetName(char* name, int capacity, int) { return snprintf(name, capacity, "Emulated GPU"), SUCCESS; }
API cuDevicePrimaryCtxRetain(void** context, int device) { return *context = context_of(device), SUCCESS; }
API cuCtxSetCurrent(void* context) { return current_device = intptr_t(context) - 1, SUCCESS; }

API cuDeviceGetAttribute(int* value, int attribute, int) {
    switch (attribute) {
        // Multiprocessors: an H100's, or few, so that small inputs fill the GPU.
        case 16: return *value = is_dry ? 132 : 4, SUCCESS;
        case 75: return *value = architecture / 10, SUCCESS;  // The compute capability.
        case 76: return *value = architecture % 10, SUCCESS;
        case 97: return *value = MOST_SHARED, SUCCESS;
        case 102: return *value = setting("EMULATOR_VIRTUAL_MEMORY", 1), SUCCESS;
        default: return refuse(INVALID_VALUE, "unknown device attribute");
    }
}

// ---- Streams and events

API cuStreamCreate(Stream** stream, unsigned) {
    LOCKED;
    if (current_device < 0) return INVALID_CONTEXT;
    streams.push_back(*stream = new Stream{current_device, {}});
    return SUCCESS;
}

API cuStreamDestroy_v2(Stream*) { return SUCCESS; }  // Events may still name it.

API cuStreamSynchronize(Stream* stream) {
    LOCKED;
    log("idle");  // The host waits until the GPU has nothing left to do.
    return wait_for(stream);
}

API cuEventCreate(Event** event, unsigned) { return *event = new Event, current_device < 0 ? INVALID_CONTEXT : SUCCESS; }
API cuEventDestroy_v2(Event* event) { return delete event, SUCCESS; }
API cuEventElapsedTime(float* milliseconds, Event*, Event*) { return *milliseconds = 0.001f, SUCCESS; }

API cuEventRecord(Event* event, Stream* stream) {
    LOCKED;
    if (stream->recording) return invalidate(stream, "the emulator records no events in graphs");
    *event = {stream, stream->submitted()};
    return SUCCESS;
}

API cuEventQuery(Event* event) {
    LOCKED;
    return event->stream && event->stream->finished < event->position ? NOT_READY : SUCCESS;
}

API cuEventSynchronize(Event* event) {
    LOCKED;
    if (!event->stream || event->stream->finished >= event->position) return SUCCESS;
    event->stream->run_until(event->position);
    if (event->stream->waiting.empty()) log("idle");
    return SUCCESS;
}

API cuStreamWaitEvent(Stream* stream, Event* event, unsigned) {
    LOCKED;
    return submit(stream, [seen = *event] {
        if (seen.stream) seen.stream->run_until(seen.position);
    });
}

// ---- Memory

API cuMemAlloc_v2(void** address, size bytes) {
    LOCKED;
    return allocate(address, bytes, current_device);
}

API cuMemHostAlloc(void** address, size bytes, unsigned) {
    LOCKED;
    return allocate(address, bytes, PINNED);
}

API cuMemHostGetDevicePointer_v2(void** on_gpu, void* on_host, unsigned) {
    LOCKED;
    return *on_gpu = on_host, is_pinned(on_host, 1) ? SUCCESS : INVALID_VALUE;
}

API cuMemFree_v2(char* address) {
    LOCKED;
    may_wait_for_all_gpus("cuMemFree");
    const auto found = allocations.find(address);
    if (found == allocations.end() || found->second.device != current_device || found->second.kind != Allocation::WHOLE)
        return INVALID_VALUE;
    for (Stream* stream : streams)
        if (const int status = stream->device == current_device ? wait_for(stream) : SUCCESS) return status;
    allocated[current_device] -= found->second.bytes;
    allocations.erase(found);
    free(address);
    return SUCCESS;
}

API cuMemGetInfo_v2(size* free, size* total) {
    LOCKED;
    *total = capacity;
    *free = capacity - allocated[current_device];
    return current_device < 0 ? INVALID_CONTEXT : SUCCESS;
}

API cuMemcpyHtoDAsync_v2(void* to, const void* from, size bytes, Stream* stream) {
    LOCKED;
    if (!on_device(to, bytes) || !is_pinned(from, bytes))
        return refuse(INVALID_VALUE, "an upload must go from pinned memory into one allocation");
    return submit(stream, [=] { memcpy(to, from, bytes); });
}

API cuMemcpyDtoDAsync_v2(void* to, const void* from, size bytes, Stream* stream) {
    LOCKED;
    if (!on_device(to, bytes) || !on_device(from, bytes)) return refuse(INVALID_VALUE, "a copy overhangs its allocation");
    return submit(stream, [=] { memcpy(to, from, bytes); });
}

API cuMemcpyDtoHAsync_v2(void* to, const void* from, size bytes, Stream* stream) {
    LOCKED;
    if (!on_device(from, bytes)) return refuse(INVALID_VALUE, "a download overhangs its allocation");
    if (is_dry) memset(to, 0, bytes);
    const int status = submit(stream, [=] { memcpy(to, from, bytes); });
    return status || is_pinned(to, bytes) ? status : wait_for(stream);
}

// ---- Virtual memory

struct Properties {
    int type, handle_types, location_type, device;
};

struct Access {
    int location_type, device, flags;
};

// A handle of physical memory. The memory lasts as long as the handle or its mapping.
struct Physical {
    size bytes;
    int device;
    bool is_mapped = false;
};

API cuMemGetAllocationGranularity(size* granularity, const Properties*, int) { return *granularity = GRANULARITY, SUCCESS; }

API cuMemAddressReserve(char** start, size bytes, size alignment, char*, uint64_t flags) {
    LOCKED;
    if (!setting("EMULATOR_VIRTUAL_MEMORY", 1)) return NOT_SUPPORTED;
    if (bytes % GRANULARITY || alignment > GRANULARITY || flags) return INVALID_VALUE;
    char* got = addresses_only(nullptr, bytes + GRANULARITY);
    if (!got) return OUT_OF_MEMORY;
    reservations[*start = got + -size(got) % GRANULARITY] = bytes;
    return SUCCESS;
}

API cuMemCreate(Physical** handle, size bytes, const Properties* properties, uint64_t flags) {
    LOCKED;
    may_wait_for_all_gpus("cuMemCreate");
    const auto [type, handle_types, location_type, device] = *properties;
    if (!bytes || bytes % GRANULARITY || flags || type != 1 || location_type != 1) return INVALID_VALUE;
    if (bytes > capacity - allocated[device]) return OUT_OF_MEMORY;
    allocated[device] += bytes;
    return *handle = new Physical{bytes, device}, SUCCESS;
}

API cuMemRelease(Physical* handle) {
    LOCKED;
    if (!handle->is_mapped) allocated[handle->device] -= handle->bytes;
    return delete handle, SUCCESS;
}

API cuMemMap(char* start, size bytes, size offset, Physical* handle, uint64_t flags) {
    LOCKED;
    auto reservation = reservations.upper_bound(start);
    const bool is_reserved = reservation-- != reservations.begin() && start + bytes <= reservation->first + reservation->second;
    auto below = allocations.lower_bound(start + bytes);
    const bool is_taken = below-- != allocations.begin() && below->first + below->second.bytes > start;
    if (!is_reserved || is_taken || size(start) % GRANULARITY || bytes != handle->bytes || offset || flags)
        return refuse(INVALID_VALUE, "a whole handle must be mapped to addresses that are reserved and unmapped");
    allocations[start] = {bytes, handle->device, Allocation::CLOSED_PAGE};
    return handle->is_mapped = true, SUCCESS;
}

API cuMemSetAccess(char* start, size bytes, const Access* access, size count) {
    LOCKED;
    const auto found = allocations.find(start);
    if (found == allocations.end() || found->second.bytes != bytes || found->second.kind != Allocation::CLOSED_PAGE ||
        count != 1 || access->location_type != 1 || access->device != found->second.device || access->flags != 3)
        return refuse(INVALID_VALUE, "the emulator opens one mapping, for its own GPU to read and write");
    found->second.kind = Allocation::OPEN_PAGE;
    if (!is_dry && !mprotect(start, bytes, PROT_READ | PROT_WRITE)) memset(start, 0xff, bytes);
    return SUCCESS;
}

// Unlike `cuMemFree`, it does not promise to wait, so queued work on the page crashes.
API cuMemUnmap(char* start, size bytes) {
    LOCKED;
    const auto found = allocations.find(start);
    if (found == allocations.end() || found->second.bytes != bytes || found->second.kind == Allocation::WHOLE)
        return refuse(INVALID_VALUE, "only a whole mapping can be unmapped");
    allocated[found->second.device] -= bytes;
    allocations.erase(found);
    return addresses_only(start, bytes), SUCCESS;
}

// ---- Kernels

// An image is the path of a shared library: see nvrtc.cpp.
API cuModuleLoadData(void** module, const char* image) {
    if (current_device < 0) return INVALID_CONTEXT;
    if (LOCKED; is_full()) return OUT_OF_MEMORY;
    if (is_dry) return *module = nullptr, SUCCESS;
    return (*module = dlopen(image, RTLD_NOW)) ? SUCCESS : refuse(INVALID_IMAGE, dlerror());
}

API cuModuleGetFunction(Function** function, void* module, const char* name) {
    static const Kernel unknown = {"", nullptr, nullptr, nullptr, 1024, 0, {}};
    const auto* kernel = is_dry ? &unknown : (const Kernel*)dlsym(module, (std::string("kernel_") + name).c_str());
    if (!kernel) return NOT_FOUND;
    if (!is_dry) log(std::string("kernel ") + name);
    *function = new Function{kernel, current_device};
    return SUCCESS;
}

API cuFuncSetAttribute(Function* function, int attribute, int value) {
    LOCKED;
    constexpr int MAX_DYNAMIC_SHARED_SIZE_BYTES = 8;
    if (attribute != MAX_DYNAMIC_SHARED_SIZE_BYTES || value > MOST_SHARED) return INVALID_VALUE;
    function->most_dynamic_shared = value;
    return SUCCESS;
}

API cuFuncGetParamInfo(Function* function, size index, size* offset, size* bytes) {
    if (index >= function->kernel->count) return INVALID_VALUE;
    *offset = *bytes = 0;
    for (size i = 0; i <= index; i++) {
        const Parameter& parameter = function->kernel->parameters[i];
        *offset = (*offset + *bytes + parameter.alignment - 1) / parameter.alignment * parameter.alignment;
        *bytes = parameter.bytes;
    }
    return SUCCESS;
}

API cuLaunchKernel(Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared, Stream* stream, void** given, void**) {
    LOCKED;
    const Kernel& kernel = *function->kernel;
    const dim3 grid = {grid_x, grid_y, grid_z}, block = {block_x, block_y, block_z};
    if (function->device != current_device) return refuse(INVALID_HANDLE, "the kernel belongs to another context");
    if (!fits(grid, {0x7fffffff, 65535, 65535})) return refuse(INVALID_VALUE, "the grid is empty or too large");
    if (!fits(block, {1024, 1024, 64}) || block.x * block.y * block.z > kernel.most_threads)
        return refuse(INVALID_VALUE, "the block is empty, or too large for the GPU or for __launch_bounds__");
    if (shared > size(function->most_dynamic_shared)) return refuse(INVALID_VALUE, "too much shared memory");
    for (size i = 0; i < kernel.count; i++)
        if (kernel.parameters[i].is_pointer && *(void**)given[i] && !on_device(*(void**)given[i], 0))
            return refuse(ILLEGAL_ADDRESS, "argument " + std::to_string(i) + " does not point into this GPU's memory");
    if (const char* wrong = getenv("EMULATOR_WRONG"); wrong && !strcmp(wrong, kernel.name)) return SUCCESS;
    const auto arguments = std::make_shared<Arguments>(kernel, given);
    return submit(stream, [=, &kernel] { run_grid(kernel, grid, block, shared, arguments->addresses); });
}

// ---- Graphs

API cuStreamBeginCapture_v2(Stream* stream, int) {
    LOCKED;
    if (stream->recording) return ILLEGAL_STATE;
    log("recording");
    if (is_planted("begin", -1)) return NOT_SUPPORTED;
    stream->recording = new Graph;
    return SUCCESS;
}

API cuStreamEndCapture(Stream* stream, Graph** graph) {
    LOCKED;
    if (!(*graph = std::exchange(stream->recording, nullptr))) return ILLEGAL_STATE;
    if (!std::exchange(stream->is_invalidated, false)) return SUCCESS;
    delete std::exchange(*graph, nullptr);
    return CAPTURE_INVALIDATED;
}

API cuGraphInstantiateWithFlags(Graph** executable, Graph* graph, uint64_t) {
    LOCKED;
    if (is_full() || is_planted("instantiate", graph->size())) return OUT_OF_MEMORY;
    return *executable = new Graph(*graph), SUCCESS;
}

API cuGraphDestroy(Graph* graph) { return delete graph, SUCCESS; }
API cuGraphExecDestroy(Graph* executable) { return delete executable, SUCCESS; }

API cuGraphLaunch(Graph* executable, Stream* stream) {
    LOCKED;
    if (stream->recording) return invalidate(stream, "a graph cannot be launched into a recording");
    if (is_planted("launch", executable->size())) return OUT_OF_MEMORY;
    log("replay");
    return submit(stream, [graph = *executable] {
        for (const Work& work : graph) work();
    });
}
