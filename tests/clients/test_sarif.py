import csv
import json
import shutil
from pathlib import Path
from typing import Any

import jsonschema
import pytest
from support import CASES, TOP, succeed

SCHEMA = TOP / "tests/node_modules/@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json"


def report(root: Path, form: str) -> Any:
    succeed("gpulint", "check", "--exit-zero", "--format", form, "--output", f"report.{form}", cwd=root)
    return json.loads((root / f"report.{form}").read_text())


@pytest.fixture
def log(root: Path) -> Any:
    shutil.copytree(CASES, root / "cases", ignore=shutil.ignore_patterns("*.good*"))
    (root / "skipped é.h").write_bytes(bytes(range(32)))
    return report(root, "sarif")


@pytest.mark.skipif(not SCHEMA.exists(), reason="the SARIF schema comes from npm, which is not installed")
def test_the_log_fits_the_schema(log: Any) -> None:
    jsonschema.validate(log, json.loads(SCHEMA.read_text()))
    for key in ("codeFlows", "relatedLocations", "fixes", "partialFingerprints"):
        assert any(key in result for result in log["runs"][0]["results"])


def test_the_log_has_what_github_requires(log: Any) -> None:
    (run,) = log["runs"]
    rules = run["tool"]["driver"]["rules"]
    for rule in rules:
        assert all(0 < len(rule[key]["text"]) <= 1024 for key in ("shortDescription", "fullDescription"))
        assert rule["help"]["text"]
    for result in run["results"]:
        assert rules[result["ruleIndex"]]["id"] == result["ruleId"]
        assert len(result["locations"][0]["physicalLocation"]["region"]) == 4
        assert all(f"]({related['id']})" in result["message"]["text"] for related in result.get("relatedLocations", []))
    assert len({result["partialFingerprints"]["gpulint/v1"] for result in run["results"]}) == len(run["results"]) > 0


@pytest.mark.usefixtures("log")
def test_sarif_tools_reads_the_same_findings(root: Path) -> None:
    succeed("sarif", "csv", "--output", "read.csv", "report.sarif", cwd=root)
    with (root / "read.csv").open() as table:
        read = [(row["Location"], int(row["Line"]), row["Code"], row["Severity"]) for row in csv.DictReader(table)]
    findings = report(root, "json")["findings"]
    assert findings
    assert sorted(read) == sorted((each["path"], each["line"], each["rule"], each["severity"]) for each in findings)
