import csv
import json
import shutil

import pytest

from data_pipeline.datasets import demo_calls
from data_pipeline.errors import InputError
from experiments import detect
from npl_jax import Detector
from tests import scenery

BIRD = {"rate": 22_050, "hz": 3000, "length_s": 0.12}
QUICK = {"networks": 1, "steps": 150}


def flags(values):
    return [f"--{name}={value}" for name, value in values.items()]


def run(**values):
    """The command, in this process."""
    return detect.main({name: value if isinstance(value, int) else str(value) for name, value in values.items()})


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def calls_in(path, name):
    return [(float(row["start_s"]), float(row["end_s"])) for row in rows(path) if row["file"] == name]


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    """A marked recording, a season of others, and the flags that fit a detector."""
    folder = tmp_path_factory.mktemp("field")
    marks = scenery.record(folder / "marked.wav", **BIRD)
    (folder / "labels.txt").write_text("".join(f"{mark.start_s}\t{mark.end_s}\twren\n" for mark in marks[:5]))
    season = {
        name: scenery.record(folder / "season" / name, **BIRD | {"rate": rate}, seed=rate)
        for name, rate in {"may/dawn #1.WAV": 44_100, "june/dawn #1.flac": 16_000}.items()
    }
    return folder, season, {"audio": folder / "marked.wav", "shots": folder / "labels.txt", **QUICK}


def test_a_folder_is_searched_around_an_unreadable_file_and_left_untouched(field, command, tmp_path):
    folder, season, fit = field
    shutil.copytree(folder / "season", search := tmp_path / "season")
    (search / "broken.wav").write_bytes(b"RIFF")
    (search / "._hidden.wav").write_bytes(b"")
    before = sorted(search.rglob("*"))
    _, errors = command("detect", *flags(fit | {"search": search, "output": tmp_path / "calls.csv"}), status=1)
    assert "1 file(s) could not be searched" in errors
    assert "broken.wav cannot be decoded" in errors
    assert sorted(search.rglob("*")) == before
    assert {row["label"] for row in rows(tmp_path / "calls.csv")} == {"wren"}
    assert {row["file"] for row in rows(tmp_path / "calls.csv")} == set(season)
    assert all(
        scenery.f_measure(calls_in(tmp_path / "calls.csv", name), marks) >= 0.9 for name, marks in season.items()
    )


def test_an_interrupted_search_resumes_and_changed_audio_is_searched_again(field, tmp_path, data_dir, monkeypatch):
    folder, _, fit = field
    shutil.copytree(folder / "season", search := tmp_path / "season")
    values = fit | {"search": search, "data_dir": data_dir, "output": tmp_path / "calls.csv"}
    searched, real = [], Detector.detect

    def spy(self, path, **options):
        searched.append(path.parent.name)
        if searched.count("may") == 1 and path.parent.name == "may":
            raise KeyboardInterrupt
        return real(self, path, **options)

    monkeypatch.setattr(Detector, "detect", spy)
    with pytest.raises(KeyboardInterrupt):
        run(**values)
    assert not (tmp_path / "calls.csv").exists()
    monkeypatch.setattr(Detector, "fit", None)  # It is not fitted again either.
    run(**values, save=tmp_path / "wren.detector")
    assert sorted(searched) == ["june", "may", "may"]
    run(
        detector=tmp_path / "wren.detector",
        search=search,
        data_dir=tmp_path / "fresh",
        output=tmp_path / "unbroken.csv",
        report=tmp_path / "review.html",
    )
    assert f"{len(rows(tmp_path / 'calls.csv'))} calls" in (tmp_path / "review.html").read_text(encoding="utf-8")
    assert rows(tmp_path / "calls.csv") == rows(tmp_path / "unbroken.csv")
    changed = scenery.record(search / "june" / "dawn #1.flac", **BIRD, seed=9)
    run(**values)
    assert scenery.f_measure(calls_in(tmp_path / "calls.csv", "june/dawn #1.flac"), changed) >= 0.9


def test_a_dcase_set_is_searched_from_its_shots_alone(tmp_path, data_dir, capsys):
    birds = demo_calls.create(data_dir) / "Validation_Set" / "birds"
    run(dcase_set=birds, output=tmp_path / "all.csv", data_dir=data_dir, **QUICK)
    assert float(capsys.readouterr().out.split()[-1]) > 90
    shutil.copytree(birds, tmp_path / "set", ignore=shutil.ignore_patterns("trill.*"))
    table = tmp_path / "set" / "upsweep.csv"
    table.write_text("\n".join(table.read_text().splitlines()[:6]))
    run(dcase_set=tmp_path / "set", output=tmp_path / "one.csv", data_dir=data_dir, **QUICK)
    assert capsys.readouterr().out == ""
    assert rows(tmp_path / "one.csv") == [
        row for row in rows(tmp_path / "all.csv") if row["Audiofilename"] == "upsweep.wav"
    ]


