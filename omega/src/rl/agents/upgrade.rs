//! Agents' checkpoints from the first release, which had no parts `trainer.*`.

use omega::Result;
use omega::report::History;
use omega::train::Checkpoint;
use serde_json::{Map, Value};

pub(super) fn upgrade(checkpoint: &mut Checkpoint) -> Result<()> {
    if checkpoint.has("trainer.plan") || !checkpoint.has("settings") {
        return Ok(());
    }
    // They read `agent: Ppo, batch: 64, clip_norm: inf`.
    let text = checkpoint.text("settings")?;
    let named = text.split(", ").filter_map(|setting| setting.split_once(": "));
    let settings: Map<_, _> =
        named.map(|(name, value)| (name.into(), value.parse().unwrap_or_else(|_| value.into()))).collect();
    let history = History::from_state(checkpoint.get("history"))?;
    let best = history.series("val_return").iter().max_by(|a, b| a.1.total_cmp(&b.1));
    let (step, score) = best.copied().unwrap_or((0, f64::NEG_INFINITY));
    checkpoint
        .put_text("trainer.plan", &Value::Object(settings).to_string())
        .put_numbers("trainer.best_score", &[-score])
        .put_counts("trainer.stopping", &[step, 0, 0]);
    Ok(())
}
