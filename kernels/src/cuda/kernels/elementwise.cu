// One function of ops/functions.rs on elements of T. The macro OF_ONE, OF_TWO or TEST holds its formula.
// The result is stored as OUT, and the operands as LEFT and RIGHT.
#include "functions.cuh"
#include "walk.cuh"

#ifdef OF_ONE
DEVICE T formula(T x, [[maybe_unused]] T first, [[maybe_unused]] T second) { return OF_ONE; }

KERNEL unary(Walk walk, Operand out, Operand x, f64 first, f64 second) {
    const T settings[2] = {T(first), T(second)};
    map<OUT>(walk, out, [=](T x) { return formula(x, settings[0], settings[1]); }, Input<LEFT>{x});
}
#endif

#ifdef OF_TWO
DEVICE T formula(T a, T b, [[maybe_unused]] T first, [[maybe_unused]] T second, [[maybe_unused]] Fault* fault) {
    return OF_TWO;
}

KERNEL binary(Walk walk, Operand out, Operand a, Operand b, f64 first, f64 second, Fault* fault) {
    const T settings[2] = {T(first), T(second)};
    const auto function = [=](T a, T b) { return formula(a, b, settings[0], settings[1], fault); };
    map<OUT>(walk, out, function, Input<LEFT>{a}, Input<RIGHT>{b});
}
#endif

#ifdef TEST
KERNEL compare(Walk walk, Operand out, Operand a, Operand b) {
    map<bool>(walk, out, [](T a, T b) { return TEST; }, Input<T>{a}, Input<T>{b});
}
#endif
