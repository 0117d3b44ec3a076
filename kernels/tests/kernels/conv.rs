use crate::products::*;
use crate::support::*;
use omega_kernels::ops::conv::{Conv, Window, conv, conv_input_grad, conv_weight_grad};
use omega_kernels::ops::matmul::Epilogue;
use omega_kernels::{DType, Precision};

#[derive(Clone, Copy, Debug)]
struct Case {
    batch: usize,
    /// In and out, for each group.
    channels: [usize; 2],
    input: [usize; 2],
    kernel: [usize; 2],
    conv: Conv,
}

impl Case {
    fn new(
        batch: usize,
        channels: [usize; 2],
        input: [usize; 2],
        [kernel, stride, padding]: [usize; 3],
    ) -> Self {
        let window = Window { stride: [stride; 2], padding: [padding; 2], dilation: [1; 2] };
        Self { batch, channels, input, kernel: [kernel; 2], conv: Conv { window, groups: 1 } }
    }

    fn in_groups(mut self, groups: usize) -> Self {
        self.conv.groups = groups;
        self
    }

    /// The output and the two gradients, from the definition. All are channels-last here.
    fn expected(&self, x: &Plain, weight: &Plain, dy: &Plain) -> [Plain; 3] {
        let [mut y, mut dx, mut dweight] = [dy, x, weight].map(|like| Plain::full(&like.dims, 0.0));
        let (Window { stride, padding, dilation }, [inputs, outputs]) = (self.conv.window, self.channels);
        for_each_index(&dy.dims[..3], |pixel, place| {
            for_each_index(&self.kernel, |tap, offset| {
                let [row, column] = [0, 1]
                    .map(|i| (place[1 + i] * stride[i] + offset[i] * dilation[i]).wrapping_sub(padding[i]));
                if row >= self.input[0] || column >= self.input[1] {
                    return;
                }
                let source = line_of(x, &[place[0], row, column]).start;
                for channel in 0..dy.dims[3] {
                    let (out, read) = (pixel * dy.dims[3] + channel, source + channel / outputs * inputs);
                    let taps = (channel * self.kernel[0] * self.kernel[1] + tap) * inputs;
                    let (xs, weights) = (&x.values[read..read + inputs], &weight.values[taps..taps + inputs]);
                    y.values[out] += dot(xs, weights);
                    add_scaled(&mut dx.values[read..], dy.values[out], weights);
                    add_scaled(&mut dweight.values[taps..], dy.values[out], xs);
                }
            });
        });
        [y, dx, dweight]
    }

    /// Makes the data, and gives a check of all three passes on it.
    fn checker(self, rng: &mut Rng) -> impl Fn() + Sync + use<> {
        self.checker_in(precisions(), rng)
    }

    /// The same, for precisions that all round their operands alike.
    fn checker_in(self, precisions: &'static [Precision], rng: &mut Rng) -> impl Fn() + Sync + use<> {
        self.checker_with(precisions, rng, |_, _| {})
    }

    /// The same, where `edit` may change the input, the weight and the output's gradient.
    fn checker_with<Edit: FnOnce(&mut [Plain; 3], &mut Rng)>(
        self,
        precisions: &'static [Precision],
        rng: &mut Rng,
        edit: Edit,
    ) -> impl Fn() + Sync + use<Edit> {
        let [inputs, outputs] = self.channels.map(|channels| channels * self.conv.groups);
        let output = self.conv.window.output(self.input, self.kernel).unwrap();
        let mut plain = [
            [self.batch, self.input[0], self.input[1], inputs],
            [outputs, self.kernel[0], self.kernel[1], self.channels[0]],
            [self.batch, output[0], output[1], outputs],
        ]
        .map(|dims| rng.plain(&dims));
        edit(&mut plain, rng);
        let factors = plain.each_ref().map(|plain| as_factor(plain, precisions[0]));
        let [y, dx, dweight] =
            self.expected(&factors[0], &factors[1], &factors[2]).map(|plain| permuted(&plain, &[0, 3, 1, 2]));
        let [x, weight, dy] =
            plain.map(|plain| rng.view_of(&plain, DType::F32).permute(&[0, 3, 1, 2]).unwrap());
        let epilogue = RandomEpilogue::new(rng, &y.dims, 1);
        let y = epilogue.apply(&y);
        move || {
            for &precision in precisions {
                let run = || {
                    [
                        conv(&x, &weight, self.conv, epilogue.on_device(), precision).unwrap(),
                        conv_input_grad(&dy, &weight, self.conv, self.input, precision).unwrap(),
                        conv_weight_grad(&x, &dy, self.conv, self.kernel, precision).unwrap(),
                    ]
                };
                let wanted = [("output", &y), ("input gradient", &dx), ("weight gradient", &dweight)];
                for ((actual, again), (pass, wanted)) in run().iter().zip(run()).zip(wanted) {
                    assert_sums(actual, wanted, 1.0, precision, (pass, self, epilogue.on_device()));
                    assert_eq!(actual.to_bytes().unwrap(), again.to_bytes().unwrap(), "{pass} of {self:?}");
                }
            }
        }
    }
}

