"""Sheets as people save them give the clean result, or a message that names the cause."""

import io
import shutil
import subprocess
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bsfnum import Campaign, Choice, Design, Mixture, Range
from bsfnum.tables import grids, read_table, write_table

pytestmark = pytest.mark.filterwarnings("error::bsfnum.SurpriseWarning")
DESIGN = Design(
    Mixture(["+5% wax", "-OH"], step=0.5, total=100),
    Range("temp", 1000, 2000, step=0.5),
    Choice("=1+1", ["NA", "None", "007", "=A1"]),
)
RESULTS = {"gloss": [88.4, 7.25, 61.0, 1.125], "viscosity": [1250, 980, 12400, 1234567]}


def started(path, **options):
    campaign = Campaign(DESIGN, seed=0, outputs=list(RESULTS))
    batch = campaign.ask(4, path=path, **options)
    return campaign, campaign.bench_sheet(batch, **options).assign(**RESULTS)


def check(campaign, sheet, path, **options):
    assert campaign.tell(path, **options).changed == []
    columns = [*DESIGN.names, *RESULTS]
    assert campaign.runs[columns].to_numpy().tolist() == sheet[columns].to_numpy().tolist()


def grouped(sheet, thousands, decimal):
    def spell(value):
        return f"{value:,}".removesuffix(".0").translate({44: thousands, 46: decimal})

    return sheet.assign(**{n: sheet[n].map(spell) for n in (*DESIGN.names[:3], *RESULTS)})


TEXTS = {
    "plain": lambda s: s.to_csv(index=False),
    "an index, a mark and CRLF": lambda s: "\ufeff" + s.to_csv(lineterminator="\r\n"),
    "tabs": lambda s: s.to_csv(index=False, sep="\t"),
    "semicolons": lambda s: "sep=;\n" + s.to_csv(index=False, sep=";", decimal=","),
    "German": lambda s: grouped(s, ".", ",").to_csv(index=False, sep=";"),
    "French": lambda s: grouped(s, "\u202f", ",").to_csv(index=False, sep=";"),
    "Swiss": lambda s: grouped(s, "'", ".").to_csv(index=False, sep=";"),
    "American": lambda s: grouped(s, ",", ".").to_csv(index=False),
    "a title": lambda s: "Week 2; gloss, and more\n\n" + s.to_csv(index=False),
    "gaps": lambda s: s.assign(**{"": None}).to_csv(index=False).replace("\n", "\n,,,\n"),
    "reordered": lambda s: s.iloc[::-1, ::-1].rename(columns=str.upper).to_csv(index=False),
    "stacked": lambda s: s[:2].to_csv(index=False) + s[2:].to_csv(index=False),
    "percentages": lambda s: s.assign(**{"-OH": s["-OH"].map("{}%".format)}).to_csv(index=False),
    "R": lambda s: (
        s.drop(columns=["status", "note"]).assign(point_id=None).to_csv(index=False, na_rep="NA")
    ),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_files(name, tmp_path):
    campaign, sheet = started(None)
    (path := tmp_path / "week.csv").write_bytes(TEXTS[name](sheet).encode())
    check(campaign, sheet, path)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"point_id;viscosity\n0;1.250\n1;980", "row 2.*'1.250'.*ambiguous.*decimal="),
        (b'point_id,viscosity\n0,"1,250"', "ambiguous"),
        (b"point_id,gloss,viscosity\n0,88,4,\n", "row 2 has 4 cells under a header of 3"),
        (b"point_id,gloss\n0,45%", "percentage 45%.*45 or 0.45"),
        (b"point_id,gloss\n0,#DIV/0!", "'#DIV/0!'"),
        (b'point_id,gloss,note\n0,1,"open\n1,2,', "quotes"),
        ("point_id,gloss,note\n0,1,d\xe9j\xe0".encode("cp1252"), "UTF-8"),
        ("point_id\tgloss".encode("utf-16"), "UTF-8"),
        (b"a,b\n1,2", "no header row"),
        (b"", "empty"),
    ],
)
def test_doubtful_text_is_refused(data, cause, tmp_path):
    (path := tmp_path / "week.csv").write_bytes(data)
    with pytest.raises(ValueError, match=cause):
        started(None)[0].tell(path)


@pytest.mark.parametrize(("decimal", "value"), [(".", 1.25), (",", 1250)])
def test_the_decimal_mark_may_be_named(decimal, value, tmp_path):
    (path := tmp_path / "week.csv").write_text("point_id;viscosity\n0;1.250")
    (campaign := started(None)[0]).tell(path, decimal=decimal)
    assert campaign.runs.viscosity[0] == value


def filled(path):
    """Give a bench workbook with results typed in, and its cells by column."""
    book = openpyxl.load_workbook(path)
    columns = {cells[0].value: cells[1:] for cells in book.active.columns}
    for name, values in RESULTS.items():
        for cell, value in zip(columns[name], values, strict=True):
            cell.value = value
    return book, columns


