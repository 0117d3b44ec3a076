//! Choosing one set of NVIDIA's libraries for the process, and saying what to install where there is none.
//!
//! NVRTC comes first, since it must suit both the driver and the GPUs. The others are of its major release of CUDA,
//! and from its installation if that has them.

mod driver;
mod loading;
mod places;

pub(crate) use driver::{architectures, has_driver};
pub(crate) use loading::{Loaded, Unfit};

use super::nvrtc::Nvrtc;
use super::switch;
use crate::{CudaLibrary, Error, Result, notes};
use loading::file_name;
use places::Installation;
use std::sync::{LazyLock, Once};

/// A release of CUDA, as major and minor number.
pub(super) type Version = (i32, i32);

const OLDEST: i32 = 12;

/// The newest major release that omega knows. It uses a later one if the driver does.
const NEWEST: i32 = 13;

#[derive(Clone, Copy)]
pub(super) struct Versions {
    /// The newest CUDA that the driver supports.
    pub driver: Version,
}

/// The search for one library.
#[derive(Default)]
struct Search {
    chosen: Option<Loaded>,
    /// Each copy that is of no use, with the reason.
    passed_over: Vec<String>,
}

#[derive(Default)]
struct Set {
    /// The functions of the chosen NVRTC.
    compiler: Option<Nvrtc>,
    nvrtc: Search,
    cublas: Search,
}

static INSTALLATIONS: LazyLock<Vec<Installation>> = LazyLock::new(places::installations);

static SET: LazyLock<Set> = LazyLock::new(Set::choose);

static CUDNN: LazyLock<Search> = LazyLock::new(|| {
    let mut search = Search::default();
    if uses_cudnn() {
        let copies = copies(&[file_name("cudnn", "9"), file_name("cudnn_graph", "9")], &SET.preferred());
        search.take_first(copies, &|copy| copy.load_cudnn(SET.major(), architectures().unwrap_or_default()));
    }
    search
});

static NCCL: LazyLock<Search> = LazyLock::new(|| {
    let mut search = Search::default();
    search.take_first(copies(&[file_name("nccl", "2")], &SET.preferred()), &Loaded::load_nccl);
    search
});

fn uses_cudnn() -> bool {
    switch("OMEGA_CUDNN").unwrap_or(true)
}

/// The copies that have a file of one of these `names`, with those of the installations `first` in front.
fn copies(names: &[String], first: &[usize]) -> Vec<Loaded> {
    let (mut copies, mut seen) = (Vec::new(), Vec::new());
    for number in first.iter().copied().chain(0..INSTALLATIONS.len()) {
        let Installation { folders, is_guessed } = &INSTALLATIONS[number];
        for folder in folders {
            // Without its links, the folder cannot be swapped once it has been checked.
            let real = folder.canonicalize().ok().filter(|_| cfg!(unix)).unwrap_or_else(|| folder.clone());
            if seen.contains(&(real.clone(), false)) || seen.contains(&(real.clone(), *is_guessed)) {
                continue;
            }
            let file = names.iter().map(|name| real.join(name)).find(|file| file.is_file());
            copies.extend(file.map(|file| Loaded::new(file, number, *is_guessed)));
            seen.push((real, *is_guessed));
        }
    }
    copies
}

impl Search {
    fn take_first(
        &mut self,
        copies: Vec<Loaded>,
        load: &dyn Fn(&mut Loaded) -> std::result::Result<(), Unfit>,
    ) {
        for mut copy in copies {
            match load(&mut copy) {
                Ok(()) => return self.chosen = Some(copy),
                Err(reason) => self.pass_over(&copy, &reason),
            }
        }
    }

    fn pass_over(&mut self, copy: &Loaded, reason: &str) {
        let line = format!("{} {reason}", copy.path.display());
        if !self.passed_over.contains(&line) {
            self.passed_over.push(line);
        }
    }

