import csv
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_tutorial_commands_deliver_what_it_states(tmp_path):
    shutil.copytree(ROOT / "data/tutorial", tmp_path / "data/tutorial")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    script = "\n".join([f'mlinc() {{ {shlex.quote(sys.executable)} -m mlincomplete "$@"; }}', *blocks])
    process = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert process.stderr.count("Wrote 30 new answers") == 4

    output_directory = tmp_path / "walks-tutorial"
    before, after = (
        json.loads((output_directory / f"{name}.json").read_text())["metrics"] for name in ("before", "after")
    )
    assert after["overall"] > before["overall"] + 0.03

    corrections = read_rows(output_directory / "corrections.csv")
    assert sum(line["answer"] != line["recorded_value"] for line in corrections) == 2

    imputed = read_rows(output_directory / "filled.csv")
    imputed_positives = [
        cell["answer"] == "yes"
        for cell in read_rows(output_directory / "key.csv")
        if f"{cell['label']}=1" in imputed[int(cell["row"]) - 1]["mlinc_imputed"]
    ]
    precision = sum(imputed_positives) / len(imputed_positives)
    assert len(imputed_positives) > 150 and precision >= 0.88
    report = read_rows(output_directory / "report.csv")[0]
    assert float(report["precision_low"]) <= precision <= float(report["precision_high"])
    assert "Wrote 100 new answers" in process.stderr
    assert "column\tground\tearth" in (output_directory / "explanation.txt").read_text()
    assert len(read_rows(output_directory / "predictions.csv")) == 150