def test_a_bench_workbook_is_ready_to_fill_and_its_names_stay_text(tmp_path):
    campaign, sheet = started(path := tmp_path / "week.xlsx", grams=250)
    book, columns = filled(path)
    assert book.active.freeze_panes == "B2"
    assert not any(cell.data_type == "f" for row in book.active.rows for cell in row)
    assert columns["gloss"][0].fill.fgColor != columns["temp"][0].fill.fgColor
    assert [cell.value for cell in columns["-OH (g)"]] == (2.5 * sheet["-OH"]).tolist()
    for cell in columns["-OH"]:
        cell.value, cell.number_format = cell.value / 100, "0.0%"
    book.active.insert_rows(1, 2)
    book.active["B1"] = "Week 2"
    book.create_sheet("Remarks", 0).append(["temp", "was erratic"])
    book.save(path)
    check(campaign, sheet, path)
    book.copy_worksheet(book["Runs"])
    book.save(path)
    with pytest.raises(ValueError, match=r"worksheets \['Runs', 'Runs Copy'\]"):
        campaign.tell(path)
    assert len(campaign.tell(path, sheet="runs").skipped) == 4


def test_weights_that_were_typed_over_are_the_dose(tmp_path):
    campaign, sheet = started(None, grams=200)
    row = int(np.abs(sheet["-OH"] - 50).argmin())
    sheet.loc[row, "-OH (g)"] += 2
    for changed in [row], []:
        assert campaign.tell(sheet).changed == changed
    assert campaign.runs["-OH"][row] == pytest.approx(100 * sheet["-OH (g)"][row] / 202)
    with pytest.raises(ValueError, match=r"has no '-OH \(g\)'"):
        campaign.tell(sheet.assign(**{"-OH (g)": None}))
    sheet.loc[row, ["-OH", "+5% wax"]] += [-3, 3]
    with pytest.raises(ValueError, match="which are not the amounts"):
        campaign.tell(sheet)


def test_a_formula_with_no_value_is_refused(tmp_path):
    campaign, _ = started(path := tmp_path / "week.xlsx")
    book, columns = filled(path)
    columns["gloss"][0].value = "=AVERAGE(88,88.8)"
    book.save(path)
    with pytest.raises(ValueError, match=r"row 2 has the formula =AVERAGE.*save it"):
        campaign.tell(path)


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_a_round_trip_through_a_spreadsheet_program(tmp_path):
    campaign, sheet = started(path := tmp_path / "week.xlsx", grams=250)
    book, columns = filled(path)
    columns["gloss"][0].value, columns["note"][0].value = "=AVERAGE(88,88.8)", '=IF(1,"","")'
    book.save(path)
    (text := tmp_path / "text.csv").write_bytes(write_table(sheet, text))
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = [
        "soffice",
        profile,
        "--headless",
        "--convert-to",
        "xlsx",
        "--outdir",
        tmp_path / "out",
    ]
    subprocess.run([*command, path, text], check=True, capture_output=True)
    check(campaign, sheet, tmp_path / "out" / "week.xlsx")
    check(*started(None), tmp_path / "out" / "text.xlsx")


@settings(max_examples=25)
@given(
    st.lists(
        st.text("=+-@'\",;\n1aé$<", min_size=1).map(str.strip).filter(bool), min_size=1, max_size=5
    )
)
@pytest.mark.parametrize("suffix", ["xlsx", "csv", "tsv"])
def test_any_note_comes_back_as_it_was_and_is_no_formula(suffix, tmp_path, notes):
    path, frame = (
        tmp_path / f"notes.{suffix}",
        pd.DataFrame({"id": range(len(notes)), "=note": notes}),
    )
    path.write_bytes(write_table(frame, path))
    assert read_table(path, ["id", "=note"], ["id"], 9).cells("=note") == notes
    if suffix == "csv":
        cells = pd.read_csv(path, header=None, dtype=str, keep_default_na=False)[1]
        assert not cells.str.match("[=+@-]").any()


def test_large_and_broken_files_are_refused(tmp_path, monkeypatch):
    campaign, _ = started(path := tmp_path / "week.xlsx")
    monkeypatch.setattr(grids, "MAX_BYTES", 100_000)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", " " * 200_000)
    for name, data, cause in (
        ("week.xlsx", path.read_bytes(), "unpacks to"),
        ("big.csv", b" " * 200_000, "above the limit"),
        ("cut.xlsx", path.read_bytes()[:900], "damaged"),
        ("old.xls", b"x", "save it as xlsx"),
    ):
        (tmp_path / name).write_bytes(data)
        with pytest.raises(ValueError, match=cause):
            campaign.tell(tmp_path / name)


def test_a_sheet_that_cannot_be_written_leaves_nothing_pending(tmp_path, monkeypatch):
    campaign = Campaign(DESIGN, tmp_path / "file")
    (taken := tmp_path / "taken.csv").write_text("precious")
    for path, error in (
        (taken, FileExistsError),
        (tmp_path / "no" / "a.csv", FileNotFoundError),
        (tmp_path / "a.doc", ValueError),
    ):
        with pytest.raises(error):
            campaign.ask(2, path=path)
    monkeypatch.setattr("os.link", lambda _, target: target.write_text("a rival's") / 0)
    with pytest.raises(ZeroDivisionError):
        campaign.ask(2, path=tmp_path / "late.csv")
    assert (len(Campaign.load(campaign.path).runs), taken.read_text()) == (0, "precious")


def test_a_bench_csv_also_comes_back_through_pandas(tmp_path):
    campaign, sheet = started(path := tmp_path / "week.csv")
    check(campaign, sheet, pd.read_csv(io.BytesIO(path.read_bytes())).assign(**RESULTS))
