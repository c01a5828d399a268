"""The schema, the action and the workflows."""

import json
from pathlib import Path

import pytest
import yaml
from support import BINARY, LEAK, TOP, run, succeed

SETTINGS = """\
select = ["unreleased-handle"]
exclude = ["vendor"]
defines = ["A=1"]
severity = { unreleased-handle = "note" }
per-path-ignores = { "tests/**" = ["all"] }
"""


@pytest.mark.parametrize(
    ("old", "new"), [("", ""), ("select", "selekt"), ("note", "fatal"), ('"all"', '"any"'), ('["vendor"]', "1")]
)
def test_the_schema_accepts_what_gpulint_accepts(root: Path, old: str, new: str) -> None:
    (root / "gpulint.toml").write_text(SETTINGS.replace(old, new))
    by_schema = run("check-jsonschema", "--schemafile", TOP / "gpulint.schema.json", "gpulint.toml", cwd=root)
    assert (by_schema.returncode, run("gpulint", "check", cwd=root).returncode) == ((1, 2) if old else (0, 0))


def test_the_action_and_workflows_fit_githubs_schemas() -> None:
    succeed("check-jsonschema", "--builtin-schema", "github-actions", "action.yml", cwd=TOP)
    workflows = [*TOP.glob(".github/workflows/*.yml"), TOP / "examples/github-workflow.yml"]
    succeed("check-jsonschema", "--builtin-schema", "github-workflows", *workflows, cwd=TOP)


def test_the_actions_script_annotates_or_writes_sarif(root: Path, tmp_path: Path) -> None:
    steps = yaml.safe_load((TOP / "action.yml").read_text())["runs"]["steps"]
    (script,) = (step["run"] for step in steps if step.get("id") == "check")
    (tmp_path / "gpulint").mkdir()
    (tmp_path / "gpulint/bin").symlink_to(BINARY.parent)
    for name in ("a b.cu", "c.cu", "unnamed.cu"):
        (root / name).write_text(LEAK)
    inputs = (f"RUNNER_TEMP={tmp_path}", "PATHS=a b.cu\nc.cu\n", "ARGS=--select unreleased-handle")

    annotated = run("env", *inputs, "SARIF_FILE=", "bash", "-ec", script, cwd=root)
    assert annotated.returncode == 1
    assert annotated.stdout.count("title=gpulint") == 2
    succeed("env", *inputs, "SARIF_FILE=out.sarif", "bash", "-ec", script, cwd=root)
    assert len(json.loads((root / "out.sarif").read_text())["runs"][0]["results"]) == 2
