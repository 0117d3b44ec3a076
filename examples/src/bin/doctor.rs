//! Tells whether this machine's GPUs are ready for omega, and what to do if they are not.
//!
//! It fails if there is an NVIDIA driver but a GPU does not open or fails a self-check.

use std::process::ExitCode;

use clap::Parser;
use omega::{CudaLibrary, Device};

/// Prints the GPUs, NVIDIA's libraries, the self-checks of the fast paths, and the cure for what is missing
#[derive(Parser)]
struct Args {}

fn main() -> ExitCode {
    Args::parse();
    let libraries = Device::cuda_libraries();
    libraries.iter().for_each(print_library);
    println!();
    if !libraries.iter().any(|library| library.name == "driver" && library.version.is_some()) {
        println!("There is no GPU to use. Everything runs on the CPU.");
        return ExitCode::SUCCESS;
    }
    // If the driver does not start, opening the first GPU says why.
    let count = Device::gpu_count().unwrap_or(1);
    let ready = (0..count).filter(|&number| check_gpu(number)).count();
    println!("\n{ready} of {count} GPU(s) passed every check.");
    if ready == count { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn print_library(library: &CudaLibrary) {
    let (name, version) = (library.name, library.version.as_deref().unwrap_or_default());
    let purpose = match name {
        "cuDNN" => " (optional, for faster convolutions)",
        "NCCL" => " (optional, for OMEGA_NCCL=1)",
        _ => "",
    };
    match (&library.problem, &library.path) {
        (Some(problem), _) => return println!("{name:<7} none{purpose}: {problem}"),
        (None, Some(path)) => println!("{name:<7} {version:<8} {}", path.display()),
        (None, None) => println!("{name:<7} for CUDA {version}"),
    }
    for reason in &library.passed_over {
        println!("        passed over: {reason}");
    }
}

/// Whether it opens and passes every self-check.
fn check_gpu(number: usize) -> bool {
    let (gpu, memory) = match Device::cuda(number).and_then(|gpu| Ok((gpu, gpu.memory()?))) {
        Ok(opened) => opened,
        Err(cause) => {
            println!("cuda:{number}  FAILED to open: {cause}");
            return false;
        }
    };
    let (major, minor) = gpu.compute_capability().unwrap_or_default();
    let (free, total) = memory.map_or((0, 0), |memory| (memory.free >> 20, memory.total >> 20));
    println!("{gpu}  {}, compute capability {major}.{minor}, {free} of {total} MiB free", gpu.name());
    let checks = gpu.self_checks();
    for check in &checks {
        match &check.failure {
            None => println!("        passed  {}", check.name),
            Some(failure) => println!("        FAILED  {}: {failure}", check.name),
        }
    }
    let has_passed = checks.iter().all(|check| check.failure.is_none());
    if !has_passed {
        println!(
            "        omega takes the plain kernel for what fails. Update the libraries, or report this output."
        );
    }
    has_passed
}
