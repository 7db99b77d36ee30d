"""Files as people save them, the limits on them, and what is written."""

import csv
import gzip
import io
import json
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudops import InputError
from fraudops.config.settings import FileOptions, Notation
from fraudops.reading import files, limits, roles, schema

CLEAN = "card,when,amount,shop,fraud\n0042,2025-01-13 10:00,1234.5,Café,1\n4000123412341234567,2025-02-01 09:30,,Bar,0\n"  # noqa: E501
KINDS = {"card": "text", "when": "date", "amount": "number", "shop": "text", "fraud": "label"}
FORMS = {
    "clean": CLEAN.encode(),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16 tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.encode("cp1252"),
    "semicolons": CLEAN.replace(",", ";").replace("1234.5", "1.234,50 €").encode(),
    "dollars": CLEAN.replace("1234.5", '"$1,234.50"').replace(",,", ",NA,").encode(),
    "title and gaps": f"Export\n{CLEAN},,,,\n\n".encode(),
    "mixed line ends": CLEAN.replace("\n", "\r\n  \n", 1).encode(),
    "headers": CLEAN.replace("card,when", " CARD ,When").encode(),
    "words": CLEAN.replace(",1\n", ",Yes\n").replace(",0\n", ",FALSE\n").encode(),
    "day first": CLEAN.replace("2025-01-13", "13/01/2025")
    .replace("2025-02-01", "01/02/2025")
    .encode(),
    "zones": CLEAN.replace(" 10:00", "T11:00+01:00").replace(" 09:30", "T09:30Z").encode(),
    "padded title": f"Export,,,,\nMade:,today,,,\n,,,,\n{CLEAN}".encode(),
    "excel's hint": f"sep=;\n{CLEAN.replace(',', ';')}".encode(),
    "old mac": CLEAN.replace("\n", "\r").rstrip().encode(),
    "index": "".join(f"{n or ''},{row},\n" for n, row in enumerate(CLEAN.splitlines())).encode(),
    "spaced quotes": "".join(
        '"' + row.replace(",", '", "') + '"\n' for row in CLEAN.splitlines()
    ).encode(),
    "ends in separators": CLEAN.replace(",1\n", ",1,\n").replace(",0\n", ",0,\n").encode(),
    "windows euros": CLEAN.replace(",", ";").replace(".5", ",5 €").encode("cp1252"),
    "mac accents": CLEAN.replace("é", "e\u0301").encode(),
}
ROWS = [
    ["0042", datetime(2025, 1, 13, 10), 1234.5, "Café", 1],
    ["4000123412341234567", datetime(2025, 2, 1, 9, 30), None, "Bar", 0],
]


def typed(source, kinds=KINDS, **notation):
    table = schema.conform(files.read_table(source), kinds, Notation(**notation))
    return table.astype(object).where(table.notna(), None).to_numpy().tolist()


def refusal(source, kinds=KINDS):
    with pytest.raises(InputError) as caught:
        typed(source, kinds)
    assert "4111" not in str(caught.value)
    return str(caught.value)


def saved(folder, name, content):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(list(row))
    book.save(content := io.BytesIO())
    return content.getvalue()


def json_lines(rows):
    return "\n".join(json.dumps(dict(zip(KINDS, row, strict=True)), default=str) for row in rows)


def parquet(rows):
    return pd.DataFrame(rows, columns=list(KINDS)).set_index("card").to_parquet()


@pytest.mark.parametrize("form", FORMS)
def test_text_reads_the_same_however_it_was_saved(tmp_path, form):
    assert typed(saved(tmp_path, "a [1].csv", FORMS[form])) == ROWS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.CSV.GZ", lambda: gzip.compress(FORMS["windows"])),
        ("a.zip", lambda: zipped({"in/": "", "in/a.csv": CLEAN, "__MACOSX/._a.csv": "\0"})),
        ("a.jsonl", lambda: json_lines(ROWS)),
        ("a.jsonl.gz", lambda: gzip.compress(json_lines(ROWS).encode("utf-8-sig"))),
        ("a.parquet", lambda: parquet(ROWS)),
        ("a.xlsx", lambda: workbook(notes=[["a", "b"]], all=[["Title"], [], KINDS, *ROWS])),
        ("a.xlsx", lambda: workbook(january=[KINDS, ROWS[0]], february=[KINDS, [], ROWS[1]])),
    ],
)
def test_every_format_reads_the_same(tmp_path, name, content):
    assert typed(saved(tmp_path, name, content())) == ROWS


