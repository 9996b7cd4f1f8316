"""An advisory lock for read-modify-write operations on a file."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

from mlincomplete.support.logging import log


@contextmanager
def lock_in_place_update(input_path: str | os.PathLike[str], output_path: str | os.PathLike[str]) -> Iterator[None]:
    """Hold an exclusive lock if both paths name one file, so that concurrent updates run one after another.

    Open `input_path` inside the `with` block. If it is `-` and standard input is redirected from the output, standard
    input is reopened on the file's current content. The kernel releases the lock if the process dies.
    """
    target = os.path.realpath(output_path)
    is_redirected = os.fspath(input_path) == "-"
    # Linux appends this suffix to the path of an open file that another process has replaced.
    source = (
        os.path.realpath("/dev/stdin").removesuffix(" (deleted)") if is_redirected else os.path.realpath(input_path)
    )
    if os.fspath(output_path) == "-" or target != source or not os.path.isfile(target):
        yield
        return
    while True:
        with open(target, "r+b") as file:  # NFS grants an exclusive lock only on a writable descriptor
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                log.info("Waiting for another process to finish updating %s.", os.fspath(output_path))
                fcntl.flock(file, fcntl.LOCK_EX)
            # The previous holder may have replaced the file, leaving this lock on an unlinked inode.
            if os.path.samestat(os.fstat(file.fileno()), os.stat(target)):
                if is_redirected and not os.path.samestat(os.fstat(0), os.stat(target)):
                    with open(target, "rb") as current:
                        os.dup2(current.fileno(), 0)
                yield
                return
