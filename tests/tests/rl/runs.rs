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
use omega::train::{Checkpoint, Checkpoints};

use crate::{Mlp, assert_refused, stored};

network! {
    /// Its passes draw random numbers, and it has buffers.
    struct Noisy: [Batch, 4] -> [Batch, 2] {
        fc: Linear<_, 8>, norm: BatchNorm1d<_>, Relu, Dropout(p = 0.2), out: Linear<_, 2>,
    }
}

fn dqn() -> impl Agent {
    let optimizer: Box<dyn Optimizer> = Box::new(Adam::new(1e-2));
    let agent = Dqn::new(CartPole::new(), Noisy::new(), optimizer).buffer(50).batch(8).warmup(10);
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
    assert_refused(table().train(resumed().seed(5)), "is from another run: `seed` is 0 there but 5 here");
    assert_refused(ppo().train(resumed()), r#"`agent` is "QLearning" there but "Ppo" here"#);
    let in_maze = |maze: Maze| QLearning::new(maze, 0.5).exploration(1.0, 0.2, 100);
    assert_refused(
        in_maze(Maze::default()).discount(0.5).train(resumed()),
        "`discount` is 0.99 there but 0.5 here",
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

/// The first release wrote the settings as one text, and no parts `trainer.*`.
#[test]
fn every_agent_resumes_from_the_first_releases_layout() {
    fn check<A: Agent>(agent: impl Fn() -> A, settings: &str) {
        let folder = tempfile::tempdir().unwrap();
        let (folder, path) = (folder.path(), folder.path().join("step-00000090.safetensors"));
        let resumed = |steps| run(steps).checkpoints(Checkpoints::new(folder).resume(true).keep(1));
        outcome(agent(), resumed(90), folder);
        let (new, mut old) = (Checkpoint::load(&path).unwrap(), Checkpoint::new(90));
        let parts =
            "history best episodes episode_seeds episodes_started model target optimizer optimizer.lr";
        for part in parts.split(' ').chain(["experience", "outcomes"]) {
            old.put(part, new.get(part));
        }
        let text = format!("agent: {settings}, seed: 0, validate: 2 episodes every 40, keep_best: true");
        old.put_text("settings", &text).save(&path).unwrap();
        assert_refused(agent().train(resumed(200).seed(1)), "`seed` is 0 there but 1 here");
        assert!(outcome(agent(), resumed(200), folder) == outcome(agent(), run(200), folder));
    }
    check(
        dqn,
        "Dqn, buffer: 50, batch: 8, warmup: 10, train_every: 4, updates: 1, discount: 0.99, double: true, \
         clip_norm: 10.0, target_every: 9, tau: 0.5, exploration: 1 to 0.2 over 100 steps",
    );
    check(
        reinforce,
        "Reinforce, episodes: 2, discount: 0.99, entropy_weight: 0.0, standardize: true, clip_norm: inf",
    );
    check(table, "QLearning, discount: 0.99, exploration: 1 to 0.2 over 100 steps, initial_value: 0.0");
}

#[test]
fn a_refused_checkpoint_changes_no_weight_and_leaves_no_lock() {
    let folder = tempfile::tempdir().unwrap();
    let resumed = || run(60).checkpoints(Checkpoints::new(folder.path()).resume(true));
    Reinforce::new(CartPole::new(), Mlp::<4, 2>::new(), Adam::new(1e-2)).train(resumed()).unwrap();
    let mut agent = Reinforce::new(CartPole::new(), Mlp::<4, 2>::seeded(3), Sgd::new(1e-2));
    assert_refused(agent.train(resumed()), "exp_avg");
    assert_eq!(agent.network().fc.weight.value().to_vec(), Mlp::<4, 2>::seeded(3).fc.weight.value().to_vec());
    assert!(!folder.path().join(".lock").exists());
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
    assert!(
        output.status.success() && notes.matches("note: this run was saved on 1 threads").count() == 1,
        "{notes}"
    );
    assert!(notes.contains("resumes on 3 threads"), "{notes}");
}
