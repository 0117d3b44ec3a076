//! `rl`.

use std::fs;

use crate::{report, run};

const RL: &str = env!("CARGO_BIN_EXE_rl");

#[test]
fn the_maze_is_solved_drawn_and_saved() {
    let out = tempfile::tempdir().unwrap();
    let solved =
        report(RL, &["maze", "--agent", "q-learning", "--json", "--out", out.path().to_str().unwrap()]);
    assert!(solved["mean_return"] == 9.93 && solved["moves"] == 8, "{solved}");
    assert_eq!(solved["path"].as_str().unwrap().matches(['^', '>']).count(), 7);
    assert!(["maze.svg", "returns.svg", "history.csv"].iter().all(|name| out.path().join(name).exists()));
    let saved = out.path().join("agent.safetensors");
    let loaded = report(RL, &["--json", "maze", "--agent", "q-learning", "--load", saved.to_str().unwrap()]);
    assert_eq!(loaded["path"], solved["path"]);

    let drawing = out.path().join("maze.txt");
    fs::write(&drawing, "S.\n.").unwrap();
    let refused = run(RL, &["maze", "--maze", drawing.to_str().unwrap()]);
    assert_eq!(refused.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("maze.txt: the row on line 2 is 1 wide"));
}

#[test]
fn each_control_task_reports_a_mean_return() {
    for (task, returns) in [
        (&["cartpole", "--agent", "dqn"][..], 8.0..=500.0),
        (&["cartpole", "--agent", "reinforce"], 8.0..=500.0),
        (&["cartpole", "--agent", "ppo"], 8.0..=500.0),
        (&["pendulum"], -2000.0..=0.0),
    ] {
        let report = report(RL, &[task, &["--steps", "64", "--no-validation", "--json"]].concat());
        assert!(
            returns.contains(&report["mean_return"].as_f64().unwrap()) && report["episodes"] == 100,
            "{report}"
        );
    }
}

#[test]
fn thompson_sampling_has_less_regret_than_a_fixed_epsilon() {
    let out = tempfile::tempdir().unwrap();
    let args = ["bandit", "--pulls", "2000", "--runs", "5", "--json", "--out", out.path().to_str().unwrap()];
    let report = report(RL, &args);
    let late = |agent: &str| report[agent]["regret_in_second_half"].as_f64().unwrap();
    assert!(
        3.0 * late("thompson") < late("epsilon_greedy") && late("ucb") < late("epsilon_greedy"),
        "{report}"
    );
    assert!(["regret.svg", "best_share.svg"].iter().all(|name| out.path().join(name).exists()));
}
