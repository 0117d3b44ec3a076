//! Where NVIDIA's libraries may lie.
//!
//! They are loaded by their full paths and never from a relative one, so the current directory plays no part.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// Folders whose libraries were probably installed together.
pub(super) struct Installation {
    pub folders: Vec<PathBuf>,
    /// Whether omega thought of it by itself, so that no user or administrator vouches for it.
    pub is_guessed: bool,
}

/// The variable that replaces the search.
pub(super) const ONLY: &str = "OMEGA_CUDA_LIBRARIES";

/// In the order of preference. The first is the user's own list.
pub(super) fn installations() -> Vec<Installation> {
    let mut all = Vec::new();
    let mut add = |is_guessed, mut folders: Vec<PathBuf>| {
        folders.retain(|folder| folder.is_dir());
        all.push(Installation { folders, is_guessed });
    };
    if is_restricted() {
        let within =
            |root: PathBuf| [vec![root.clone()], wheels(&root), python(&root), toolkit(&root)].concat();
        add(false, listed(ONLY).into_iter().flat_map(within).collect());
        return all;
    }
    add(false, listed(if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" }));
    add(true, listed("PYTHONPATH").iter().flat_map(|packages| wheels(packages)).collect());
    let user = env::home_dir().filter(|home| home.is_absolute()).map(|home| home.join(".local"));
    let on_path = listed("PATH").into_iter().filter_map(python_prefix);
    for prefix in listed("VIRTUAL_ENV").into_iter().chain(listed("CONDA_PREFIX")).chain(user).chain(on_path) {
        add(true, python(&prefix));
    }
    for root in [listed("CUDA_HOME"), listed("CUDA_PATH")].concat() {
        add(true, toolkit(&root));
    }
    if cfg!(windows) {
        add(
            false,
            env::current_exe().iter().filter_map(|program| program.parent()).map(Into::into).collect(),
        );
    } else {
        add(false, known_to_ldconfig());
        for root in [children(Path::new("/usr/local"), "cuda"), vec!["/opt/cuda".into()]].concat() {
            add(true, toolkit(&root));
        }
    }
    all
}

pub(super) fn is_restricted() -> bool {
    env::var_os(ONLY).is_some_and(|value| !value.is_empty())
}

/// The absolute paths in a variable.
fn listed(variable: &str) -> Vec<PathBuf> {
    env::split_paths(&env::var_os(variable).unwrap_or_default()).filter(|path| path.is_absolute()).collect()
}

/// The entries of `folder` whose names start so, in order.
fn children(folder: &Path, start: &str) -> Vec<PathBuf> {
    let mut found = std::collections::BTreeSet::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(start) {
            found.insert(entry.path());
        }
    }
    found.into_iter().collect()
}

/// The environment that a folder of `PATH` may belong to.
fn python_prefix(folder: PathBuf) -> Option<PathBuf> {
    if cfg!(windows) && !folder.ends_with("Scripts") {
        // Any user can make a folder in `C:\`, the parent of `C:\Windows`.
        return folder.join("python.exe").is_file().then_some(folder);
    }
    folder.parent().map(Into::into)
}

/// Where pip and conda put the libraries in an environment.
fn python(prefix: &Path) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    let versions = if cfg!(windows) {
        vec![prefix.join("Lib"), prefix.into()]
    } else {
        children(&prefix.join("lib"), "python3")
    };
    for version in versions {
        folders.extend(
            [wheels(&version.join("site-packages")), wheels(&version.join("dist-packages"))].concat(),
        );
    }
    if prefix.join("conda-meta").is_dir() {
        folders.extend(toolkit(&prefix.join(if cfg!(windows) { "Library" } else { "" })));
    }
    folders
}

/// NVIDIA's packages in a folder of Python's, and PyTorch, which has its own copies on Windows.
fn wheels(packages: &Path) -> Vec<PathBuf> {
    let mut folders = vec![packages.join("torch").join("lib")];
    for package in children(&packages.join("nvidia"), "") {
        folders.extend(toolkit(&package));
    }
    folders
}

fn toolkit(root: &Path) -> Vec<PathBuf> {
    let inside: &[&str] = if cfg!(windows) { &["bin", r"bin\x64", r"bin\x86_64"] } else { &["lib64", "lib"] };
    inside.iter().map(|folder| root.join(folder)).collect()
}

/// The folders of NVIDIA's libraries in the system's cache, whose paths are strings that end in NUL.
fn known_to_ldconfig() -> Vec<PathBuf> {
    let cache = fs::read("/etc/ld.so.cache").unwrap_or_default();
    let mut folders = Vec::new();
    for text in String::from_utf8_lossy(&cache).split('\0').filter(|text| text.starts_with('/')) {
        let Some((folder, name)) = text.rsplit_once('/') else { continue };
        let is_nvidias =
            ["libnvrtc", "libcublas", "libcudnn", "libnccl"].iter().any(|own| name.starts_with(own));
        if is_nvidias && !folders.iter().any(|known| known == Path::new(folder)) {
            folders.push(folder.into());
        }
    }
    folders
}

/// The first file or folder on the way to `path`, links followed, that another user than root could change.
#[cfg(unix)]
pub(super) fn open_to_others(path: &Path) -> Option<PathBuf> {
    use std::os::unix::fs::MetadataExt;
    // SAFETY: they have no preconditions.
    let (user, group) = unsafe { (libc::geteuid(), libc::getegid()) };
    let Ok(path) = path.canonicalize() else { return Some(path.into()) };
    let is_safe = |part: &Path| {
        let Ok(about) = part.metadata() else { return false };
        // A group with the user's own number is by custom that user's alone.
        let is_private_group = about.gid() == 0 || (about.gid() == group && group == user);
        let others_write = about.mode() & if is_private_group { 0o002 } else { 0o022 } != 0;
        // In a sticky folder, such as `/tmp`, they can add entries but not replace one.
        let is_sticky = about.mode() & 0o1000 != 0 && part != path;
        [0, user].contains(&about.uid()) && (is_sticky || !others_write)
    };
    path.ancestors().find(|part| !is_safe(part)).map(Into::into)
}

/// Windows has no such test, so nothing is guessed there but what the user's own variables lead to.
#[cfg(not(unix))]
pub(super) fn open_to_others(_: &Path) -> Option<PathBuf> {
    None
}
