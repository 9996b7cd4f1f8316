import os
import subprocess
import sys

from mlincomplete.support.parallel import map_processes
from mlincomplete.support.parameters import enable_flag_spelling, format_parameter

THREAD_COUNT_SCRIPT = """
import numpy
from threadpoolctl import threadpool_info, threadpool_limits
from mlincomplete.support.parallel import limit_blas_threads

def print_thread_counts():
    print(*{library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"})

threadpool_limits(2)
with limit_blas_threads():
    import scipy.linalg  # its own BLAS must already be limited
    print_thread_counts()
threadpool_limits(2)
with limit_blas_threads():
    print_thread_counts()
print_thread_counts()
"""


def run_with_two_blas_threads(script, cwd=None):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    process = subprocess.run([sys.executable, "-c", script], cwd=cwd, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_threadpoolctl_limits_every_blas_library_and_restores_it():
    assert run_with_two_blas_threads(THREAD_COUNT_SCRIPT).splitlines() == ["1", "1", "2"]


def test_library_with_multithreaded_blas_writes_same_model_as_command(mlinc, files):
    mlinc("train", "--arff", "train.arff")
    script = (
        "import sys, mlincomplete as ml; ml.train(ml.read('train.arff')).save('library.npz'); "
        "print('threadpoolctl' in sys.modules)"
    )
    assert run_with_two_blas_threads(script, files) == "True\n"
    assert (files / "library.npz").read_bytes() == (files / "model.npz").read_bytes()


def test_worker_processes_inherit_parameter_spelling():
    with enable_flag_spelling():
        assert list(map_processes(format_parameter, ["top_k"], jobs=2)) == ["--top-k"]
    assert list(map_processes(format_parameter, ["top_k"], jobs=2)) == ["top_k"]
