import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from data_pipeline.annotations import exports
from data_pipeline.annotations.marks import Detection
from data_pipeline.annotations.verdicts import read_verdicts
from data_pipeline.errors import InputError

HEADER = "file,start_s,end_s,label,verdict\n"


@pytest.fixture(scope="module")
def season(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verdicts") / "season"
    for name in ("a.wav", "may/a.wav", "may/b.flac", "june/b.flac"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / name, np.zeros(80_000), 8000)
    return folder


def read(season, text, **options):
    (table := season.with_name("verdicts.csv")).write_text(text, encoding="utf-8")
    verdicts = read_verdicts(table, season, **options)
    return [(mark.audio.relative_to(season).as_posix(), *mark.span, right) for mark, right in verdicts]


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a.wav,1.5,2,wren,right\nmay/a.wav,3,4,wren,wrong\n",
        "My review\n\nVerdict;File;Start;End\r\nYES;a.wav;1,5;2\r\n;;;\r\nNo;may\\a.WAV;3;4\r\n;a.wav;5;6\r\n",
        HEADER
        + "a.wav,1.5,2,Wren,1\na.wav,1.5,2,call,TRUE\nmay/a.wav,3,4,,0\na.wav,7,8,robin,right\na.wav,8,9,wren,?\n",
        "file,start_s,end_s,path,verdict\na.wav,1.5,2,C:\\gone\\a.wav,right\nmay/a.wav,3,4,/gone/may/a.wav,wrong\n",
    ],
)
def test_tables_as_people_save_them_agree(text, season):
    assert read(season, text, label="wren") == [("a.wav", 1.5, 2, True), ("may/a.wav", 3, 4, False)]


def test_rows_of_another_call_type_are_not_dropped_in_silence(season, capsys):
    read(season, HEADER + "a.wav,1,2,wren,right\na.wav,3,4,wern,right\n", label="wren")
    assert "leaving out the rows of 'wern'" in capsys.readouterr().err


def test_an_exact_name_in_a_later_place_goes_before_a_near_one(season, tmp_path):
    (tmp_path / "verdicts.csv").write_text(HEADER + "b.flac,1,2,wren,right\n")
    [(mark, _)] = read_verdicts(tmp_path / "verdicts.csv", season, season / "june" / "b.flac")
    assert mark.audio == season / "june" / "b.flac"


def test_a_path_that_still_exists_goes_before_the_name(season):
    assert read(season, f"file,start,end,path,verdict\na.wav,1,2,{season}/may/b.flac,right\n")[0][0] == "may/b.flac"


def test_our_raven_table_takes_a_column_of_verdicts(season, tmp_path):
    searched = [exports.Searched(season / n, n, 10.0, [Detection(1, 2, 0.9)]) for n in ("june/b.flac", "may/b.flac")]
    exports.write(tmp_path / "raven.txt", exports.Results(searched, "wren", (1, 2), 0), "raven")
    lines = zip((tmp_path / "raven.txt").read_text().splitlines(), ("Verdict", "y", "n"), strict=True)
    text = "".join(f"{line}\t{cell}\n" for line, cell in lines)
    assert read(season, text) == [("june/b.flac", 1, 2, True), ("may/b.flac", 1, 2, False)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,start_s,end_s\na.wav,1,2\n", "found no header"),
        (HEADER, "holds no verdict"),
        (HEADER + "a.wav,1,2,robin,right\n", "no verdict on 'wren'"),
        (HEADER + "a.wav,1,2,wren,rihgt\n", "line 2: the verdict is 'rihgt'"),
        (HEADER + "a.wav,1,2,wren,right\na.wav,1,2,wren,wrong\n", "line 3: an earlier row"),
        (HEADER + "a.wav,11,12,wren,right\n", "line 2: .* outside the recording"),
        (HEADER + "a.wav,2,2,wren,right\n", "line 2: .* a point"),
        (HEADER + "c.wav,1,2,wren,right\n", "line 2: 'c.wav' was not found"),
        (HEADER + "b.flac,1,2,wren,right\n", "line 2: 'b.flac' could be"),
        (HEADER + ",1,2,wren,right\n", "names no sound file"),
    ],
)
def test_a_mistake_is_named(text, message, season):
    with pytest.raises(InputError, match=message):
        read(season, text, label="wren")


@given(st.lists(st.lists(st.sampled_from(["a.wav", "1", "2", "right", "", "\0", "x" * 300]) | st.text(), max_size=6)))
def test_any_table_gives_verdicts_within_their_recordings_or_our_error(season, rows):
    try:
        verdicts = read(season, HEADER + "\n".join(map(",".join, rows)))
    except InputError:
        return
    assert all(0 <= start_s < end_s <= 10 for _, start_s, end_s, _ in verdicts)
