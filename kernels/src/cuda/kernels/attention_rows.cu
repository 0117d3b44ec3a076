// Attention for any width and alignment: a block is one warp, and makes one row.
#include "attention_rows.cuh"

DEVICE Place own_place(const Part& part) {
    const int row = blockIdx.x, head = row / part.count[2];
    return {part.first[0] + head / part.count[1], part.first[1] + head % part.count[1],
            part.first[2] + row % part.count[2]};
}

KERNEL attention_by_rows(Attention a, Part part) { attend_row(a, own_place(part)); }

KERNEL attention_query_grad_by_rows(Attention a, Part part, AttentionGrads g) {
    const Place at = own_place(part);
    const float row_dot = query_grad_row(a, g, at);
    if (threadIdx.x == 0 && blockIdx.y == 0) g.row_dots[a.first_query(at.batch, at.head) + at.position] = row_dot;
}

KERNEL attention_key_grad_by_rows(Attention a, Part part, AttentionGrads g) { key_grad_row(a, g, own_place(part)); }

KERNEL attention_bias_grad_by_rows(Attention a, Part part, AttentionGrads g) {
    const Place at = own_place(part);
    const float row_dot = dot(at.in(g.dout), at.in(a.out), a.width);
    for_each_32(at.position + a.least_offset, at.position + a.most_offset, a.keys, [&](int first) {
        const Pair pair(a, g, at.batch, at.head, at.position, first + own_lane(), row_dot);
        if (pair.seen) g.dscore(part, at.batch, at.head, at.position, first + own_lane()) += pair.dscore;
    });
}