    /// Why there is none, and the cure.
    fn problem(&self, name: &str) -> String {
        let (release, searched) = (SET.major(), places::ONLY);
        let package = match (name, release) {
            ("NVRTC", OLDEST) => "nvidia-cuda-nvrtc-cu12 nvidia-cublas-cu12".into(),
            ("NVRTC", _) => format!("\"nvidia-cuda-nvrtc=={release}.*\" \"nvidia-cublas=={release}.*\""),
            ("cuBLAS", OLDEST) => "nvidia-cublas-cu12".into(),
            ("cuBLAS", _) => format!("\"nvidia-cublas=={release}.*\""),
            ("cuDNN", OLDEST) if has_old_gpu() => "\"nvidia-cudnn-cu12==9.10.*\"".into(),
            _ => format!("nvidia-{}-cu{release}", name.to_lowercase()),
        };
        let cause = match &self.passed_over[..] {
            [] => format!("{name} for CUDA {release} was not found"),
            reasons => format!("no {name} can be used: {}", reasons.join("; ")),
        };
        let otherwise = if places::is_restricted() {
            format!("and list its folder, as an absolute path, in {searched}, or unset that")
        } else {
            format!("or list the folders of NVIDIA's libraries in {searched}")
        };
        format!("{cause}; install it with `pip install {package}`, {otherwise}")
    }

    fn get(&self, name: &str) -> Result<&Loaded> {
        self.chosen.as_ref().ok_or_else(|| Error::Device(self.problem(name)))
    }

    fn describe(&self, name: &'static str) -> CudaLibrary {
        let chosen = self.chosen.as_ref();
        CudaLibrary {
            name,
            version: chosen.map(|copy| copy.version.clone()),
            path: chosen.map(|copy| copy.path.clone()),
            problem: chosen.is_none().then(|| self.problem(name)),
            passed_over: self.passed_over.clone(),
        }
    }
}

/// CUDA 13 dropped the GPUs before compute capability 7.5.
fn has_old_gpu() -> bool {
    architectures().is_ok_and(|all| all.iter().any(|&architecture| architecture < 75))
}

impl Set {
    /// The first NVRTC that has a cuBLAS and makes machine code for every GPU. Failing that, the one that serves
    /// the most GPUs.
    fn choose() -> Self {
        let (mut set, gpus) = (Self::default(), architectures().unwrap_or_default());
        let newest = driver::version().map_or(NEWEST, |(major, _)| major.max(NEWEST)) + 1;
        let mut found = Vec::new();
        for major in (OLDEST..=newest).rev() {
            let copies = copies(&[file_name("nvrtc", &major.to_string())], &[]);
            found.extend(copies.into_iter().map(|copy| (major, copy)));
        }
        let mut second_best: Vec<([usize; 2], Nvrtc, Loaded)> = Vec::new();
        for installation in 0..INSTALLATIONS.len() {
            for (major, mut copy) in found.extract_if(.., |(_, copy)| copy.installation == installation) {
                match fitness(&mut copy, major, gpus) {
                    Err(reason) => set.nvrtc.pass_over(&copy, &reason),
                    Ok((score, nvrtc)) if score != [gpus.len(); 2] => {
                        let place = second_best.partition_point(|(other, ..)| *other >= score);
                        second_best.insert(place, (score, nvrtc, copy));
                    }
                    Ok((_, nvrtc)) => set.complete(nvrtc, copy),
                }
                if set.cublas.chosen.is_some() {
                    return set;
                }
            }
        }
        for (_, nvrtc, copy) in second_best {
            if set.cublas.chosen.is_none() {
                set.complete(nvrtc, copy);
            }
        }
        set
    }

    /// Looks for a cuBLAS to go with an NVRTC. While there is none, the first NVRTC stays, to name what is missing.
    fn complete(&mut self, nvrtc: Nvrtc, copy: Loaded) {
        let major = nvrtc.version.0;
        let mut copies = copies(&[file_name("cublas", &major.to_string())], &[copy.installation]);
        if let Some(beside) = copies.iter().position(|other| other.path.parent() == copy.path.parent()) {
            copies[..=beside].rotate_right(1);
        }
        self.cublas.take_first(copies, &|copy| copy.load_cublas(major));
        if self.cublas.chosen.is_some() || self.compiler.is_none() {
            if let Some(first) = self.nvrtc.chosen.replace(copy) {
                self.nvrtc.pass_over(&first, "has no cuBLAS of its release of CUDA");
            }
            self.compiler = Some(nvrtc);
        }
    }

    /// The major release of CUDA that is in use, or else the one to install.
    fn major(&self) -> i32 {
        let supported = driver::version().map_or(NEWEST, |(major, _)| major.clamp(OLDEST, NEWEST));
        self.compiler.as_ref().map_or(if has_old_gpu() { OLDEST } else { supported }, |nvrtc| nvrtc.version.0)
    }

