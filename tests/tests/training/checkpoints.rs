use std::fs;

use omega::Result;
use omega::io::load_tensors;
use omega::prelude::*;
use omega::train::Checkpoint;

use crate::assert_says;

pub fn of_a_later_format(mut bytes: Vec<u8>) -> Vec<u8> {
    let at = bytes.windows(9).position(|window| window == b"version=1").unwrap();
    bytes[at + 8] = b'3';
    bytes
}

fn small() -> Checkpoint {
    let mut checkpoint = Checkpoint::new(12);
    checkpoint.put_model("model", &Linear::<2, 1>::new()).put_text("note", "crc32=é");
    checkpoint
        .put_numbers("numbers", &[-0.0, f64::INFINITY])
        .put_counts("counts", &[u64::MAX])
        .put_counts("none", &[]);
    checkpoint
}

#[test]
fn every_part_comes_back_and_the_file_is_plain_safetensors() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/checkpoint");
    small().save(&path)?;
    let loaded = Checkpoint::load(&path)?;
    assert_eq!(
        (loaded.step(), loaded.text("note")?, loaded.counts("counts")?),
        (12, "crc32=é".into(), vec![u64::MAX])
    );
    assert_eq!(format!("{:?} {:?}", loaded.numbers("numbers")?, loaded.counts("none")?), "[-0.0, inf] []");
    assert_eq!(
        load_tensors(&path)?["model/weight"].to_vec::<f32>(),
        Linear::<2, 1>::new().weight.value().to_vec()
    );
    assert_says(loaded.numbers("counts").unwrap_err(), &["new/checkpoint", "no list of f64 named `counts`"]);
    Ok(())
}

#[test]
fn any_flipped_byte_and_any_cut_is_refused_by_name() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("victim");
    small().save(&path)?;
    let sound = fs::read(&path).unwrap();
    let refused = |bytes: &[u8], parts: &[&str]| {
        fs::write(&path, bytes).unwrap();
        assert_says(Checkpoint::load(&path).unwrap_err(), parts);
    };
    for at in 0..sound.len() {
        for flip in [0x01, 0x20, 0xff] {
            let mut bytes = sound.clone();
            bytes[at] ^= flip;
            refused(&bytes, &["victim"]);
        }
        refused(&sound[..at], &["victim", "cut off"]);
    }
    refused(&of_a_later_format(sound), &["victim", "format 3", "up to format 2"]);

    Linear::<2, 1>::new().save(&path)?;
    assert_says(Checkpoint::load(&path).unwrap_err(), &["victim", "is not a checkpoint"]);
    Ok(())
}

#[test]
fn a_killed_writers_file_is_swept_and_a_live_ones_is_not() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(".omega-dead.partial"), "half").unwrap();
    let live = fs::File::create(folder.path().join(".omega-live.partial")).unwrap();
    live.lock().unwrap();
    small().save(folder.path().join("checkpoint"))?;
    assert_eq!(crate::names(folder.path()), [".omega-live.partial", "checkpoint"]);
    Ok(())
}
