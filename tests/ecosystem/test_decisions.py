"""The example that goes from a model to a decision, on New York's flights."""

import pytest

from examples.decisions import COSTS, decide

pytestmark = pytest.mark.classic_only


def test_the_chosen_threshold_saves_next_month_and_the_broken_feed_is_caught(
    spark, real_data, tmp_path, capsys
):
    flights, quick = real_data / "nycflights13_flights.parquet", ("preset=auto", "maxIter=20")
    threshold, scored, status = decide(spark, str(flights), str(tmp_path), "--set", *quick)
    table = scored.selectExpr("late", "prediction = 1 AS alert", "reasons[0].feature").toPandas()
    late, alert, reason = (table.iloc[:, at] for at in range(3))
    cost = COSTS["fp"] * (alert & ~late).sum() + COSTS["fn"] * (late & ~alert).sum()
    assert 0.1 < threshold < 0.4
    assert cost < 0.9 * min(COSTS["fn"] * late.sum(), COSTS["fp"] * (~late).sum())
    assert reason.mode()[0] == "sched_dep_time"
    assert status == 2
    assert "'carrier' is unseen in" in capsys.readouterr().err
    assert not (tmp_path / "scores").exists()
    assert "Broken feed" in (tmp_path / "drift.html").read_text(encoding="utf-8")
