//! Sharing a machine's cores between the processes of an MPI job.

use std::num::NonZero;
use std::{env, thread};

use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};

/// The most cores that a process's affinity can name.
const CORES: usize = 1024;

/// For each core, 1 if a process may run on it.
type Allowed = [u8; CORES];

/// How many threads this process should compute on. `machine` holds the processes on its machine, which all call this.
pub(super) fn share(machine: &SimpleCommunicator) -> usize {
    let everyone = || {
        let mut all = vec![[0; CORES]; machine.size() as usize];
        machine.all_gather_into(&affinity::own()[..], all.as_flattened_mut());
        all
    };
    affinity::undo_default_binding(&everyone());
    let own = affinity::own();
    let overlaps = |other: &&Allowed| own.iter().zip(*other).any(|(own, other)| own & other != 0);
    let sharers = everyone().iter().filter(overlaps).count().max(1);
    let asked = env::var("RAYON_NUM_THREADS").ok().and_then(|text| text.parse::<NonZero<usize>>().ok());
    asked.map_or_else(
        || (thread::available_parallelism().map_or(1, NonZero::get) / sharers).max(1),
        NonZero::get,
    )
}

#[cfg(target_os = "linux")]
mod affinity {
    use rustix::process::getppid;
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    use super::{Allowed, CORES};

    /// How Open MPI passes on `--bind-to`, `--map-by`, `--cpu-set` and `--rankfile`.
    const CHOICES: [&str; 4] = [
        "OMPI_MCA_hwloc_base_binding_policy",
        "OMPI_MCA_rmaps_base_mapping_policy",
        "OMPI_MCA_hwloc_base_cpu_set",
        "OMPI_MCA_orte_rankfile",
    ];

    fn allows(set: &CpuSet, core: usize) -> bool {
        core < CpuSet::MAX_CPU && set.is_set(core)
    }

    pub fn own() -> Allowed {
        sched_getaffinity(None)
            .map_or([1; CORES], |set| std::array::from_fn(|core| allows(&set, core).into()))
    }

    /// Left to itself, Open MPI binds each process to one core or socket, and may leave most of a machine idle.
    /// This gives the calling thread, and those that it starts, all the cores that the launcher has.
    pub fn undo_default_binding(everyone: &[Allowed]) {
        let is_set = |name: &str| std::env::var_os(name).is_some();
        if !is_set("OMPI_MCA_orte_bound_at_launch") || CHOICES.into_iter().any(is_set) {
            return;
        }
        let Ok(launcher) = sched_getaffinity(getppid()) else { return };
        let is_idle = |core| allows(&launcher, core) && everyone.iter().all(|allowed| allowed[core] == 0);
        if (0..CORES).any(is_idle) {
            // If the system refuses, the job is only slower.
            _ = sched_setaffinity(None, &launcher);
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod affinity {
    use super::{Allowed, CORES};

    pub fn own() -> Allowed {
        [1; CORES]
    }

    pub fn undo_default_binding(_: &[Allowed]) {}
}