#[test]
fn random_windows_and_groups() {
    for mut rng in cases(160) {
        let mut pair = |choices: &[usize]| [rng.pick(choices), rng.pick(choices)];
        let (kernel, channels) = (pair(&[1, 2, 3, 3, 5]), pair(&[1, 1, 2, 3, 4, 8, 11, 20]));
        let window = Window {
            stride: pair(&[1, 1, 2, 3, 4]),
            padding: pair(&[0, 0, 1, 2, 4]),
            dilation: pair(&[1, 1, 1, 2, 3]),
        };
        let input = [0, 1].map(|i| {
            let reach = window.dilation[i] * (kernel[i] - 1) + 1;
            reach.saturating_sub(2 * window.padding[i]).max(1) + rng.below(8)
        });
        let (channels, groups) =
            if rng.one_in(5) { ([1, 1], rng.between(2, 80)) } else { (channels, rng.pick(&[1, 1, 2, 3])) };
        Case { batch: rng.between(1, 3), channels, input, kernel, conv: Conv { window, groups } }
            .checker(&mut rng)();
    }
}

/// With enough channels, these take Winograd's method on the CPU.
#[test]
fn random_three_by_three_kernels() {
    for mut rng in cases(16) {
        let channels = [(); 2].map(|()| rng.pick(&[16, 19, 24, 32, 37]));
        let mut case =
            Case::new(rng.between(1, 2), channels, [rng.between(3, 12), rng.between(6, 13)], [3, 1, 0]);
        case.conv.window.padding = [rng.below(4), rng.below(3)];
        case.checker(&mut rng)();
    }
}

#[test]
fn layers_large_enough_for_blocks_and_threads() {
    let full = [
        Case::new(3, [17, 24], [27, 38], [3, 1, 1]),
        Case::new(2, [136, 100], [4, 7], [3, 1, 1]),
        Case::new(1, [32, 32], [1, 500], [3, 1, 1]),
        Case::new(1, [3, 32], [45, 40], [7, 2, 3]),
        Case::new(8, [1, 20], [20, 22], [3, 1, 0]),
        Case::new(2, [48, 70], [13, 10], [3, 2, 1]),
        Case::new(1, [300, 270], [5, 6], [1, 2, 0]),
        Case::new(2, [64, 40], [20, 21], [1, 1, 0]),
        Case::new(2, [16, 24], [16, 15], [1, 1, 0]).in_groups(3),
        Case::new(2, [4, 4], [14, 13], [3, 1, 1]).in_groups(8),
        Case::new(2, [1, 1], [14, 15], [3, 1, 1]).in_groups(100),
    ];
    let reduced = [Case::new(1, [3, 16], [14, 12], [7, 2, 3]), Case::new(2, [32, 32], [5, 6], [3, 1, 1])];
    for (seed, case) in sized(&full[..], &reduced).iter().enumerate() {
        on_several_thread_counts(case.checker(&mut Rng(seed as u64)));
    }
}

/// One layer for each method.
#[test]
fn bf16_rounds_the_operands_of_each_pass() {
    let layers = [
        Case::new(2, [3, 20], [9, 11], [5, 2, 2]),
        Case::new(1, [45, 9], [7, 9], [3, 2, 1]),
        Case::new(2, [17, 70], [5, 6], [1, 1, 0]),
        Case::new(1, [32, 32], [8, 9], [3, 1, 1]),
        Case::new(1, [4, 4], [6, 5], [3, 1, 1]).in_groups(8),
        Case::new(2, [1, 1], [6, 7], [3, 1, 1]).in_groups(20),
    ];
    for (seed, case) in layers.iter().enumerate() {
        on_several_thread_counts(case.checker_in(&[Precision::Bf16], &mut Rng(seed as u64)));
    }
}

