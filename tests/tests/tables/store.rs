//! Every value comes back exactly, through every encoding, edit and reload.

use std::collections::HashSet;

use omega::Random;
use omega::data::table::{Column, Encoding, Kind, Table, Value};

const CHUNK: usize = 1 << 14;

type Draw = fn(&mut Random, &'static [String]) -> Value<'static>;

const ODD_FLOATS: [f64; 12] = [
    -0.0,
    0.0,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::MAX,
    f64::MIN,
    5e-324,
    1e-40,
    0.1 + 0.2,
    9007199254740992.0,
    -9007199254740994.0,
    f64::NAN,
];
const ODD_INTEGERS: [i64; 8] = [i64::MIN, i64::MAX, i64::MIN + 1, -1, -2, 0, (1 << 53) + 1, u32::MAX as i64];

/// Families of values, each of which leads to another encoding.
const FAMILIES: [(Kind, Draw); 19] = [
    (Kind::Number, |_, _| Value::Number(std::f64::consts::PI)),
    (Kind::Number, |r, _| Value::Number(r.below(2) as f64)),
    (Kind::Number, |r, _| Value::Number((r.below(256) as f64 - 100.0) / 10.0)),
    (Kind::Number, |r, _| Value::Number(r.below(65_536) as f64 / 1e3)),
    (Kind::Number, |r, _| Value::Number((r.below(1 << 32) as f64 + 1e12) / 1e6)),
    (Kind::Number, |r, _| Value::Number((r.uniform() as f32).into())),
    (Kind::Number, |r, _| Value::Number(f64::from_bits(r.bits()))),
    (Kind::Number, |r, _| Value::Number(f64::from_bits(u64::MAX - r.below(6) as u64))),
    (Kind::Number, |r, _| Value::Number(ODD_FLOATS[r.below(ODD_FLOATS.len())])),
    (Kind::Integer, |r, _| Value::Integer(i64::MAX - r.below(256) as i64)),
    (Kind::Integer, |r, _| Value::Integer(i64::MIN + r.below(65_536) as i64)),
    (Kind::Integer, |r, _| Value::Integer(r.below(1 << 32) as i64 - 7)),
    (Kind::Integer, |r, _| Value::Integer(r.bits() as i64)),
    (Kind::Integer, |r, _| Value::Integer(ODD_INTEGERS[r.below(ODD_INTEGERS.len())])),
    (Kind::Bool, |r, _| Value::Bool(r.chance(0.5))),
    (Kind::Time, |r, _| Value::Time(r.below(1 << 31) as f64)),
    (Kind::Text, |r, words| Value::Text(&words[r.below(3)])),
    (Kind::Text, |r, words| Value::Text(&words[r.below(100)])),
    (Kind::Text, |r, words| Value::Text(&words[r.below(words.len())])),
];

/// Unlike `==`, this tells the zeros and the NaNs apart.
fn is_same(a: Value<'_>, b: Value<'_>) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) | (Value::Time(a), Value::Time(b)) => a.to_bits() == b.to_bits(),
        _ => a == b,
    }
}

#[track_caller]
fn assert_holds(table: &Table, expected: &[Vec<Value<'_>>]) {
    for (column, expected) in table.columns().iter().zip(expected) {
        assert_eq!(column.len(), expected.len());
        for (row, (got, &wanted)) in column.values().zip(expected).enumerate() {
            assert!(is_same(got, wanted), "{column:?}, row {row}: {got:?} for {wanted:?}");
        }
    }
}

/// Builds, edits, saves and reloads columns of `rows` rows, and gives the encodings that they began in.
fn exercise(
    random: &mut Random,
    rows: usize,
    families: &[(Kind, Draw)],
    gaps: &[(f64, f64)],
) -> Vec<Encoding> {
    let words = (0..1000).map(|number| format!("wörd {number}")).collect::<Vec<_>>().leak();
    let folder = tempfile::tempdir().unwrap();
    let (mut columns, mut expected) = (Vec::new(), Vec::new());
    for (&(kind, draw), &(missing, zeros)) in
        families.iter().flat_map(|family| gaps.iter().map(move |gaps| (family, gaps)))
    {
        let cell = |_| match kind {
            _ if random.chance(missing) => Value::Missing,
            Kind::Number if random.chance(zeros) => Value::Number(0.0),
            Kind::Integer if random.chance(zeros) => Value::Integer(0),
            _ => draw(random, words),
        };
        let values: Vec<_> = (0..rows).map(cell).collect();
        columns.push(Column::new(columns.len().to_string(), kind, values.iter().copied()).unwrap());
        expected.push(values);
    }
    let encodings = columns.iter().flat_map(Column::encodings).collect();
    let mut table = Table::new(columns).unwrap();
    for _ in 0..2 {
        let (copy, copied) = (table.clone(), expected.clone());
        for (at, values) in expected.iter_mut().enumerate() {
            let (own, name) = (families[at / gaps.len()], at.to_string());
            for edit in 0..6 {
                let alike: Vec<_> = FAMILIES.iter().filter(|family| family.0 == own.0).collect();
                let (row, draw) =
                    (random.below(rows), if edit < 5 { own.1 } else { alike[random.below(alike.len())].1 });
                values[row] = if random.chance(0.2) { Value::Missing } else { draw(random, words) };
                table.set(row, &name, values[row]).unwrap();
            }
        }
        assert_holds(&copy, &copied);
        assert_holds(&table, &expected);
        table.save(folder.path().join("table")).unwrap();
        table = Table::read(folder.path().join("table")).unwrap();
    }
    assert_holds(&table, &expected);
    encodings
}

#[test]
fn values_come_back_through_every_encoding_edit_and_reload() {
    let (mut random, mut seen) = (Random::new(0), HashSet::new());
    let gaps = [(0.0, 0.0), (0.2, 0.1), (0.95, 0.2), (0.0, 0.95), (0.02, 0.95), (1.0, 0.0)];
    for rows in [1, 2, 9, 65, 500] {
        seen.extend(exercise(&mut random, rows, &FAMILIES, &gaps));
    }
    use Encoding::*;
    let sized = [1, 2, 4].into_iter().flat_map(|bytes| [Biased(bytes), Decimal(bytes)]);
    for encoding in
        sized.chain([Constant, Bits, Codes(1), Codes(2), I64, F32, F64, SparseZero, SparseMissing])
    {
        assert!(seen.contains(&encoding), "{encoding:?} was never chosen");
    }
}

#[test]
fn values_come_back_across_chunks() {
    let families = [FAMILIES[2], FAMILIES[18]];
    assert_eq!(exercise(&mut Random::new(1), CHUNK + 300, &families, &[(0.02, 0.9)]).len(), 4);
}

fn encoding<'a>(kind: Kind, values: impl IntoIterator<Item = impl Into<Value<'a>>>) -> Encoding {
    Column::new("x", kind, values).unwrap().encodings()[0]
}

