//! Reads the CPU use, memory use and status of the wrapped processes from the operating system.

use std::{
    collections::{HashMap, HashSet},
    time::Instant,
};

use nix::unistd::{Pid, getpgid};
use serde::Serialize;
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

/// The sum over a process tree, as a heartbeat's `metrics`.
#[derive(Serialize)]
pub struct Usage {
    /// CPU use since the previous reading, so absent from a process's first reading. 100 is one whole core.
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_percent: Option<f64>,
    /// Resident memory, in MiB.
    memory_mb: f64,
    processes: usize,
}

pub struct UsageMeter {
    system: System,
    last: Option<Reading>,
}

/// The CPU time that each process had used, in milliseconds. sysinfo's own percentage is no use
/// here: it reads zero for the whole first interval of a new process.
struct Reading {
    leader: Pid,
    at: Instant,
    cpu_time: HashMap<sysinfo::Pid, u64>,
}

impl Reading {
    fn cpu_percent_since(&self, earlier: &Self) -> f64 {
        let used =
            |(pid, total): (_, &u64)| total.saturating_sub(earlier.cpu_time.get(pid).copied().unwrap_or(0));
        let milliseconds: u64 = self.cpu_time.iter().map(used).sum();
        milliseconds as f64 / 10.0 / (self.at - earlier.at).as_secs_f64()
    }
}

impl UsageMeter {
    pub fn new() -> Result<Self, sysinfo::Error> {
        Ok(Self { system: System::new()?, last: None })
    }

    /// Sums usage over the leader, its descendants, and orphaned members of its group. `None` if none of them is
    /// alive.
    pub fn read(&mut self, leader: Pid) -> Option<Usage> {
        let wanted = ProcessRefreshKind::nothing().with_cpu().with_memory().without_tasks();
        self.system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        let mut children: HashMap<_, Vec<&Process>> = HashMap::new();
        for process in self.system.processes().values() {
            children.entry(process.parent()).or_default().push(process);
        }
        let mut tree: Vec<&Process> = group(&self.system, leader).collect();
        let mut seen: HashSet<_> = tree.iter().map(|process| process.pid()).collect();
        let mut next = 0;
        while let Some(parent) = tree.get(next).map(|process| process.pid()) {
            tree.extend(
                children
                    .get(&Some(parent))
                    .into_iter()
                    .flatten()
                    .filter(|child| is_alive(child) && seen.insert(child.pid())),
            );
            next += 1;
        }

        let rounded = |value: f64| (value * 10.0).round() / 10.0;
        let bytes: u64 = tree.iter().map(|process| process.memory()).sum();
        let cpu_time = tree.iter().map(|process| (process.pid(), process.accumulated_cpu_time())).collect();
        let reading = Reading { leader, at: Instant::now(), cpu_time };
        let earlier = self.last.take().filter(|earlier| earlier.leader == leader);
        let cpu_percent = earlier.map(|earlier| rounded(reading.cpu_percent_since(&earlier)));
        self.last = Some(reading);
        (!tree.is_empty()).then(|| Usage {
            cpu_percent,
            memory_mb: rounded(bytes as f64 / f64::from(1 << 20)),
            processes: tree.len(),
        })
    }
}

/// Whether any process of the group is alive. Assumes so if processes cannot be listed, so that the group gets its
/// whole grace period.
pub fn group_is_alive(leader: Pid) -> bool {
    snapshot(ProcessesToUpdate::All).is_none_or(|system| group(&system, leader).next().is_some())
}

pub fn is_stopped(pid: Pid) -> bool {
    let pid = sysinfo::Pid::from_u32(pid.as_raw().cast_unsigned());
    let status =
        snapshot(ProcessesToUpdate::Some(&[pid])).and_then(|system| Some(system.process(pid)?.status()));
    status == Some(ProcessStatus::Stop)
}

fn snapshot(which: ProcessesToUpdate<'_>) -> Option<System> {
    let mut system = System::new().ok()?;
    system.refresh_processes_specifics(which, true, ProcessRefreshKind::nothing().without_tasks());
    Some(system)
}

fn group(system: &System, leader: Pid) -> impl Iterator<Item = &Process> {
    system.processes().values().filter(move |process| {
        let pid = Pid::from_raw(process.pid().as_u32().cast_signed());
        is_alive(process) && (pid == leader || getpgid(Some(pid)) == Ok(leader))
    })
}

fn is_alive(process: &Process) -> bool {
    !matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead)
}
