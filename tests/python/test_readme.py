import re

from helpers import ROOT, run_python


def test_the_first_program_learns_a_sine():
    first = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    assert float(run_python(first)) < 1e-3
