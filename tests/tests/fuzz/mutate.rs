//! Random changes to a file. Lengths and checksums are made right again, so that a change gets past them.

use omega::Random;

const NUMBERS: &str = "0 -1 255 65536 2147483648 4294967295 9223372036854775807 -9223372036854775808 \
    18446744073709551616 1e308 1e-320 -0.0 1e999999999999 NaN null true \"\" [] {}";

const MARKS: [&str; 24] = [
    "\"", "\"\"", "'", ",", ";", "\t", "\n", "\r", " ", "\0", "\\", ".", "-", "+", ":", "/", "%", "(", ")",
    "é", "−", "中", "🙂", "\u{feff}",
];

const WORDS: [u64; 8] = [0, 1, 1 << 31, u32::MAX as u64, 1 << 40, 1 << 63, u64::MAX >> 1, u64::MAX];

fn pick<T: Copy>(items: &[T], random: &mut Random) -> T {
    items[random.below(items.len())]
}

/// One change, and often some more.
fn repeat(sound: &[u8], random: &mut Random, change: impl Fn(&mut Vec<u8>, usize, &mut Random)) -> Vec<u8> {
    let mut bytes = sound.to_vec();
    loop {
        change(&mut bytes, random.below(sound.len()), random);
        if random.chance(0.6) {
            return bytes;
        }
    }
}

fn overwrite(bytes: &mut [u8], at: usize, random: &mut Random) {
    let (word, width) = (pick(&WORDS, random), pick(&[1, 2, 4, 8], random));
    let new = pick(&[word.to_le_bytes(), word.to_be_bytes(), random.bits().to_le_bytes()], random);
    bytes.iter_mut().skip(at - at % width).zip(&new[..width]).for_each(|(old, &new)| *old = new);
}

fn edit(bytes: &mut Vec<u8>, at: usize, random: &mut Random) {
    let at = at.min(bytes.len());
    let span = at..bytes.len().min(at + (1 << random.below(7)));
    let after = |start: usize, is_digit: bool| {
        (start..bytes.len()).find(|&at| bytes[at].is_ascii_digit() == is_digit).unwrap_or(bytes.len())
    };
    let digits = after(at, true)..after(after(at, true), false);
    let (old, new) = match random.below(10) {
        0 => return overwrite(bytes, at, random),
        1 => return bytes.truncate(at),
        2 | 3 => (span, Vec::new()),
        4 => (at..at, bytes[span].repeat(1 << random.below(9))),
        5 | 6 => (at..at, pick(&MARKS, random).into()),
        _ => (digits, pick(&Vec::from_iter(NUMBERS.split(' ')), random).into()),
    };
    bytes.splice(old, new);
}

pub fn anywhere(sound: &[u8], random: &mut Random) -> Vec<u8> {
    repeat(sound, random, edit)
}

fn in_place(sound: &[u8], random: &mut Random) -> Vec<u8> {
    repeat(sound, random, |bytes, at, random| overwrite(bytes, at, random))
}

/// A file whose text header follows its length, which takes `width` bytes from `start`.
fn framed(sound: &[u8], [start, width]: [usize; 2], random: &mut Random) -> Vec<u8> {
    let len = sound[start..][..width].iter().rfold(0, |len, &byte| len << 8 | usize::from(byte));
    let (header, body) = sound[start + width..].split_at(len);
    let (header, body) = match random.below(5) {
        0 => return anywhere(sound, random),
        1 | 2 => (anywhere(header, random), body.to_vec()),
        _ => (header.to_vec(), in_place(body, random)),
    };
    [&sound[..start], &header.len().to_le_bytes()[..width], &header, &body].concat()
}

pub fn npy(sound: &[u8], random: &mut Random) -> Vec<u8> {
    framed(sound, [8, 2], random)
}

pub fn safetensors(sound: &[u8], random: &mut Random) -> Vec<u8> {
    framed(sound, [0, 8], random)
}

fn crc32(bytes: &[u8]) -> u32 {
    let mut checksum = flate2::Crc::new();
    checksum.update(bytes);
    checksum.sum()
}

pub fn checkpoint(sound: &[u8], random: &mut Random) -> Vec<u8> {
    let mut bytes = safetensors(sound, random);
    if let Some(at) = bytes.windows(14).position(|window| window.starts_with(b"crc32=")) {
        let digits = at + 6..at + 14;
        bytes[digits.clone()].fill(b'0');
        let checksum = format!("{:08x}", crc32(&bytes));
        bytes[digits].copy_from_slice(checksum.as_bytes());
    }
    bytes
}

pub fn table(sound: &[u8], random: &mut Random) -> Vec<u8> {
    let bytes = in_place(&sound[..sound.len() - 4], random);
    [&bytes[..], &crc32(&bytes).to_le_bytes()].concat()
}