def test_a_folder_or_a_pattern_is_one_table_in_the_order_of_names(tmp_path):
    saved(tmp_path, "1.csv", FORMS["headers"])
    saved(tmp_path, "2.parquet", parquet([[4000123412341234567, *ROWS[1][1:]]]))
    saved(tmp_path, "3/a.xlsx", workbook(a=[KINDS, ROWS[0]]))
    saved(tmp_path, "_SUCCESS", "")
    assert typed(tmp_path) == [*ROWS, ROWS[1], ROWS[0]]
    assert typed(tmp_path / "[12].*") == [*ROWS, ROWS[1]]
    saved(tmp_path, "4.csv", CLEAN.replace("1234.5", "4111x"))
    assert "'amount', 4.csv, line 2, is not a number" in refusal(tmp_path)
    saved(tmp_path, "4.csv", CLEAN.replace("amount", "sum"))
    assert "1.csv and 4.csv differ in these columns: amount, sum" in refusal(tmp_path)


@settings(max_examples=40)
@given(
    notes=st.lists(st.text('ab ,;"\n', max_size=6).map("x{}x".format), min_size=1, max_size=6),
    gaps=st.lists(st.sampled_from(["", "\n", " \n", "\n\n"]), min_size=7, max_size=7),
    separator=st.sampled_from(",;\t|"),
    title=st.sampled_from(["", "Export\n", "\nExport\n\n"]),
    end=st.sampled_from(["\n", "\r\n"]),
)
def test_every_cell_and_its_line_survive(tmp_path_factory, notes, gaps, separator, title, end):
    text, starts = io.StringIO(), []
    text.write(title)
    for number, note in enumerate(["note", *notes]):
        starts.append(text.getvalue().count("\n") + 1)
        csv.writer(text, delimiter=separator, lineterminator="\n").writerow(["n", note, "z"])
        text.write(gaps[number])
    path = saved(tmp_path_factory.mktemp("t"), "t.csv", text.getvalue().replace("\n", end))
    table = files.read_table(path)
    assert table["note"].tolist() == [note.replace("\n", end) for note in notes]
    assert table.index.tolist() == starts[1:]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", 'Title\n\nx,y\n1,"a\n\nb"\n\n4111x,c\n', "'x', line 8, is not a number"),
        ("t.csv", 'x,y\n1,a\n2,"4111\n3,b\n', "line 3, has a misplaced quote"),
        ("t.csv", 'x,y\n1,"4111\n2,"a"\n3,b\n', "line 2, has a misplaced quote"),
        ("t.csv", "x,y\n1,a\n4111\n", "line 3, has 1 cells, not 2"),
        ("t.csv", "x,y\n1,a,4111\n2,b\n", "line 2, has 3 cells, not 2"),
        ("t.csv", "x,y\n" + "1,a\n" * 30_000 + "1,a,4111\n", "line 30,002, has 3 cells"),
        ("t.jsonl", '{"x": 1}\n\n{"x": "4111x"}', "'x', line 3, is not a number"),
        ("t.jsonl", '{"x": 1}\n{"x": 4111', "line 2, is not a JSON object"),
        ("t.jsonl", '{"x": Infinity}', "line 1, is infinite"),
        ("t.xlsx", workbook(a=[[], ["x", "y"], [1, 2], ["#DIV/0!", 2]]), "row 4, is not a number"),
        ("t.xlsx", "x,y\n4111,2\n", "is not a workbook"),
        ("t.parquet", "x,y\n4111,2\n", "is not Parquet"),
        ("t.zip", "x,y\n4111,2\n", "Can't read t.zip"),
        ("t.zip", zipped({}), "no table"),
        ("t.csv.gz", gzip.compress(b"x,y\n4111,2\n" * 99)[:-12], "Can't read t.csv.gz"),
        ("t.csv", bytes(range(256)) * 9, "is not text"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_damage_is_refused_by_its_place(tmp_path, name, content, message):
    assert message in refusal(saved(tmp_path, name, content), {"x": "number"})


def test_an_id_is_the_same_in_every_format(tmp_path):
    ids, kinds = [4000123412341234567, None, 42], {"card": "text"}
    table = pd.DataFrame({"card": pd.array(ids, "Int64"), "n": 1})
    table.to_parquet(tmp_path / "t.parquet")
    table.to_csv(tmp_path / "t.csv")
    saved(tmp_path, "t.jsonl", "\n".join(json.dumps({"card": card, "n": 1}) for card in ids))
    saved(tmp_path, "t.xlsx", workbook(a=[["card", "n"], [str(ids[0]), 1], [None, 1], [42, 1]]))
    assert typed(tmp_path, kinds) == [["4000123412341234567"], [None], ["42"]] * 4
    stored_as_number = schema.as_number(pd.Series([42, 378282246310005]))
    assert schema.as_text(stored_as_number).tolist() == ["42", "378282246310005"]


def test_a_card_number_that_excel_rounded_is_refused_unless_ignored(tmp_path):
    rows = [["pan", "fraud"], [4111111111111110, 0], [4111111111111120, 1]]
    raw = files.read_table(saved(tmp_path, "t.xlsx", workbook(a=rows)))
    with pytest.raises(InputError, match="'pan', row 2, has lost digits"):
        roles.infer(raw, {})
    assert "ledger won't keep it" in roles.infer(raw, {"ignore": ["pan"]}).notes[0]


def test_a_stored_number_is_never_read_by_the_decimal_mark(tmp_path):
    path = saved(tmp_path, "t.xlsx", workbook(a=[["x", "y"], [1.234, 0], ["1.234", 0]]))
    assert typed(path, {"x": "number"}, decimal="comma") == [[1.234], [1234]]


def test_input_past_a_limit_is_refused(tmp_path):
    wide = ",".join(f"c{n}" for n in range(limits.COLUMNS + 1))
    assert "limit is 5,000" in refusal(saved(tmp_path, "t.csv", f"{wide}\n{wide}\n"))
    assert "limit is 5,000" in refusal(pd.DataFrame(np.zeros((1, limits.COLUMNS + 1))))
    for size in (limits.CELL + 1, 2**25):
        long = saved(tmp_path, "t.csv", CLEAN.replace("Café", "a" * size))
        assert "line 2" in (message := refusal(long)) and "limit of 100,000" in message
    bomb = gzip.compress(b"0" * 10**6) * (limits.SMALL // 10**6 + 20)
    assert "200 times its size" in refusal(saved(tmp_path, "t.csv.gz", bomb))
    bomb = zipped({"t.csv": b"0" * (limits.SMALL + 1)})
    for name in ("t.zip", "t.xlsx"):
        assert "200 times its size" in refusal(saved(tmp_path, name, bomb))
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.truncate(limits.BYTES + 1)
    assert "limit of 8 GB" in refusal(tmp_path / "huge.csv")
    (tmp_path / "huge.csv").unlink()


@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_csv_output_holds_no_live_formula(tmp_path, dtype):
    cells = pd.Series(["=1+1", "@x", "-2+3", " +A1", "a;=1", "-5", "a-b", None], dtype=dtype)
    files.write_table(pd.DataFrame({"=id": cells, "p": -0.5}), tmp_path / "out.csv")
    first = [row[0] for row in csv.reader((tmp_path / "out.csv").read_text().splitlines())]
    assert first == ["'=id", "'=1+1", "'@x", "'-2+3", "' +A1", "a;'=1", "-5", "a-b", ""]


def test_output_has_the_format_that_its_name_says(tmp_path):
    table = pd.DataFrame({"a": ["x"], "b": 1})
    files.write_table(table, tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text() == "a\tb\nx\t1\n"
    with pytest.raises(InputError, match=r"Can't write \.xlsx"):
        files.write_table(table, tmp_path / "out.xlsx")


def test_an_encoding_is_named_and_never_spoils_a_later_file_in_unicode(tmp_path):
    text, options = CLEAN.replace("Café", "Магазин"), FileOptions(encoding="windows-1251")
    assert "--encoding cp1251" in refusal(saved(tmp_path, "t.csv", text.encode("cp1251")))
    for encoding in ("cp1251", "utf-8", "utf-16"):
        path = saved(tmp_path, "t.csv", text.encode(encoding))
        assert files.read_table(path, options)["shop"].tolist() == ["Магазин", "Bar"]
    path = saved(tmp_path, "t.csv", CLEAN.replace("Café", "東京").encode("shift_jis"))
    assert files.read_table(path, FileOptions("shift_jis"))["shop"].iloc[0] == "東京"


def test_a_remembered_header_row_or_sheet_holds_where_a_later_file_has_it(tmp_path):
    words = ["Karte", "Zeit", "Betrag", "Laden", "Betrug"]
    first = FileOptions(header_row=2, sheet="old")
    later = first._replace(columns=("card", "fraud"))
    book = saved(tmp_path, "t.xlsx", workbook(old=[words, KINDS, ROWS[0]], new=[KINDS, ROWS[1]]))
    two_headers = saved(tmp_path, "a.csv", f"{','.join(words)}\n{CLEAN}")

    def shops(path, options):
        return files.read_table(path, options)["shop"].tolist()

    assert shops(book, first) == shops(book, later) == ["Café"]
    assert shops(book, later.overruled(sheet="new")) == ["Bar"]
    assert shops(two_headers, first) == shops(two_headers, later) == ["Café", "Bar"]
    assert shops(saved(tmp_path, "b.csv", CLEAN), later) == ["Café", "Bar"]
    with pytest.raises(InputError, match="Did you mean 'new'"):
        shops(book, later.overruled(sheet="neww"))


def test_single_quotes_are_no_part_of_a_value(tmp_path):
    quoted = "".join("'" + row.replace(",", "','") + "'\n" for row in CLEAN.splitlines())
    assert typed(saved(tmp_path, "t.csv", quoted), single_quotes=True) == ROWS
