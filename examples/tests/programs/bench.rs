use crate::report;

const BENCH: &str = env!("CARGO_BIN_EXE_bench");

#[test]
fn bench_reports_one_line() {
    for workload in ["tiny", "mlp", "lstm", "narrow"] {
        let report = report(BENCH, &[workload, "--seconds", "0"]);
        assert_eq!(report["workload"], workload);
        assert!(report["median_ms"].is_number());
        assert!(report["ceiling_gflops"].as_f64().unwrap() > 0.0);
        assert_eq!(report["peak_rss_mb"].is_number(), cfg!(target_os = "linux"));
    }
}
