"""Runs a program to its end or its time limit, and leaves nothing of its process group behind."""

import os
import selectors
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired

from episem_bench.runs.errors import ProgramError, RunError

MAX_OUTPUT_BYTES = 2**20
QUOTED_BYTES = 800
SECONDS_BETWEEN_LOOKS = 0.02
SECONDS_TO_CLEAN_UP = 2.0


def run_program(
    argv: Sequence[str],
    request: str,
    *,
    folder: Path,
    environment: Mapping[str, str],
    timeout: float,
    check: Callable[[], None],
) -> str:
    """The program's standard output. `check` is called as it runs, and raises to end it."""
    deadline = time.monotonic() + timeout
    with _started(argv, folder, environment) as process, selectors.DefaultSelector() as pipes:
        assert process.stdin and process.stdout and process.stderr
        output, errors = bytearray(), bytearray()
        pipes.register(process.stdout, selectors.EVENT_READ, output)
        pipes.register(process.stderr, selectors.EVENT_READ, errors)
        # A request is far smaller than a pipe's buffer, so this never waits for the program.
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(request.encode())
        # A child may hold the pipes open, so their end is not waited for.
        while (code := process.poll()) is None or _has_more(pipes, process):
            check()
            if time.monotonic() > deadline:
                late = f"the program was ended at its time limit of {timeout:g} seconds (--timeout)"
                raise ProgramError(_quoting(late, errors))
            _read(pipes)
            del errors[:-QUOTED_BYTES]
            if len(output) > MAX_OUTPUT_BYTES:
                raise ProgramError("the program printed over 1 MiB. Print only the closing text")
    if code:
        ending = f"exited with code {code}" if code > 0 else f"was ended by signal {-code}"
        raise ProgramError(_quoting(f"the program {ending}", output, errors))
    return output.decode("utf-8-sig", "replace").strip()


def _has_more(pipes: selectors.BaseSelector, ended: Popen[bytes]) -> bool:
    """Whether output is still to be read, once the program's children can add nothing to it."""
    _signal_group(ended, signal.SIGKILL)
    return bool(pipes.select(0))


def _read(pipes: selectors.BaseSelector) -> None:
    for pipe, _ in pipes.select(SECONDS_BETWEEN_LOOKS):
        if written := os.read(pipe.fd, 2**16):
            pipe.data.extend(written)
        else:
            pipes.unregister(pipe.fileobj)


def _quoting(fault: str, *streams: bytearray) -> str:
    last_words = [stream[-QUOTED_BYTES:].decode(errors="replace").strip() for stream in streams]
    return ": ".join(filter(None, [fault, *last_words]))


@contextmanager
def _started(
    argv: Sequence[str], folder: Path, environment: Mapping[str, str]
) -> Iterator[Popen[bytes]]:
    try:
        process = Popen(
            argv,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            cwd=folder,
            env=environment,
            start_new_session=True,
        )
    except OSError as error:
        raise RunError(
            f"cannot start {argv[0]}: {error.strerror}. A script needs a first line such as "
            "#!/bin/sh, which names a program that exists, and LF line ends."
        ) from error
    with process:
        try:
            with _ended_if_the_run_dies(process):
                yield process
        finally:
            _signal_group(process, signal.SIGTERM)
            with suppress(TimeoutExpired):
                process.wait(SECONDS_TO_CLEAN_UP)
            _signal_group(process, signal.SIGKILL)


@contextmanager
def _ended_if_the_run_dies(process: Popen[bytes]) -> Iterator[None]:
    """A killed run cleans nothing up, and its programs would go on spending. Its pipe closes."""
    watch = ["/bin/sh", "-c", f"read -r line; kill -s KILL -- -{process.pid}"]
    with Popen(watch, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True) as sh:
        try:
            yield
        finally:
            sh.kill()


def _signal_group(process: Popen[bytes], number: int) -> None:
    # macOS says "not permitted" of a group in which every process has ended.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
