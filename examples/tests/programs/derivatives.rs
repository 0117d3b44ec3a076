use crate::report;

#[test]
fn a_gradient_penalty_holds_the_critic_to_the_true_distance() {
    let report = report(env!("CARGO_BIN_EXE_gradient_penalty"), &["--json", "--steps", "150"]);
    assert!((report["distance"].as_f64().unwrap() - 2.0).abs() < 0.25, "{report}");
    assert!((report["mean_slope"].as_f64().unwrap() - 1.0).abs() < 0.1, "{report}");
}

#[test]
fn a_network_solves_the_oscillators_equation() {
    let report = report(env!("CARGO_BIN_EXE_oscillator"), &["--json", "--steps", "1000"]);
    assert!(report["max_error"].as_f64().unwrap() < 0.05, "{report}");
}
