//! What the tests share.

/// The samples of the manual, as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;

    #[doc = include_str!("../../docs/tour.md")]
    struct Tour;

    #[doc = include_str!("../../docs/walkthrough.md")]
    struct Walkthrough;

    #[doc = include_str!("../../docs/shapes.md")]
    struct Shapes;

    #[doc = include_str!("../../docs/models.md")]
    struct Models;

    #[doc = include_str!("../../docs/adding-an-op.md")]
    struct AddingAnOp;

    #[doc = include_str!("../../docs/extending.md")]
    struct Extending;

    #[doc = include_str!("../../docs/autodiff.md")]
    struct Autodiff;

    #[doc = include_str!("../../docs/layers.md")]
    struct Layers;

    #[doc = include_str!("../../docs/precision.md")]
    struct Precision;

    #[doc = include_str!("../../docs/vision.md")]
    struct Vision;

    #[doc = include_str!("../../docs/generative.md")]
    struct Generative;

    #[doc = include_str!("../../docs/clusters.md")]
    struct Clusters;

    #[doc = include_str!("../../docs/onnx.md")]
    struct Onnx;

    #[doc = include_str!("../../docs/gpu.md")]
    struct Gpu;

    #[doc = include_str!("../../docs/optimizers.md")]
    struct Optimizers;

    #[doc = include_str!("../../docs/images.md")]
    struct Images;

    #[doc = include_str!("../../docs/detection.md")]
    struct Detection;

    #[doc = include_str!("../../docs/text.md")]
    struct Text;

    #[doc = include_str!("../../docs/files.md")]
    struct Files;

    #[doc = include_str!("../../docs/metrics.md")]
    struct Metrics;

    #[doc = include_str!("../../docs/inspecting.md")]
    struct Inspecting;

    #[doc = include_str!("../../docs/language-models.md")]
    struct LanguageModels;

    #[doc = include_str!("../../docs/pretrained.md")]
    struct Pretrained;

    #[cfg(feature = "encoders")]
    #[doc = include_str!("../../docs/encoders.md")]
    struct Encoders;

    #[cfg(feature = "quantized")]
    #[doc = include_str!("../../docs/quantization.md")]
    struct Quantization;

    #[doc = include_str!("../../docs/tables.md")]
    struct Tables;

    #[doc = include_str!("../../docs/table-formats.md")]
    struct TableFormats;

    #[doc = include_str!("../../docs/training.md")]
    struct Training;

    #[doc = include_str!("../../docs/reinforcement-learning.md")]
    struct ReinforcementLearning;
}
