import csv

import numpy as np
import pytest
import soundfile

from data_pipeline.annotations import exports
from data_pipeline.annotations.marks import Detection, Mark
from data_pipeline.annotations.shots import read_shots
from data_pipeline.errors import InputError

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"


def silence(path, duration_s=10):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.zeros(100 * duration_s), 100)
    return path


def read(folder, text, **options):
    (folder / "marks.txt").write_text(text)
    return read_shots(folder / "marks.txt", silence(folder / "a.wav"), **options)


@pytest.mark.parametrize(
    ("text", "band"),
    [
        (f"{RAVEN}\tCall\n1\tWaveform 1\t1\t1.5\t2\t10\t20\twren\n1\tSpectrogram 1\t1\t1.5\t2\t10\t20\twren\n"
         "2\tSpectrogram 1\t1\t3\t4\t10\t20\tNA\n3\tSpectrogram 1\t1\t5\t6\t10\t20\n", (10, 20)),
        ("1,5\t2\twren\n\\\t10,0\t20,0\n3\t4\tNA\n\\\t10\t20\n7\t7\tpoint\n", (10, 20)),
        ('Title\n"1.5"\t"2"\t"wren."\n3\t4\tNA\n5\t6\twren?\n', None),
        ("start,end,site,kind\n1.5,2,oak,wren\n3,4,oak,NA\n", None),
        ("1.5\t2\tWren\n\\\t-1\t-1\n3\t4\tNA\n", None),
        ("Audiofilename,Starttime,Endtime,wren,NA\nx.csv,1.5,2,POS,NEG\nx.csv,3,4,UNK,POS\nx.csv,5,6,UNK,NEG\n", None),
        ("My marks\n\nLabel;Start;Duration\nwren;1,5;0,5\nNA;3;1\n", None),
        ("file,start_s,end_s,label,score\na.wav,1.5,2,wren,0.9\na.wav,3,4,NA,0.8\n", None),
    ],
)  # fmt: skip
def test_every_format_gives_the_same_shots_and_others(text, band, tmp_path):
    shots, others, channel = read(tmp_path, text, label="wren")
    assert [(m.audio.name, m.start_s, m.end_s, m.band_hz) for m in shots] == [("a.wav", 1.5, 2, band)]
    assert (others, channel) == ([Mark(tmp_path / "a.wav", 3, 4, "NA", band)], 0)


@pytest.mark.parametrize(
    ("text", "label", "message"),
    [
        ("1\t2\ta\n3\t4\tA\n5\t6\n", "", r"several labels: a \(1\), A \(1\), no label \(1\)"),
        ("1\t2\twren\n", "robin", "has no label 'robin'"),
        ("1\t2\n3\t3\n", "", "line 2: the mark is a point"),
        ("1\t2\n9\t12\n", "", "line 2: .* outside the recording"),
        ("1\tn/a\n3\t4\n", "", "line 1: end is 'n/a'"),
        ("1\t2\nx\t3\n", "", "line 2: start is 'x'"),
        ("1,0.5,wren\n", "", "found no marks"),  # An end, or a duration?
        (RAVEN + "\n", "", "holds no marks"),
        ('start,end,label\n1,2,"wren\n3,4,wren\n', "", "line 2: .* quotation marks"),
        (
            f"{RAVEN}\tBegin File\n1\tS\t1\t1\t2\t1\t2\ta.wav\n2\tS\t1\t11\t12\t1\t2\tb.wav\n",
            "",
            "add the measurement File Offset",
        ),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(text, label, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, label=label)


def test_ravens_channel_is_taken_over(tmp_path):
    assert read(tmp_path, f"{RAVEN}\n1\tSpectrogram 1\t2\t1\t2\t10\t20\n").channel == 2


@pytest.mark.parametrize(
    ("name", "label", "first", "band"),
    [
        ("raven_spectrogram_view.txt", "EATO", (3.18249, 4.54207), (3030.8, 6196.3)),
        ("raven_powdermill.txt", "WOTH", (0.92346, 2.30865), (1723.5, 4048.9)),
        ("raven_waveform_and_spectrogram.txt", "", (23.37648, 27.18299), (495.3, 3402.7)),
        ("audacity_extended.txt", "CRER", (0.50692, 3.04155), (2593.156, 8866.921)),
        ("audacity_extended_forest.txt", "2", (0.87904, 1.18904), (7284.264, 8451.776)),
        ("audacity_plain.txt", "call", (0.35, 0.664), None),
        ("dcase_CHE_02.csv", "", (1.4927, 2.24104), None),
        ("dcase_validation_ME1.csv", "", (6.533, 6.81), None),
    ],
)
def test_real_tables(name, label, first, band, shared, tmp_path):
    shots = read_shots(shared / "annotation_formats" / name, silence(tmp_path / "a.wav", 4000), label=label).shots
    assert (shots[0].start_s, shots[0].end_s) == pytest.approx(first, abs=1e-5)
    assert shots[0].band_hz == (band and pytest.approx(band))
    assert len(set(shots)) == len(shots)


def test_a_real_table_of_several_files_gives_times_within_each(shared, tmp_path):
    for number in range(1, 5):
        silence(tmp_path / "day" / f"Phae.long{number}.flac", 4)
    table = shared / "annotation_formats" / "raven_multi_file.txt"
    shots = read_shots(table, tmp_path).shots
    assert len(shots) == 11
    assert (shots[-1].audio.name, shots[-1].start_s, shots[-1].duration_s) == (
        "Phae.long4.flac", pytest.approx(0.145), pytest.approx(0.145099),
    )  # fmt: skip
    assert read_shots(table, shots[0].audio).shots == shots


@pytest.fixture
def results(tmp_path):
    names = {
        "x/a.wav": [Detection(1, 2, 0.9)],
        "x/none.wav": [],
        "y/a.wav": [Detection(3, 4, 0.8)],
        "=b.wav": [Detection(0, 1, 0.7)],
    }
    searched = [exports.Searched(silence(tmp_path / "audio" / n), n, 10.0, found) for n, found in names.items()]
    return exports.Results(searched, "=1+1", (10.0, 20.0), 0)


@pytest.mark.parametrize("format_name", ["csv", "raven"])
def test_written_tables_read_back_and_hold_no_formula(format_name, results, tmp_path):
    exports.write(tmp_path / "out", results, format_name)
    shots = read_shots(tmp_path / "out", tmp_path / "audio").shots
    expected = [(r.path, found.start_s, found.end_s, "=1+1") for r in results.recordings for found in r.detections]
    assert [(shot.audio, shot.start_s, shot.end_s, shot.label) for shot in shots] == expected
    assert not any(cell.startswith("=") for cell in (tmp_path / "out").read_text().replace(",", " ").split())


def test_ravens_times_run_on_through_files_without_calls(results, tmp_path):
    exports.write(tmp_path / "out", results, "raven")
    with (tmp_path / "out").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert [[float(row[name]) for name in ("Begin Time (s)", "File Offset (s)", "Score")] for row in rows] == [
        [1, 1, 0.9], [23, 3, 0.8], [30, 0, 0.7],
    ]  # fmt: skip


def test_audacity_gets_a_track_for_each_recording(results, tmp_path):
    exports.write_label_tracks(tmp_path / "tracks", results)
    assert (tmp_path / "tracks" / "y" / "a.wav.txt").read_text() == "3.000000\t4.000000\t'=1+1 0.8000\n"
    assert (tmp_path / "tracks" / "x" / "none.wav.txt").read_text() == ""
