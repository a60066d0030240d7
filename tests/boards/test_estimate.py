"""What `estimate` says of a board beside this computer."""

import json

import pytest
from click.testing import CliRunner

from unbundle import Codebooks
from unbundle.bench.estimate import ComputerRates
from unbundle.cli import main


@pytest.mark.parametrize(
    ("model_rate", "faster", "verdict"),
    [(1e6, "processor", "processor is the better choice"), (10, "board", "would be up to")],
)
def test_the_verdict_counts_link_and_host(model_rate, faster, verdict, tmp_path, monkeypatch):
    rates = ComputerRates(model_rate, host_rate=4000)
    monkeypatch.setattr("unbundle.bench.estimate.time_computer", lambda *_: rates)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    Codebooks.random((12, 10), 128, seed=0).save(tmp_path / "books.npz")
    arguments = ["estimate", str(tmp_path / "books.npz"), "--board", "ulx3s-25f"]
    figures = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)
    on_the_line = max(figures["bytes_in"], figures["bytes_out"]) / 300_000
    assert 1 / figures["end_to_end_rate"] == pytest.approx(max(on_the_line, 1 / 4000) + 0.12 / 4000)
    assert figures["faster"] == faster

    text = CliRunner().invoke(main, arguments).output
    assert f"end to end         {figures['end_to_end_rate']:,.0f} queries/s" in text
    assert verdict in text.splitlines()[-1]
