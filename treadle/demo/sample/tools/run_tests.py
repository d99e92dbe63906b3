"""Runs the tests and writes junit.xml, with the standard library alone."""

import runpy
import sys
import unittest
from pathlib import Path
from xml.etree import ElementTree

# Cached bytecode would hide a fix that keeps the file's size and comes within the same second.
sys.dont_write_bytecode = True


def run_tests():
    """Maps each test's name to why it failed, or to None."""
    outcomes = {}
    for path in sorted(Path("tests").glob("test_*.py")):
        for case in runpy.run_path(str(path)).values():
            if isinstance(case, type) and issubclass(case, unittest.TestCase):
                for name in unittest.defaultTestLoader.getTestCaseNames(case):
                    outcomes[f"tests.{path.stem}.{case.__name__}.{name}"] = failure_of(case(name))
    return outcomes


def failure_of(test):
    try:
        test.debug()
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def main():
    sys.path.insert(0, ".")
    outcomes = run_tests()
    suite = ElementTree.Element("testsuite", name="tests")
    for test, failure in outcomes.items():
        classname, _, name = test.rpartition(".")
        element = ElementTree.SubElement(suite, "testcase", classname=classname, name=name)
        if failure:
            ElementTree.SubElement(element, "failure", message=failure)
            print(f"FAILED {name}: {failure}")
    ElementTree.ElementTree(suite).write("junit.xml")
    failed = sum(map(bool, outcomes.values()))
    print(f"{len(outcomes) - failed} of {len(outcomes)} tests pass")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
