import json

import numpy as np
import pytest
from scipy.stats import kstest

import mlincomplete as ml
from mlincomplete.cli.info import compute_bar_widths
from mlincomplete.dataset.summary import LabelSummary
from mlincomplete.formats.readers import DataSource, open_data
from mlincomplete.workflows.description import RowReservoir

ARFF = """@relation r\n@attribute x real\n@attribute s string\n@attribute a {0,1}\n@attribute 'b\\033[2J' {0,1}\n@data
?,u,1,0\n1,?,1,0\n{2 1,3 1}\n1,u,0,?\n"""


def test_statistics_match_hand_calculation(mlinc):
    statistics = json.loads(mlinc("info", "--labels", 2, "--json", input=ARFF).stdout)
    assert statistics["cardinality"] == pytest.approx(3 / 4 + 1 / 3)
    assert statistics["density"] == pytest.approx((3 / 4 + 1 / 3) / 2)
    assert statistics["feature_types"] == {"numeric": 1, "nominal": 0, "date": 0, "string": 1}
    assert (statistics["distinct_label_sets"], statistics["unknown_share"], statistics["complete_rows"]) == (
        2,
        1 / 8,
        3,
    )
    assert (statistics["sparse_rows"], statistics["missing_feature_cells"], len(statistics["too_few_positives"])) == (
        1,
        2,
        2,
    )


def test_plain_output_is_tab_separated_and_printable(mlinc):
    lines = mlinc("info", "--labels", 2, input=ARFF).stdout.splitlines()
    assert "rows\t4" in lines and lines[-2:] == ["a\t3\t1\t0\t1.0000\t1.0000", "b\\x1b[2J\t1\t2\t1\t0.7500\t0.7500"]


def test_file_without_rows_has_no_cardinality(mlinc):
    statistics = json.loads(mlinc("info", "--labels", 2, "--json", input=ARFF.partition("?")[0]).stdout)
    assert (statistics["rows"], statistics["cardinality"]) == (0, None)


def test_missingness_pattern_is_classified():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=(500, 70), dtype=np.int8)
    random_values = rng.random((500, 70))
    masks = {
        "none": random_values < 0,
        "all": random_values < 1,
        "at random": random_values < 0.9,
        "by row": random_values[:, :1] < 0.5,
        "by label": random_values[:1] < 0.5,
        "positives only": (labels == 0) | (random_values < 0.5),
        "uneven": random_values < rng.random((500, 1)),
    }
    for pattern, mask in masks.items():
        summary = LabelSummary(tuple(map(str, range(70))))
        for block in np.split(np.where(mask, -1, labels), 2):
            summary.add_block(block)
        statistics = summary.to_dict()
        assert statistics["missing_pattern"] == pattern
        assert (statistics["cardinality"] is None) == (pattern in ("all", "by label", "positives only"))


def test_label_sets_are_counted_across_blocks():
    labels = (np.random.default_rng(0).random((3000, 130)) < 0.01).astype(np.int8)
    summary = LabelSummary(tuple(map(str, range(130))))
    for block in np.split(labels, 3):
        summary.add_block(block)
    assert summary.to_dict()["distinct_label_sets"] == len(np.unique(labels, axis=0))


def test_nonzero_count_has_visible_bar():
    assert compute_bar_widths([1, 999, 0], 20) == [1, 19, 0]


def test_observation_rates_are_recovered(mlinc):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(6000, 4))
    ml.write(ml.dataset_from_arrays(features, features + 0.5 * rng.normal(size=features.shape) > 0.5), "full.arff")
    mlinc("remove-labels", "--data", "full.arff", "--mask", "0.6/0.2", "-o", "biased.arff")
    summary = json.loads(mlinc("info", "--data", "biased.arff", "--json").stdout)
    assert summary["missing"] == "biased"
    for rates in summary["observation_rates"].values():
        assert rates == pytest.approx({"positive": 0.6, "negative": 0.2}, abs=0.06)
    full_summary = json.loads(mlinc("info", "--data", "full.arff", "--json").stdout)
    assert full_summary["observation_rates"] is None
    assert summary["cardinality"] == pytest.approx(full_summary["cardinality"], rel=0.1)


def test_model_summary_has_observation_rates(mlinc, files):
    mlinc("train", "--data", "train.arff")
    header, *rows = mlinc("info", "--model", "model.npz").stdout.splitlines()[-5:]
    assert header == "label\tP(known|1)\tP(known|0)"
    assert [float(row.split("\t")[1]) for row in rows] == pytest.approx([0.6] * 4, abs=0.12)


def test_reservoir_samples_the_whole_file_uniformly(tmp_path):
    row_count = 200_000
    rows = "".join(f"{index},{index % 2}\n" for index in range(row_count))
    (tmp_path / "rows.arff").write_text("@relation r\n@attribute x real\n@attribute a {0,1}\n@data\n" + rows)
    reservoir = RowReservoir(1000)
    with open_data(DataSource(tmp_path / "rows.arff", labels=["a"])) as reader:
        for block in reader.iter_blocks():
            reservoir.add_block(block)
    sample = reservoir.build_sample()
    assert len(sample) == 1000 and (sample.features % 2 == sample.labels).all()
    assert kstest(sample.features[:, 0] / row_count, "uniform").pvalue > 0.01
