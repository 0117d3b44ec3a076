//! Checking that the replicas have one model, and giving them one set of values.

use super::Replica;
use super::group::{Group, Payload};
use crate::Result;
use crate::io::tensors;
use crate::module::{DynModule, State};

/// Small tensors travel together, until they make this many bytes.
const MESSAGE_BYTES: usize = 16 << 20;

impl Replica {
    /// Gives every replica's parameters, frozen ones too, the values of replica 0's.
    pub fn broadcast_params(&self, model: &dyn DynModule) -> Result<()> {
        let params = model.named_params();
        let named: Vec<_> = params.iter().map(|(name, param)| (name.as_str(), State::Param(param))).collect();
        self.0.broadcast_state("`broadcast_params`", &named)
    }

    /// Gives every replica's buffers, such as batch norm's running averages, the values of replica 0's.
    pub fn broadcast_buffers(&self, model: &dyn DynModule) -> Result<()> {
        let buffers = model.named_buffers();
        let named: Vec<_> =
            buffers.iter().map(|(name, buffer)| (name.as_str(), State::Buffer(buffer))).collect();
        self.0.broadcast_state("`broadcast_buffers`", &named)
    }
}

impl Group {
    fn broadcast_state(&self, label: &str, named: &[(&str, State<'_>)]) -> Result<()> {
        if self.count == 1 {
            return Ok(());
        }
        let describe = |(name, state): &(&str, State<'_>)| {
            format!("`{name}` {:?} of {}", state.stored().dims(), state.dtype())
        };
        self.agree_on_model(label, &named.iter().map(describe).collect::<Vec<_>>())?;
        let (mut waiting, mut bytes) = (Vec::new(), 0);
        for (at, &(_, state)) in named.iter().enumerate() {
            waiting.push(state);
            bytes += state.stored().len() * state.dtype().size();
            if bytes >= MESSAGE_BYTES || at + 1 == named.len() {
                self.broadcast_values(label, &waiting)?;
                (waiting, bytes) = (Vec::new(), 0);
            }
        }
        Ok(())
    }

    /// The tensors travel as safetensors, each as replica 0 stores it.
    fn broadcast_values(&self, label: &str, states: &[State<'_>]) -> Result<()> {
        let names: Vec<_> = (0..states.len()).map(|at| at.to_string()).collect();
        let bytes = self.bytes_of_first(label, || {
            let (stored, mut bytes) = (Vec::from_iter(states.iter().map(|state| state.stored())), Vec::new());
            tensors::encode(label.as_ref(), names.iter().zip(&stored).collect(), None, &mut |more| {
                bytes.extend_from_slice(more);
                Ok(())
            })?;
            Ok(bytes)
        })?;
        if self.rank == 0 {
            return Ok(());
        }
        let sent = tensors::decode_all(label.as_ref(), &bytes)?;
        for (name, state) in names.iter().zip(states) {
            state.store(state.to_stored(&sent[name])?);
        }
        Ok(())
    }

    /// Fails on every replica unless all describe the same tensors, and names the first that differs.
    pub(super) fn agree_on_model(&self, label: &str, tensors: &[String]) -> Result<()> {
        let own = Payload::from(tensors.join("\n").as_bytes());
        let payloads = self.exchange(label, |_| own.clone())?;
        let Some(rank) = payloads.iter().position(|payload| payload.bytes != payloads[0].bytes) else {
            return Ok(());
        };
        let texts = [0, rank].map(|rank| String::from_utf8_lossy(&payloads[rank].bytes));
        let [first, other] = texts.each_ref().map(|text| text.lines().chain(["nothing more"]));
        let (first, other) = first.zip(other).find(|(first, other)| first != other).unwrap_or_default();
        Err(self.fail(format!(
            "the replicas' models differ: replica 0 has {first} where replica {rank} has {other}"
        )))
    }
}
