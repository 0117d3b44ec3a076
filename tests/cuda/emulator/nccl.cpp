// NCCL's sum of floats, for the threads of one process, with non-blocking communicators.
//
// As in the real library, a rank is not told that another has gone: its kernel waits until it aborts.
#include "stand_in.h"

#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <utility>

using namespace emulator;

namespace {

enum Status { SUCCESS = 0, INVALID_ARGUMENT = 4, INVALID_USAGE = 5, REMOTE_ERROR = 6, IN_PROGRESS = 7 };

constexpr int FLOAT32 = 7, SUM = 0;

struct UniqueId {
    char bytes[128];
};

struct Config {
    size bytes;
    unsigned magic, version;
    int blocking;
};

struct Part {
    const float* from;
    float* to;
    size count;
};

struct Sum {
    size calls = 0;
    std::map<int, Part> running;  // By rank.
    bool is_done = false;

    void run() {
        std::vector<float> total(running.at(0).count);
        for (auto& [_, part] : running) {
            if (part.count != total.size()) return void(refuse(0, "the ranks sum different counts, which hangs"));
            for (size i = 0; i < total.size(); i++) total[i] += part.from[i];
        }
        for (auto& [_, part] : running) memcpy(part.to, total.data(), total.size() * sizeof(float));
        is_done = true;
    }
};

struct Group {
    size count = 0;
    std::map<int, int> devices;  // By rank.
    std::map<long, Sum> sums;    // By number, from 1.
    bool is_broken = false;
};

// It is never freed, since a queued kernel refers to it.
struct Communicator {
    Group* group;
    int rank, device;
    long sums = 0, looks = 0;
    Work launch = nullptr;
    bool has_started = false, is_aborted = false;

    // Whether a setting names the call of rank 1 that is under way: 0 for its start, and then its sums.
    bool is_at(const char* name) const { return rank == 1 && sums == setting(name, -1); }

    void run_kernel(Sum& sum, Part part) {
        if (!is_at("EMULATOR_NCCL_LOST") && !is_at("EMULATOR_NCCL_FAULT")) sum.running[rank] = part;
        if (sum.running.size() == group->count && !group->is_broken) sum.run();
        changed.notify_all();
        // Whoever runs a stream's work holds the lock.
        changed.wait(lock, [&] { return sum.is_done || is_aborted; });
    }

    static inline std::condition_variable_any changed;
};

std::deque<Group> groups;

}  // namespace

void emulator::may_wait_for_all_gpus(const char* call) {
    for (const Group& group : groups)
        if (!group.is_broken && !group.sums.empty() && group.sums.rbegin()->second.calls < group.count) {
            refuse(0, std::string(call) + " may deadlock: a sum of NCCL has been launched on some GPUs and not on all");
            abort();
        }
}

extern "C" const char* ncclGetErrorString(int) { return "refused by the emulator"; }

// The number fills the whole identity, so one that is cut short or passed wrongly is refused.
API ncclGetUniqueId(UniqueId* id) {
    LOCKED;
    groups.emplace_back();
    memset(id->bytes, int(groups.size()), sizeof id->bytes);
    return SUCCESS;
}

API ncclCommInitRankConfig(Communicator** communicator, int count, UniqueId id, int rank, const Config* config) {
    LOCKED;
    const size number = (unsigned char)id.bytes[0];
    if (number == 0 || number > groups.size() || memcmp(id.bytes, id.bytes + 1, sizeof id.bytes - 1))
        return refuse(INVALID_ARGUMENT, "ncclGetUniqueId did not give this identity");
    if (!config || config->bytes < sizeof *config || config->magic != 0xcafebeef || config->version < 21400 || config->blocking)
        return refuse(INVALID_ARGUMENT, "the emulator has only non-blocking communicators");
    Group& group = groups[number - 1];
    if (current_device < 0 || rank < 0 || rank >= count || group.devices.contains(rank))
        return refuse(INVALID_ARGUMENT, "each rank must join once, with its GPU's context current");
    group.count = count;
    *communicator = new Communicator{&group, rank, current_device};
    if (!(*communicator)->is_at("EMULATOR_NCCL_LOST")) group.devices[rank] = current_device;
    return IN_PROGRESS;
}

// The kernel reaches the stream only later, from a thread of NCCL's.
API ncclAllReduce(const float* from, float* to, size count, int type, int op, Communicator* own, Stream* stream) {
    LOCKED;
    if (!own->has_started || own->launch || own->is_aborted)
        return refuse(INVALID_USAGE, "the communicator is busy with the last call, or aborted");
    if (type != FLOAT32 || op != SUM) return refuse(INVALID_ARGUMENT, "the emulator only sums floats");
    if (!stream || stream->device != current_device || own->device != current_device)
        return refuse(INVALID_ARGUMENT, "the stream, the communicator and the context must be of one GPU");
    if (!on_device(from, count * sizeof(float)) || !on_device(to, count * sizeof(float)))
        return refuse(INVALID_ARGUMENT, "a sum overhangs its allocation");
    log("nccl sum");
    Sum& sum = own->group->sums[++own->sums];
    sum.calls++, own->looks = 0;
    own->launch = [=, &sum] { stream->submit([=, &sum] { own->run_kernel(sum, {from, to, count}); }); };
    return IN_PROGRESS;
}

API ncclCommGetAsyncError(Communicator* own, int* state) {
    LOCKED;
    if (own->is_aborted) return refuse(INVALID_ARGUMENT, "an aborted communicator has been freed");
    const Group& group = *own->group;
    std::map<int, int> users;
    for (const auto& [_, device] : group.devices)
        if (users[device]++) return *state = refuse(INVALID_USAGE, "two ranks share a GPU"), SUCCESS;
    own->has_started = group.devices.size() == group.count;
    if (own->launch && ++own->looks == 2) std::exchange(own->launch, nullptr)();
    const bool is_busy = !own->has_started || own->launch;
    return *state = is_busy ? IN_PROGRESS : own->is_at("EMULATOR_NCCL_FAULT") ? REMOTE_ERROR : SUCCESS, SUCCESS;
}

API ncclCommAbort(Communicator* own) {
    LOCKED;
    own->is_aborted = own->group->is_broken = true;
    own->changed.notify_all();
    log("nccl abort");
    return SUCCESS;
}
