//! What all agents' runs share: seeds, files, checkpoints and validation.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::rc::Rc;

use omega::Result;
use omega::optim::LinearLr;
use omega::prelude::*;
use omega::report::History;
use omega::rl::{
    Agent, CartPole, Discrete, Dqn, Environment, Maze, Pendulum, Ppo, QLearning, Reinforce, Run, Step,
    TimeLimit,
};
use omega::train::Checkpoints;

use crate::{Mlp, assert_refused, stored};

network! {
    /// Its passes draw random numbers, and it has buffers.
    struct Noisy: [Batch, 4] -> [Batch, 2] {
        fc: Linear<_, 8>, norm: BatchNorm1d<_>, Relu, Dropout(p = 0.2), out: Linear<_, 2>,
    }
}

fn dqn() -> impl Agent {
    let agent = Dqn::new(CartPole::new(), Noisy::new(), Adam::new(1e-2)).buffer(50).batch(8).warmup(10);
    agent.target_every(9).tau(0.5).exploration(1.0, 0.2, 100)
}

fn reinforce() -> impl Agent {
    Reinforce::new(CartPole::new(), Mlp::<4, 2>::new(), Adam::new(1e-2))
        .baseline(Mlp::<4, 1>::new())
        .episodes(2)
}

fn ppo() -> impl Agent {
    let agent = Ppo::new(
        TimeLimit::new(Pendulum::new(), 11),
        Mlp::<3, 1>::new(),
        Mlp::<3, 1>::new(),
        Adam::new(1e-2),
    );
    agent.environments(3).rollout(10).batch(16).epochs(2)
}

fn table() -> impl Agent {
    QLearning::new(Maze::default().time_limit(20), 0.5).exploration(1.0, 0.2, 100)
}

fn run(steps: u64) -> Run {
    Run::new(steps).schedule(LinearLr::new(0.02, 0.001, 200)).validate(40, 2).keep_best().quiet()
}

/// The history, and the bytes that the agent then saves.
fn outcome(mut agent: impl Agent, run: Run, folder: &Path) -> (History, Vec<u8>) {
    let (history, path) = (agent.train(run).unwrap(), folder.join("agent.safetensors"));
    agent.save(&path).unwrap();
    (history, fs::read(path).unwrap())
}

fn is_repeatable<A: Agent>(agent: impl Fn() -> A) {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let straight = outcome(agent(), run(200), folder);
    assert!(straight == outcome(agent(), run(200), folder), "one seed gives one run");
    assert!(straight.1 != outcome(agent(), run(200).seed(1), folder).1, "another seed gives another");

    // The stops fall before any learning, inside episodes and rollouts, and after the ring has turned.
    let checkpoints = || Checkpoints::new(folder.join("checkpoints")).resume(true);
    for steps in [1, 47, 80, 133] {
        outcome(agent(), run(steps).checkpoints(checkpoints()), folder);
    }
    for _ in 0..2 {
        assert!(straight == outcome(agent(), run(200).checkpoints(checkpoints().every(25)), folder));
    }
    // As if it had been killed while it wrote its last checkpoint.
    let files = fs::read_dir(folder.join("checkpoints")).unwrap().map(|entry| entry.unwrap().path());
    fs::write(files.max().unwrap(), "cut off").unwrap();
    assert!(straight == outcome(agent(), run(200).checkpoints(checkpoints()), folder));
}

#[test]
fn a_seed_decides_a_run_however_often_it_is_resumed() {
    is_repeatable(dqn);
    is_repeatable(reinforce);
    is_repeatable(ppo);
    is_repeatable(table);
}

#[test]
fn a_saved_agent_acts_the_same() {
    fn check<A: Agent>(agent: impl Fn() -> A) {
        let folder = tempfile::tempdir().unwrap();
        let (mut trained, mut loaded, path) = (agent(), agent(), folder.path().join("agent.safetensors"));
        let untrained = loaded.evaluate(5, 0).unwrap();
        let mut evaluations = (0..20).map(|seed| {
            trained.train(Run::new(100).seed(seed).quiet()).unwrap();
            trained.evaluate(5, 0).unwrap()
        });
        let expected = evaluations.find(|found| *found != untrained).expect("training changes the actions");
        trained.save(&path).unwrap();
        loaded.load(&path).unwrap();
        assert_eq!(loaded.evaluate(5, 0).unwrap(), expected);
    }
    check(dqn);
    check(reinforce);
    check(ppo);
    check(table);
}

