// NCCL's sum of floats, for the threads of one process.
#include "stand_in.h"

#include <condition_variable>
#include <cstring>
#include <map>
#include <memory>
#include <utility>

using namespace emulator;

namespace {

enum Status { SUCCESS = 0, INVALID_ARGUMENT = 4, INVALID_USAGE = 5, REMOTE_ERROR = 6 };

constexpr int FLOAT32 = 7, SUM = 0;

struct UniqueId {
    char bytes[128];
};

struct Part {
    const float* from;
    float* to;
    size count;
    Stream* stream;
    size position;  // What the stream must have finished before the sum reads or writes.
};

struct Sum {
    std::map<int, Part> parts;  // By rank.
    bool is_done = false;

    void run() {
        if (std::exchange(is_done, true)) return;
        std::vector<float> total(parts.at(0).count);
        for (auto& [_, part] : parts) part.stream->run_until(part.position);
        for (auto& [_, part] : parts)
            for (size i = 0; i < total.size(); i++) total[i] += part.from[i];
        for (auto& [_, part] : parts) memcpy(part.to, total.data(), total.size() * sizeof(float));
    }
};

struct Group {
    size count = 0;
    std::map<int, int> devices;  // By rank.
    std::shared_ptr<Sum> next = std::make_shared<Sum>();
    bool is_aborted = false;
};

struct Communicator {
    Group* group;
    int rank;
    Stream* stream = nullptr;
    long sums = 0, looks = 0;
};

std::deque<Group> groups;
std::condition_variable changed;

}  // namespace

extern "C" const char* ncclGetErrorString(int) { return "refused by the emulator"; }

// The number fills the whole identity, so one that is cut short or passed wrongly is refused.
API ncclGetUniqueId(UniqueId* id) {
    LOCKED;
    groups.emplace_back();
    memset(id->bytes, int(groups.size()), sizeof id->bytes);
    return SUCCESS;
}

API ncclCommInitRank(Communicator** communicator, int count, UniqueId id, int rank) {
    std::unique_lock guard(lock);
    const size number = (unsigned char)id.bytes[0];
    if (number == 0 || number > groups.size() || memcmp(id.bytes, id.bytes + 1, sizeof id.bytes - 1))
        return refuse(INVALID_ARGUMENT, "ncclGetUniqueId did not give this identity");
    Group& group = groups[number - 1];
    if (current_device < 0 || rank < 0 || rank >= count || !group.devices.emplace(rank, current_device).second)
        return refuse(INVALID_ARGUMENT, "each rank must join once, with its GPU's context current");
    group.count = count;
    changed.notify_all();
    changed.wait(guard, [&] { return group.devices.size() == group.count; });
    std::map<int, int> users;
    for (const auto& [_, device] : group.devices)
        if (users[device]++) return refuse(INVALID_USAGE, "two ranks share a GPU");
    *communicator = new Communicator{&group, rank};
    return SUCCESS;
}

// Returns when every rank has called, and leaves the work on their streams.
API ncclAllReduce(const float* from, float* to, size count, int type, int op, Communicator* own, Stream* stream) {
    std::unique_lock guard(lock);
    Group& group = *own->group;
    if (type != FLOAT32 || op != SUM) return refuse(INVALID_ARGUMENT, "the emulator only sums floats");
    if (!stream || stream->device != current_device || group.devices[own->rank] != current_device)
        return refuse(INVALID_ARGUMENT, "the stream, the communicator and the context must be of one GPU");
    if (!on_device(from, count * sizeof(float)) || !on_device(to, count * sizeof(float)))
        return refuse(INVALID_ARGUMENT, "a sum overhangs its allocation");
    const std::shared_ptr<Sum> sum = group.next;
    sum->parts[own->rank] = {from, to, count, stream, stream->submitted()};
    own->stream = stream, own->sums++;
    log("nccl sum");
    if (sum->parts.size() == group.count) {
        for (const auto& [_, part] : sum->parts) group.is_aborted |= part.count != count;
        if (!group.is_aborted)
            for (const auto& [_, part] : sum->parts) part.stream->submit([sum] { sum->run(); });
        group.next = std::make_shared<Sum>();
        changed.notify_all();
    }
    changed.wait(guard, [&] { return group.next != sum || group.is_aborted; });
    return group.is_aborted ? refuse(REMOTE_ERROR, "another rank has aborted, or has another count") : SUCCESS;
}

// Queued work runs only when the host waits, so every third look counts as a wait.
API ncclCommGetAsyncError(Communicator* own, int* state) {
    LOCKED;
    const bool fails = own->rank == 1 && own->sums == setting("EMULATOR_NCCL_FAULT", -1);
    if (!fails && own->stream && ++own->looks % 3 == 0) own->stream->run_until(own->stream->submitted());
    return *state = fails ? REMOTE_ERROR : SUCCESS, SUCCESS;
}

API ncclCommAbort(Communicator* own) {
    LOCKED;
    own->group->is_aborted = true;
    changed.notify_all();
    return delete own, SUCCESS;
}