#[test]
fn cells_that_no_window_covers_get_no_gradient() {
    let ones = |width| Plain::full(&[1, 1, 1, width], 1.0).to_array(DType::F32);
    let settings = Conv { window: Window { stride: [1, 4], ..Window::default() }, groups: 1 };
    let dx = conv_input_grad(&ones(1), &ones(4), settings, [1, 7], Precision::F32).unwrap();
    assert_same(&dx, &Plain::new(&[1, 1, 1, 7], [1.0, 1.0, 1.0, 1.0, 0.0, 0.0, 0.0]), settings);
}

#[test]
fn one_nan_pixel_stays_in_its_group() {
    let mut x = Plain::full(&[1, 32, 8, 8], 1.0);
    *x.at_mut(&[0, 5, 4, 4]) = f64::NAN;
    let [x, weight] = [x, Plain::full(&[32, 2, 3, 3], 1.0)].map(|plain| plain.to_array(DType::F32));
    let settings = Conv { window: Window { padding: [1; 2], ..Window::default() }, groups: 16 };
    let y = conv(&x, &weight, settings, Epilogue::default(), Precision::F32).unwrap();
    assert_eq!(Plain::of(&y).values.iter().filter(|value| value.is_nan()).count(), 18);
}

/// One layer for each method, and for both ways in which Winograd's shares its work.
#[test]
fn a_nan_or_an_infinity_reaches_what_it_does_in_the_formula() {
    let layers = [
        Case::new(2, [3, 20], [9, 11], [5, 2, 2]),
        Case::new(1, [45, 9], [7, 9], [3, 2, 1]),
        Case::new(2, [17, 7], [5, 6], [1, 2, 0]),
        Case::new(1, [35, 37], [8, 11], [3, 1, 1]),
        Case::new(sized(3, 1), [19, 24], [14, 13], [3, 1, 0]),
        Case::new(1, [2, 3], [6, 5], [3, 1, 1]).in_groups(16),
        Case::new(2, [1, 1], [6, 7], [3, 1, 1]).in_groups(20),
    ];
    for (mut rng, case) in cases(84).zip(layers.into_iter().cycle()) {
        let spoil = |[x, weight, dy]: &mut [Plain; 3], rng: &mut Rng| {
            let value = rng.pick(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY]);
            // Whether a weight or a gradient meets the zeros of padding is left open, as it is in PyTorch.
            let is_padded = case.conv.window.padding != [0, 0];
            let plain = match rng.below(3) {
                0 if is_padded => return *dy.at_mut(&[0, 2, 2, rng.below(dy.dims[3])]) = value,
                0 => dy,
                1 if !is_padded => weight,
                _ => x,
            };
            let at = rng.below(plain.values.len());
            plain.values[at] = value;
        };
        let precisions = if rng.one_in(4) { &[Precision::Bf16] } else { &[Precision::F32] };
        on_several_thread_counts(case.checker_with(precisions, &mut rng, spoil));
    }
}

#[test]
fn a_gpu_follows_restored_choices_where_it_can() {
    let (gpu, mut rng) = (device(), Rng(0));
    let check = Case::new(1, [64, 64], [2, 3], [3, 1, 1])
        .checker_in(&precisions()[precisions().len() - 1..], &mut rng);
    let before = gpu.kernel_choices();
    check();
    let chosen = gpu.kernel_choices();
    let keys =
        chosen.lines().filter(|line| !before.contains(line)).map(|line| line.split_once(' ').unwrap().0);
    assert!(if gpu.is_cpu() { chosen.is_empty() } else { keys.clone().count() >= 3 }, "{chosen}");
    let all_as = |name: &str| keys.clone().map(|key| format!("{key} {name}\n")).collect::<String>();
    for (name, is_followed) in [("unfolded.0", true), ("unknown.0", false)] {
        gpu.restore_kernel_choices(&all_as(name));
        check();
        let now = gpu.kernel_choices();
        assert!(all_as(name).lines().all(|line| now.contains(line) == is_followed), "{now}");
    }
}
