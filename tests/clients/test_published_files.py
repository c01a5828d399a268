"""The schema, the action and the workflows."""

import json
import tarfile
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


@pytest.mark.parametrize(("tag", "output"), [("v1", "found=true\n"), ("main", "")])
def test_the_action_takes_a_releases_binary_if_there_is_one(tmp_path: Path, tag: str, output: str) -> None:
    steps = yaml.safe_load((TOP / "action.yml").read_text())["runs"]["steps"]
    (script,) = (step["run"] for step in steps if step.get("id") == "download")
    name, program, outputs = "gpulint-x86_64-unknown-linux-gnu", tmp_path / "program", tmp_path / "outputs"
    program.write_text(f'#!/bin/sh\nexec "{BINARY}" "$@"\n')
    program.chmod(0o755)
    outputs.touch()
    (tmp_path / "v1").mkdir()
    with tarfile.open(tmp_path / f"v1/{name}.tar.gz", "w:gz") as archive:
        archive.add(program, f"{name}/gpulint")
    runner = ("RUNNER_OS=Linux", "RUNNER_ARCH=X64", f"RUNNER_TEMP={tmp_path}", f"GITHUB_OUTPUT={outputs}")
    release = f"RELEASE={(tmp_path / tag).as_uri()}"
    succeed("env", *runner, release, "bash", "-eo", "pipefail", "-c", script, cwd=tmp_path)
    assert outputs.read_text() == output
    assert (tmp_path / "gpulint/bin/gpulint").exists() == bool(output)


def test_every_hook_takes_the_same_files() -> None:
    (local,) = yaml.safe_load((TOP / "examples/pre-commit-wheel.yaml").read_text())["repos"][0]["hooks"]
    assert {hook["files"] for hook in yaml.safe_load((TOP / ".pre-commit-hooks.yaml").read_text())} == {local["files"]}
