"""What pyproject.toml lets pip install is no older than what the tests run on."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.paths import ROOT

SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT = SETTINGS["project"]


def versions(lines, operator):
    """For each requirement's name, the versions that it gives with this operator."""
    return [
        (canonicalize_name(each.name), [s.version for s in each.specifier if s.operator == operator])
        for each in map(Requirement, lines)
        if each.name != PROJECT["name"]
    ]


def test_each_lower_bound_is_the_version_that_the_tests_run_on():
    tested = dict(versions((ROOT / "constraints.txt").read_text().split(), "=="))
    extras = [line for lines in PROJECT["optional-dependencies"].values() for line in lines]
    bounds = versions([*PROJECT["dependencies"], *extras, *SETTINGS["build-system"]["requires"]], ">=")
    assert bounds == [(name, tested[name]) for name, _ in bounds]


def test_each_package_that_the_source_imports_is_a_dependency_and_so_has_a_bound():
    imported = set()
    for file in (ROOT / "operator").rglob("*.py"):
        for statement in ast.walk(ast.parse(file.read_text())):
            if isinstance(statement, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in statement.names)
            elif isinstance(statement, ast.ImportFrom):
                imported.add(statement.module.partition(".")[0])
    providers = packages_distributions()
    needed = {
        canonicalize_name(providers[name][0]) for name in imported - sys.stdlib_module_names - {"berth"}
    }
    declared = dict(versions([*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["sandbox"]], ">="))
    assert needed - declared.keys() == set()
