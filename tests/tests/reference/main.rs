//! omega against values from outside it: PyTorch in float64, finite differences and hand calculations.
//!
//! `OMEGA_TEST_DEVICE=cuda` runs the tests on a GPU (add `-- --test-threads=1`), and `OMEGA_TEST_SMALL=1`
//! leaves out the slow ones. The stored values are embedded, so the binary runs anywhere. To make them again,
//! run `python -m reference FAMILY` in `tests/tools`.

mod attention;
mod basic_layers;
mod edge_cases;
mod experts;
mod image_layers;
mod initializers;
mod levels;
mod misuse;
mod optim;
mod recurrent;
mod sequence_models;
mod support;
mod table;
mod tape;
mod transformer;
mod typed;