#[test]
fn files_of_other_agents_and_runs_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let resumed = || run(30).checkpoints(Checkpoints::new(folder.path().join("checkpoints")).resume(true));
    outcome(table(), resumed(), folder.path());
    assert_refused(dqn().load(folder.path().join("agent.safetensors")), "`network.fc.weight` is missing");
    assert_refused(
        table().train(resumed().seed(5)),
        "is from a run with `seed: 0`, but this one has `seed: 5`",
    );
    assert_refused(ppo().train(resumed()), "with `agent: QLearning`, but this one has `agent: Ppo`");
    let in_maze = |maze: Maze| QLearning::new(maze, 0.5).exploration(1.0, 0.2, 100);
    assert_refused(
        in_maze(Maze::default()).discount(0.5).train(resumed()),
        "`discount: 0.99`, but this one has `discount: 0.5`",
    );
    assert_refused(in_maze("S..G".parse().unwrap()).train(resumed()), "another environment");

    outcome(ppo(), run(1), folder.path());
    assert_refused(table().load(folder.path().join("agent.safetensors")), "is not a table for 4 actions");
}

#[test]
fn files_of_the_first_release_still_open() {
    let mut agent = QLearning::new(Maze::default(), 0.5);
    agent.load(stored("table.safetensors")).unwrap();
    assert_eq!(agent.play(0).unwrap().actions.len(), 8);

    let folder = tempfile::tempdir().unwrap();
    fs::copy(stored("ppo_checkpoint.safetensors"), folder.path().join("step-00000048.safetensors")).unwrap();
    let history = ppo().train(run(60).checkpoints(Checkpoints::new(folder.path()).resume(true))).unwrap();
    assert_eq!(history.series("loss").iter().map(|point| point.0).collect::<Vec<_>>(), [30, 60]);
}

/// Pays for action 0 in its first 30 steps, and for action 1 in the rest. It logs its seeds.
#[derive(Clone, Default)]
struct Fickle {
    steps: u32,
    seeds: Rc<RefCell<Vec<u64>>>,
}

impl Environment for Fickle {
    type Observation = Discrete<1>;
    type Action = Discrete<2>;

    fn reset(&mut self, seed: u64) -> Result<Discrete<1>> {
        self.seeds.borrow_mut().push(seed);
        Discrete::new(0)
    }

    fn step(&mut self, action: Discrete<2>) -> Result<Step<Discrete<1>>> {
        self.steps += 1;
        let reward = f64::from(action.index() == usize::from(self.steps > 30));
        Ok(Step { observation: Discrete::new(0)?, reward, terminated: true, truncated: false })
    }
}

#[test]
fn validation_keeps_the_best_weights_and_stops_at_its_goal() {
    // Validation plays fresh clones, so it sees the agent unlearn what they pay for.
    let train = |run: Run| {
        let mut agent = QLearning::new(Fickle::default(), 1.0);
        let history = agent.train(run.validate(25, 2).quiet()).unwrap();
        (history.series("val_return").to_vec(), agent.evaluate(1, 0).unwrap().mean())
    };
    assert_eq!(train(Run::new(60)), (vec![(25, 1.0), (50, 0.0), (60, 0.0)], 0.0));
    assert_eq!(train(Run::new(60).keep_best()).1, 1.0);
    assert_eq!(train(Run::new(60).stop_at(1.0)), (vec![(25, 1.0)], 1.0));
}

#[test]
fn training_validation_and_test_episodes_are_all_different() {
    let world = Fickle::default();
    let mut agent = QLearning::new(world.clone(), 1.0);
    let history = agent.train(Run::new(50).validate(25, 10).quiet()).unwrap();
    assert_eq!(history.series("return").len(), 50);
    assert_eq!(agent.evaluate(200, 0).unwrap().lengths, [1; 200]);
    assert_eq!(world.seeds.borrow().iter().collect::<HashSet<_>>().len(), 51 + 10 + 200);
}

#[test]
#[ignore = "the next test runs it, and reads its standard error"]
fn resume_with_other_threads() {
    let folder = tempfile::tempdir().unwrap();
    for (steps, threads) in [(20, 1), (40, 1), (60, 3)] {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let run = Run::new(steps).checkpoints(Checkpoints::new(folder.path()).resume(true)).quiet();
            Reinforce::new(CartPole::new(), Mlp::<4, 2>::new(), Sgd::new(0.01)).train(run).unwrap();
        });
    }
}

#[test]
fn a_run_that_resumes_with_other_threads_says_so() {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let output = command
        .args(["runs::resume_with_other_threads", "--ignored"])
        .env("OMEGA_NOTES", "1")
        .output()
        .unwrap();
    let notes = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && notes.matches("note: the run used 1 threads").count() == 1, "{notes}");
    assert!(notes.contains("resumes with 3 threads"), "{notes}");
}
