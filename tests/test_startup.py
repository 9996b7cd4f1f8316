import subprocess
import sys

PROGRAM = """
import sys
from mlincomplete.support.startup import configure_interpreter
configure_interpreter()
import numpy, scipy.sparse
print("numpy.testing._private.utils" in sys.modules, "numpy.f2py.f2py2e" in sys.modules)
from numpy.testing import assert_equal
print(assert_equal(1, 1), callable(numpy.f2py.main))
"""


def test_deferred_modules_are_not_executed_by_scipy_but_remain_usable():
    output = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True).stdout
    assert output.split() == ["False", "False", "None", "True"]
