"""The example that goes all the way, on the raw file of California's houses."""

import numpy as np
import onnxruntime
import pytest
from sklearn.metrics import r2_score

from examples.file_to_export import build

pytestmark = pytest.mark.classic_only

LABEL = "median_house_value"


def test_both_exports_of_the_tuned_model_predict_unseen_houses(spark, real_data, tmp_path):
    model, test = build(spark, str(real_data / "california_housing.csv"), LABEL, tmp_path, 10)
    assert (model.getMaxDepth(), model.getStepSize()) == (5, 0.3)
    assert "median_income" in (tmp_path / "report.html").read_text(encoding="utf-8")

    sql = (tmp_path / "model.sql").read_text(encoding="utf-8")
    table = test.selectExpr("*", f"{sql} AS from_sql").toPandas()
    assert r2_score(table[LABEL], table["from_sql"]) > 0.7
    runtime = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    kinds = {"tensor(string)": object, "tensor(float)": np.float32}
    inputs = {own.name: table[own.name].to_numpy(kinds[own.type]) for own in runtime.get_inputs()}
    np.testing.assert_allclose(runtime.run(None, inputs)[0], table["from_sql"], rtol=1e-5)
