"""Writes the Parquet files that the table tests read: python tests/tools/parquet_fixture.py"""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

PATH = Path(__file__).parent.parent / "tests/tables/data/kinds.parquet"
CODECS = ["snappy", "gzip", "zstd", "lz4"]


def with_gap(first: object, last: object, kind: pa.DataType) -> pa.Array:
    return pa.array([first, None, last], kind)


def write_lists() -> None:
    columns = {
        "vector": with_gap([0.5, None], [2, 3], pa.list_(pa.float32())),
        "ragged": with_gap([1, None, 3], [], pa.list_(pa.int64())),
        "tags": with_gap(['a "b"', "c"], ["d", "e"], pa.list_(pa.string())),
        "nested": with_gap([[1, 2], [], None, [3]], [[4]], pa.list_(pa.list_(pa.int32()))),
        "counts": with_gap([("x", 1), ("y", 2)], [("z", 3)], pa.map_(pa.string(), pa.int32())),
        "label": pa.array([1, 2, 3]),
    }
    pq.write_table(pa.table(columns), PATH.with_name("lists.parquet"), row_group_size=2, store_schema=False)


def main() -> None:
    write_lists()
    stamps = datetime.fromtimestamp(1e9 + 0.5, UTC), datetime.fromtimestamp(0, UTC)
    columns = {
        "bool": with_gap(True, False, pa.bool_()),
        "i8": with_gap(-128, 127, pa.int8()),
        "u32": with_gap(2**32 - 1, 0, pa.uint32()),
        "i64": with_gap(-(2**63), 2**53 + 1, pa.int64()),
        "u64": with_gap(1, 2**64 - 1, pa.uint64()),
        "f16": with_gap(-1.5, 65504, pa.float32()).cast(pa.float16()),
        "f32": with_gap(0.25, float("inf"), pa.float32()),
        "f64": with_gap(-0.0, 0.1, pa.float64()),
        "decimal": with_gap(Decimal("-12.34"), Decimal("0.05"), pa.decimal128(20, 2)),
        "text": with_gap("007", "сова", pa.string()),
        "category": with_gap("NA", "NA", pa.string()).dictionary_encode(),
        "date": with_gap(date(1969, 12, 31), date(2024, 2, 29), pa.date32()),
        "stamp": with_gap(*stamps, pa.timestamp("ns", "UTC")),
        "clock": with_gap(time(1, 0, 0, 250_000), time(0), pa.time64("us")),
        "nothing": pa.nulls(3),
        "point": with_gap({"x": 1}, {"x": None}, pa.struct([("x", pa.int32())])),
        "required": pa.array([1, 2, 3]),
        "list": with_gap([1, 2], [], pa.list_(pa.int32())),
    }
    schema = pa.schema(pa.field(name, cells.type, name != "required") for name, cells in columns.items())
    pq.write_table(
        pa.table(columns, schema),
        PATH,
        row_group_size=2,
        compression={name: CODECS[at % len(CODECS)] for at, name in enumerate(columns)},
        store_schema=False,
        write_statistics=False,
        write_page_checksum=True,
    )


if __name__ == "__main__":
    main()
