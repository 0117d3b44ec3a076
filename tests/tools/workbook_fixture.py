"""Writes the workbook that the table tests read: python tests/tools/workbook_fixture.py"""

from datetime import date, datetime, time
from pathlib import Path

from openpyxl import Workbook

PATH = Path(__file__).parent.parent / "tests/tables/data/sheets.xlsx"
SALES: list[list[object]] = [
    [None, "Sales by town"],
    [],
    [None, "land", "town", "day", "opens", "price", "share", "zip", "paid"],
    [None, "north", 'Ås, "old"', date(2024, 2, 29), time(1, 0, 30), 1.234, 0.25, "007", True],
    [None, None, "сова", datetime.fromisoformat("1999-12-31T23:59:58"), None, "#DIV/0!", 0.5, "12", False],
    [None, "south", None, None, time(0, 1), 250, "=1/4", "13", None],
]


def main() -> None:
    book = Workbook()
    hidden = book.worksheets[0]
    hidden.title, hidden.sheet_state = "Lookup", "hidden"
    hidden.append(["not", "this"])
    book.create_sheet("Blank")
    sales = book.create_sheet("Sales")
    for row in SALES:
        sales.append(row)
    sales.merge_cells("B1:I1")
    sales.merge_cells("B4:B5")
    sales["G4"].number_format = "0%"
    new = book.create_sheet("New rows")
    for cells in (["income", "typed"], [250.125, "250.125"], [800_000, 7]):
        new.append(cells)
    book.active = sales
    book.save(PATH)


if __name__ == "__main__":
    main()
