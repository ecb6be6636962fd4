"""That the benchmarks count and compare rightly. No time is asserted."""

import csv
import shlex
import shutil
import statistics
import sys
from itertools import combinations

import pytest

from benchmarks import compare, scaling, tools
from benchmarks.processes import Usage, timed
from benchmarks.suites import read_suite
from networks.errors import VeridetError
from tests.verify import toy
from verify.cli import run

# A peer that calls everything unsat, in half a second.
LIAR = "import sys\nfor row in open(sys.argv[1]): print(row.rpartition(',')[0] + ',unsat,0.5')"


@pytest.fixture
def suite(tmp_path):
    folder = tmp_path / "toy"
    folder.mkdir()
    assert run(toy.write_files(folder, count=6)) == 0
    shutil.copy(folder / "run" / "results.csv", folder / "expected.csv")
    (folder / "routine.txt").write_text("0-1,3\n")
    return folder


def table(folder):
    lines = (folder / "table.md").read_text().splitlines()
    return [line.strip("| ").split(" | ") for line in lines if line.startswith("|")][2:]


def test_the_estimate_and_its_variance_are_unbiased():
    population = [0.1, 0.2, 0.2, 1.0, 3.0, 10.0]
    estimates = [tools.estimate_total(sample, 6) for sample in combinations(population, 3)]
    totals, errors = zip(*estimates, strict=True)
    assert statistics.fmean(totals) == pytest.approx(sum(population))
    assert statistics.fmean(e**2 for e in errors) == pytest.approx(statistics.pvariance(totals))
    assert tools.estimate_total(population, 6) == (sum(population), 0)


def test_start_up_counts_once_and_overruns_count_as_the_limit(suite, tmp_path, monkeypatch):
    grid = read_suite(suite)
    monkeypatch.setattr(tools, "timed", lambda *a: Usage(7 + 5 * 0.5, 0, timed(*a).status))
    liar, sample = shlex.join([sys.executable, "-c", LIAR]), grid.queries[:4]
    for limit, verdict, each in (10, "unsat", 0.5), (0.4, "timeout", 0.4):
        found = tools.measure_peer("p", liar, grid, sample, suite / "run", tmp_path / "p", limit)
        assert found.seconds == pytest.approx(7 + 36 * each)
        assert [timing.verdict for timing in found.timings.values()] == [verdict] * 4


@pytest.mark.needs_marabou
def test_veridet_plain_marabou_and_a_peer_agree(suite, tmp_path):
    peer = f"again={shlex.quote(str(tools.VERIDET))} solve {{instances}}"
    words = [f"{suite}:routine", "--sample", "8", "--peer", peer, "--out", str(tmp_path / "out")]
    assert compare.main(words) == 0
    assert [[*row[1:4], *row[6:8]] for row in table(tmp_path / "out")] == [
        ["veridet", "18", "18", "0", "0"],
        ["plain Marabou", "18", "8", "0", "0"],
        ["again", "18", "8", "0", "0"],
    ]
    assert (tmp_path / "out" / "cactus.png").read_bytes().startswith(b"\x89PNG")


def test_a_wrong_verdict_on_a_list_of_queries_fails_the_benchmark(suite, tmp_path, capsys):
    expected = read_suite(suite).expected
    chosen = {verdict: query for query, verdict in expected.items()}
    with (tmp_path / "list.csv").open("w", newline="") as file:
        rows = [("toy", *query) for query in chosen.values()]
        csv.writer(file).writerows([("pair", "detector", "sample", "eps", "metric"), *rows])
    peer = "liar=" + shlex.join([sys.executable, "-c", LIAR])
    words = ["--queries", tmp_path / "list.csv", "--peer", peer, "--out", tmp_path / "out"]
    assert compare.main([*map(str, words), "--no-marabou"]) == 1
    printed = capsys.readouterr().out
    assert "Verdicts that disagree: 1." in printed
    assert "expected.csv sat, veridet sat, liar unsat" in printed


def test_a_hung_command_is_killed(tmp_path):
    with pytest.raises(VeridetError, match="still running"):
        timed([sys.executable, "-c", "import time; time.sleep(600)"], tmp_path / "log", 0.2)


def test_peak_memory_is_the_commands_own(tmp_path):
    small, large = (
        timed([sys.executable, "-c", f"b'x' * {size}"], tmp_path / "log", 60).peak_bytes
        for size in (1, 10**8)
    )
    assert small < 5e7 < 1e8 < large


def test_scaling(suite, tmp_path):
    words = [suite, "--data", suite / "samples.npz", "--sizes", 2, 6, "--jobs-images", 3]
    assert scaling.main([*map(str, words), "--out", str(tmp_path / "out")]) == 0
    names = [name for name, _ in table(tmp_path / "out")]
    assert {"18 queries, --jobs 2", "2 images, 12 queries", "6 images, 36 queries"} < set(names)


def test_a_trained_suite_can_be_read(tmp_path, monkeypatch):
    from benchmarks import train

    monkeypatch.setattr(train, "TRAINING_SAMPLES", 100)
    grid = read_suite(train.train_suite(tmp_path / "suite", seed=0, samples=10, epochs=1))
    assert (grid.detectors, len(grid.queries)) == (("fgsm", "ifgsm", "pgd"), 180)
