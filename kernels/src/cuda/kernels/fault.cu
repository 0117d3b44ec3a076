// Hands what kernels have reported so far to a download, or back (runtime/download.rs).
#include "common.cuh"

KERNEL move_fault(Fault* to, volatile Fault* from) {
    const u64 kind_and_value = from->kind_and_value;
    if (kind_and_value == 0) return;
    *to = Fault{kind_and_value, from->limit};
    from->kind_and_value = 0;
}
