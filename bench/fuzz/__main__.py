"""A coverage-guided fuzzer for the loader, the evaluator, the reply reader, `said` and `host`.

    pip install -e '.[fuzz]'
    python -m bench.fuzz loader -max_total_time=200
    python -m bench.fuzz evaluator -max_total_time=200
    python -m bench.fuzz reader -max_total_time=200
    python -m bench.fuzz said -max_total_time=200
    python -m bench.fuzz host -max_total_time=200

Other flags are libFuzzer's. It stops at the first crash, or at an input that takes ten seconds, and
saves that input. Give the saved file in place of the flags to run it again.
"""

import logging
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["episem_guard"]):
    from bench.fuzz.targets import TARGETS, WORDS


def main(name: str, *flags: str) -> None:
    logging.disable(logging.WARNING)
    run, seeds = TARGETS[name]
    # libFuzzer ends the process itself, so this folder is left for the system to clear.
    folder = Path(tempfile.mkdtemp(prefix=f"fuzz-{name}-"))
    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(seeds()):
        (corpus / str(number)).write_bytes(seed)
    spelt = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in WORDS)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in spelt))
    inputs = [] if any(not flag.startswith("-") for flag in flags) else [str(corpus)]
    settings = ["-timeout=10", f"-dict={folder}/words", f"-artifact_prefix={folder}/"]
    atheris.Setup([sys.argv[0], *settings, *flags, *inputs], run)
    atheris.Fuzz()


if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
    sys.exit(__doc__)
main(*sys.argv[1:])
