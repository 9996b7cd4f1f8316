"""Run keys name the files of a results directory, so a changed key would repeat every stored run."""

from dataclasses import replace

import pytest

from mlincomplete.experiments.config_loader import read_study
from mlincomplete.experiments.plan import plan_study
from mlincomplete.experiments.protocol_folds import Sampling
from mlincomplete.experiments.runs import Run
from mlincomplete.model.config import Decision, TrainingConfig

ARFF = """\
@relation 'tiny: -C 2'
@attribute a {0,1}
@attribute b {0,1}
@attribute x numeric
@attribute colour {red,green}
@data
1,0,0.5,red
0,?,1.5,green
?,1,-2,red
"""
STUDY = """\
sets.tiny.arff = "a.arff"
remove_rates = [0.5]
protocols = [
    "cells", "native", "one-positive", "one-positive-one-negative", "late-incremental", "late-at-once",
    "late-ignored", "inductive", "transductive",
]
[methods]
random = {}
auto = { protocols = "cells" }
mlp = { protocols = "cells" }
bain = { protocols = "cells" }
bpmll = { protocols = "cells" }
br = { protocols = "cells" }
mlknn = { protocols = "cells" }
win = { protocols = "cells" }
maxent = { protocols = "cells" }
chain = { protocols = "cells" }
auto-pu = { method = "auto", missing = "positive", cardinality = 1.5, top_k = 1, protocols = "one-positive" }
bain-theta = { method = "bain", theta = 0.2, hidden = 4, optimize = "f1", protocols = "late-incremental" }
chain-tri = { method = "chain", wrapper = "tri", base = "svm", threshold = 0.3, protocols = "inductive" }
[quick]
folds = 3
seed = 7
test_rate = 0.25
late_labels = 1
methods = ["mlknn"]
protocols = ["inductive"]
sets.tiny = { arff = "a.arff", ignore = "colour" }
"""

# Computed by release 0.1.0. Never regenerate them.
EXPECTED_KEYS = {
    ("random", "cells"): "8fb7f33ed1ee81854b7143b24f9ad1b6",
    ("random", "native"): "51b7eb633b88f7285209d3d495fcef53",
    ("random", "one-positive"): "e9c14ff7c2ea1d1804b4934b14190bd1",
    ("random", "one-positive-one-negative"): "2fdc763bdec0795dc875178490236f0b",
    ("random", "late-incremental"): "a8ab779a1be3995074e0512ba93d76b1",
    ("random", "late-at-once"): "51b7eb633b88f7285209d3d495fcef53",
    ("random", "late-ignored"): "68c38d290dfe0aed3d77688e4715f987",
    ("random", "inductive"): "016ca37ce6e0abf167e3805f036b2f35",
    ("random", "transductive"): "05bb1f2145339abfa0f8bc936cceddcf",
    ("auto", "cells"): "5c31f0188e62bfacbb81c82869ee97e8",
    ("mlp", "cells"): "d99679fcf65909264f8ef7a287b21b3e",
    ("bain", "cells"): "2177a00f273efa24ac0d3bfcaf19647e",
    ("bpmll", "cells"): "4f6e449317d311458e1f3ef7efcea725",
    ("br", "cells"): "3efbc1da0018fa75e0b2d3faf83c4770",
    ("mlknn", "cells"): "7a3d59e0d33b527d7def8d9679b88936",
    ("win", "cells"): "f70e83a61b8594d2eefa9d07ee2bfed4",
    ("maxent", "cells"): "c48117b8c269de6090ad81cbff96f274",
    ("chain", "cells"): "2dc0bc097b7aaa943ee65226f7352f67",
    ("auto-pu", "one-positive"): "b229627aeefd787f264fbfb7d1e7c79a",
    ("bain-theta", "late-incremental"): "59fd8ed754e5aa9d89705fb97aab4162",
    ("chain-tri", "inductive"): "e2776cb8f5a7771f1ca17c00a63cb12c",
}
EXPECTED_QUICK_KEYS = {
    ("mlknn", "inductive"): "aefb8e804b33611c0f82ebf3b4de6971",
}


@pytest.mark.parametrize(("quick", "expected"), [(False, EXPECTED_KEYS), (True, EXPECTED_QUICK_KEYS)])
def test_run_keys_match_the_first_release(tmp_path, quick, expected):
    (tmp_path / "a.arff").write_text(ARFF)
    (tmp_path / "study.toml").write_text(STUDY)
    plan = plan_study(read_study(str(tmp_path / "study.toml"), quick))
    runs = {(record.method, record.protocol): plan.runs[record.key] for record in plan.records}
    assert {names: replace(run, version="0.1.0").key for names, run in runs.items()} == expected
    assert not {run.key for run in runs.values()} & set(expected.values())  # every protocol's splits have changed


def test_run_key_changes_with_the_encoder_weights(tmp_path):
    keys = set()
    for weights in (b"first", b"second", b"first"):
        (tmp_path / "model.safetensors").write_bytes(weights)
        keys.add(Run("data", "cells", 0, Sampling(), TrainingConfig(embeddings=str(tmp_path)), Decision()).key)
    assert len(keys) == 2