def test_the_ablation_measures_false_alarms_and_feedback(command, data_dir, field, tmp_path):
    values = {"dcase_set": demo_calls.create(data_dir) / "Validation_Set" / "birds", "absent": field[0] / "season"}
    command(
        "detect_ablation",
        *flags(values | QUICK | {"output": tmp_path / "a.json", "parts": "echoes", "seeds": 1, "verdicts": 8}),
    )
    figures = json.loads((tmp_path / "a.json").read_text())["echoes"]
    assert figures["f_measure"]["mean"] > 80
    assert figures["false_alarms_per_hour"]["mean"] < 30 / (24 / 3600)  # The rate of that audio's own calls.
    assert figures["unjudged_f_after"]["mean"] > 80
    assert figures["unjudged_false_alarms_before"]["mean"] <= figures["false_alarms_per_hour"]["mean"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"output": "labels.txt"}, "is also an input"),
        ({"output": "marked.wav"}, "is the name of a sound file"),
        ({"output": "season"}, "is a folder"),
        ({"output": ""}, "--output is missing"),
        ({"search": "absent"}, "does not exist"),
        ({"audio": "absent.wav"}, "no such sound file"),
        ({"detector": "labels.txt"}, "does not go with --detector"),
        ({"report": "labels.txt"}, "--report: labels.txt is also an input"),
        ({"report": "out.csv"}, "name the same file"),
        ({"feedback": "labels.txt"}, "no header with the columns start_s, end_s and verdict"),
        ({"checkpoint": "season"}, "--checkpoint: season holds no run"),
        ({"search": "season", "data_dir": "season/cache"}, "inside the audio folder"),
    ],
)
def test_a_mistake_is_refused_before_any_work(change, message, field, data_dir, monkeypatch):
    folder, _, fit = field
    monkeypatch.chdir(folder)
    with pytest.raises(InputError, match=message):
        run(**fit | {"output": "out.csv", "data_dir": data_dir} | change)
    assert sorted(path.name for path in folder.iterdir()) == ["labels.txt", "marked.wav", "season"]


def test_verdicts_from_the_page_teach_the_detector_a_look_alike(field, visit, data_dir, tmp_path):
    """The look-alike sings only in the searched recording, so the shots cannot have warned of it."""
    marks = scenery.record(tmp_path / "wood" / "a.wav", **BIRD, count=100, seed=1, rival="falling", rival_pitch=0.83)
    values = field[2] | {"search": tmp_path / "wood", "data_dir": data_dir, "output": tmp_path / "calls.csv"}
    run(**values, report=tmp_path / "review.html")
    before, page = calls_in(tmp_path / "calls.csv", "a.wav"), visit(tmp_path / "review.html")
    shown = page.locator("[data-row]").evaluate_all("cards => cards.map(card => card.dataset.row.split(','))")[:20]
    answers = [any(abs(float(row[1]) - mark.start_s) < 0.05 for mark in marks) for row in shown]
    for right in answers:
        page.keyboard.press("r" if right else "w")
    with page.expect_download() as started:
        page.click("#download")
    run(**values, feedback=started.value.path())
    after = calls_in(tmp_path / "calls.csv", "a.wav")
    assert scenery.f_measure(before, marks) < 0.9
    assert scenery.f_measure(after, marks) > 0.97  # Twenty verdicts alone could not mend so many.


def test_feedback_on_a_dcase_set_has_the_last_word_and_is_left_out_of_the_score(tmp_path, data_dir, capsys):
    bats = demo_calls.create(data_dir) / "Validation_Set" / "bats"
    sixth, seventh = rows(bats / "sweep.csv")[5:7]
    lines = [
        f"sweep.wav,{row['Starttime']},{row['Endtime']},{word}\n"
        for row, word in ((sixth, "wrong"), (seventh, "right"))
    ]
    (tmp_path / "verdicts.csv").write_text("".join(["file,start_s,end_s,verdict\n", *lines]))
    run(dcase_set=bats, output=tmp_path / "out.csv", feedback=tmp_path / "verdicts.csv", data_dir=data_dir, **QUICK)
    assert float(rows(tmp_path / "out.csv")[0]["Starttime"]) == pytest.approx(float(seventh["Starttime"]), abs=0.005)
    recall = float(capsys.readouterr().out.split()[-2])
    assert recall == pytest.approx(
        100 * (len(rows(tmp_path / "out.csv")) - 1) / 13, abs=0.001
    )  # 20 less 5 shots less 2.