    /// Where to look first for an optional library: in the folders that the user lists, and then beside cuBLAS.
    fn preferred(&self) -> [usize; 2] {
        [0, self.cublas.chosen.as_ref().map_or(0, |copy| copy.installation)]
    }
}

/// Loads an NVRTC, and tells how many of the `gpus` it serves at all, and how many with machine code.
fn fitness(copy: &mut Loaded, major: i32, gpus: &[u32]) -> std::result::Result<([usize; 2], Nvrtc), Unfit> {
    let driver = driver::version();
    if let Some((supported, minor)) = driver.filter(|&(supported, _)| supported < major) {
        return Err(format!("needs a newer driver than this one, which supports CUDA {supported}.{minor}"));
    }
    let version = copy.load_nvrtc(major)?;
    let nvrtc = Nvrtc::new(copy, version, driver)?;
    let targets: Vec<_> = gpus.iter().filter_map(|&gpu| nvrtc.target(gpu)).collect();
    if let ([], [gpu, ..]) = (&targets[..], gpus) {
        return Err(cannot_compile(*gpu));
    }
    Ok(([targets.len(), targets.iter().filter(|target| !target.is_ptx).count()], nvrtc))
}

fn cannot_compile(architecture: u32) -> Unfit {
    format!("cannot compile for compute capability {}.{}", architecture / 10, architecture % 10)
}

/// Checks that there are libraries for a GPU of this architecture, and says once if cuDNN is passed over.
pub(super) fn load(architecture: u32) -> Result<Versions> {
    let copy = SET.nvrtc.get("NVRTC")?;
    SET.cublas.get("cuBLAS")?;
    if nvrtc().target(architecture).is_none() {
        return Err(Error::Device(format!(
            "{} was chosen for this machine's other GPUs, and {}; hide those with CUDA_VISIBLE_DEVICES",
            copy.path.display(),
            cannot_compile(architecture)
        )));
    }
    static NOTED: Once = Once::new();
    if CUDNN.chosen.is_none() && !CUDNN.passed_over.is_empty() {
        NOTED.call_once(|| {
            notes::write(&format!("convolutions may be slower, as {}", CUDNN.problem("cuDNN")))
        });
    }
    Ok(Versions { driver: driver::version().expect("the driver has told the architecture") })
}

pub(super) fn nvrtc() -> &'static Nvrtc {
    SET.compiler.as_ref().expect("no GPU opens without NVRTC")
}

/// With cuBLASLt.
pub(super) fn cublas() -> &'static Loaded {
    SET.cublas.chosen.as_ref().expect("no GPU opens without cuBLAS")
}

/// `None` also if `OMEGA_CUDNN=0`.
pub(crate) fn cudnn() -> Option<&'static Loaded> {
    CUDNN.chosen.as_ref()
}

pub(crate) fn nccl() -> Result<&'static Loaded> {
    NCCL.get("NCCL")
}

/// All that a kernel's results may depend on, besides its source and the GPU.
pub(crate) fn fingerprint() -> String {
    let versions =
        [&SET.nvrtc, &SET.cublas, &CUDNN].map(|search| search.chosen.as_ref().map(|copy| &copy.version));
    format!("{:?} {versions:?}", driver::version())
}

/// It loads NCCL too.
pub(crate) fn describe() -> Vec<CudaLibrary> {
    let mut cudnn = CUDNN.describe("cuDNN");
    if !uses_cudnn() {
        cudnn.problem = Some("OMEGA_CUDNN=0 turns it off".into());
    } else if !has_driver() && cudnn.passed_over.iter().any(|reason| reason.contains("libcuda.so")) {
        cudnn.problem = Some("it is installed, and loads only with a driver".into());
    }
    let mut cublas = Search::default();
    if SET.compiler.is_none() {
        // Without NVRTC there was no search for it.
        let major = SET.major();
        cublas.take_first(copies(&[file_name("cublas", &major.to_string())], &[]), &|copy| {
            copy.load_cublas(major)
        });
    }
    let cublas = if SET.compiler.is_none() { &cublas } else { &SET.cublas };
    vec![
        driver::describe(),
        SET.nvrtc.describe("NVRTC"),
        cublas.describe("cuBLAS"),
        cudnn,
        NCCL.describe("NCCL"),
    ]
}