#[test]
fn each_chunk_takes_the_smallest_encoding() {
    assert_eq!(encoding(Kind::Number, [-0.0; 9]), Encoding::Constant);
    assert_eq!(encoding(Kind::Bool, [Some(true), None, Some(false)]), Encoding::Bits);
    assert_eq!(encoding(Kind::Integer, 1000..1256), Encoding::Biased(1));
    assert_eq!(encoding(Kind::Integer, (1000..1255).map(Some).chain([None])), Encoding::Biased(1));
    assert_eq!(encoding(Kind::Integer, (1000..1256).map(Some).chain([None])), Encoding::Biased(2));
    assert_eq!(encoding(Kind::Number, [1e15, 1e15 + 70_000.0]), Encoding::Biased(4));
    assert_eq!(encoding(Kind::Number, [5.1, 4.9, 7.0]), Encoding::Decimal(1));
    assert_eq!(encoding(Kind::Number, [0.1f32, 0.7]), Encoding::F32);
    assert_eq!(encoding(Kind::Number, [-0.0, 1.0]), Encoding::F32);
    assert_eq!(encoding(Kind::Number, [0.1 + 0.2, 1.0]), Encoding::F64);
    let mixed = Column::new(
        "x",
        Kind::Integer,
        (0..2 * CHUNK as i64).map(|row| if row < CHUNK as i64 { 7 } else { row }),
    );
    assert_eq!(mixed.unwrap().encodings(), [Encoding::Constant, Encoding::Biased(2)]);
}

#[test]
fn an_edit_encodes_afresh_only_when_the_value_does_not_fit() {
    let mut column = Column::new("x", Kind::Integer, [1, 2, 60_000]).unwrap();
    column.set(2, 3).unwrap();
    assert_eq!(column.encodings(), [Encoding::Biased(2)], "encoding afresh would have given bits");
    column.set(0, Value::Missing).unwrap();
    assert_eq!(column.encodings(), [Encoding::Bits]);
    let error = column.set(0, 0.5).unwrap_err().to_string();
    assert_eq!(error, "cannot set row 0 of `x`: a column of kind integer cannot hold Number(0.5)");
    assert!(Column::new("x", Kind::Number, [(1i64 << 53) + 1]).is_err());
}

#[test]
fn absent_zeros_and_absent_missing_cells_never_mix() {
    for (usual, other, sparse) in
        [(Some(0.0), None, Encoding::SparseZero), (None, Some(0.0), Encoding::SparseMissing)]
    {
        let mut column =
            Column::new("x", Kind::Number, (0..1000).map(|row| if row == 5 { Some(2.5) } else { usual }))
                .unwrap();
        column.set(6, other).unwrap();
        assert_eq!(column.encodings(), [sparse]);
        assert_eq!([5, 6, 7].map(|row| column.get(row).number()), [Some(2.5), other, usual]);
    }
}

#[test]
fn a_column_that_is_one_percent_non_zero_takes_under_three_percent() {
    let (mut random, rows) = (Random::new(2), 100_000);
    let values = (0..rows).map(|row| if row % 100 == 7 { random.uniform() } else { 0.0 });
    let size = Column::new("x", Kind::Number, values).unwrap().size();
    assert!(size * 100 < 3 * rows * size_of::<f32>(), "{size} bytes, even against dense f32");
}

#[test]
fn columns_must_agree_in_length_and_differ_in_name() {
    let column = |name, rows| Column::new(name, Kind::Integer, 0..rows).unwrap();
    assert_eq!(
        Table::new([column("a", 2), column("b", 1)]).unwrap_err().to_string(),
        "`b` has 1 row, but `a` has 2"
    );
    assert_eq!(
        Table::new([column("a", 2), column("a", 2)]).unwrap_err().to_string(),
        "two columns are named `a`"
    );
}
