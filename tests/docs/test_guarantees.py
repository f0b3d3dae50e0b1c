"""Each rule of docs/guarantees.md names tests, and they exist."""

import re
import unittest
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
PATTERNS = {
    "*.cpp": r"^TEST(?:_F|_P)?\((\w+),\s+(\w+)\)",
    "test_*.py": r"^ *def (test_\w+)",
    "CMakeLists.txt": r"^hotfuse_test\((\w+)",
}


def defined_tests():
    return {
        ".".join(match.groups())
        for files, pattern in PATTERNS.items()
        for file in TESTS.rglob(files)
        for match in re.finditer(pattern, file.read_text("utf-8"), re.MULTILINE)
    }


class Guarantees(unittest.TestCase):
    def test_each_names_tests_that_exist(self):
        page = (TESTS.parent / "docs/guarantees.md").read_text("utf-8")
        rows = re.findall(r"^\| (?!Rule \|)(.*) \|(.*)\|$", page, re.MULTILINE)
        self.assertTrue(rows)
        defined = defined_tests()
        for rule, cell in rows:
            with self.subTest(rule):
                named = set(re.findall("`(.*?)`", cell))
                self.assertTrue(named)
                self.assertEqual(named - defined, set())
