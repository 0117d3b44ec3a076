// The elementwise part of one LSTM step, with a thread for each unit of each row. A state is two arrays,
// hidden and cell, that lie `to_cell` apart.
#include "functions.cuh"

struct TimeStep {
    const u32* lengths;
    u64 time, batch, units, to_cell;

    DEVICE bool skips(u64 unit) const { return lengths && lengths[unit / units] <= time; }

    // Where a unit's input gate lies. The other three follow at distances of `units`.
    DEVICE u64 first_gate(u64 unit) const { return unit + unit / units * 3 * units; }
};

// `gates` arrives with the hidden state's share.
KERNEL lstm_step(float* after, float* gates, const float* projected, const float* before, TimeStep step) {
    const u64 unit = global_thread(), units = step.units;
    if (unit >= step.batch * units) return;
    gates += step.first_gate(unit);
    projected += step.first_gate(unit);
    float hidden = before[unit], cell = before[step.to_cell + unit];
    float input = 0, forget = 0, candidate = 0, output = 0;
    if (!step.skips(unit)) {
        input = sigmoid(gates[0] + projected[0]);
        forget = sigmoid(gates[units] + projected[units]);
        candidate = tanhf(gates[2 * units] + projected[2 * units]);
        output = sigmoid(gates[3 * units] + projected[3 * units]);
        cell = forget * cell + input * candidate;
        hidden = output * tanhf(cell);
    }
    gates[0] = input;
    gates[units] = forget;
    gates[2 * units] = candidate;
    gates[3 * units] = output;
    after[unit] = hidden;
    after[step.to_cell + unit] = cell;
}

// `carried` is a packed state. It arrives as the whole gradient of the state after the step, and leaves as
// that of the state before it, but for the share that goes through the recurrent weight.
KERNEL lstm_step_grad(float* dgates, float* carried, const float* dbefore, const float* before, const float* after,
                      const float* gates, TimeStep step) {
    const u64 unit = global_thread(), units = step.units, count = step.batch * units;
    if (unit >= count) return;
    gates += step.first_gate(unit);
    dgates += step.first_gate(unit);
    float dhidden = carried[unit], dcell = carried[count + unit];
    if (step.skips(unit)) {
        dgates[0] = dgates[units] = dgates[2 * units] = dgates[3 * units] = 0;
    } else {
        const float input = gates[0], forget = gates[units], candidate = gates[2 * units], output = gates[3 * units];
        const float squashed = tanhf(after[step.to_cell + unit]);
        dcell += dhidden * output * (1 - squashed * squashed);
        dgates[0] = dcell * candidate * input * (1 - input);
        dgates[units] = dcell * before[step.to_cell + unit] * forget * (1 - forget);
        dgates[2 * units] = dcell * input * (1 - candidate * candidate);
        dgates[3 * units] = dhidden * squashed * output * (1 - output);
        dhidden = 0;
        dcell *= forget;
    }
    carried[unit] = dhidden + dbefore[unit];
    carried[count + unit] = dcell + dbefore[step.to_cell + unit];
}
