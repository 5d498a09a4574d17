"""Follows docs/tutorial.md word for word.

TUTORIAL_BIN names the bin folder of another environment to follow it in, such as the wheel's.
"""

import os
import re
import subprocess
import sysconfig

from tests.authoring.store import ROOT

BLOCKS = re.findall(
    r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```$',
    (ROOT / "docs/tutorial.md").read_text(encoding="utf-8"),
    re.MULTILINE | re.DOTALL,
)


def test_every_command_prints_what_the_tutorial_shows(tmp_path):
    programs = os.environ.get("TUTORIAL_BIN", sysconfig.get_path("scripts"))
    own_tree = {} if "TUTORIAL_BIN" in os.environ else {"PYTHONPATH": str(ROOT / "src")}
    ran = []
    for language, file, text in BLOCKS:
        if file:
            (tmp_path / file).write_text(text, encoding="utf-8")
            continue
        assert language == "console"
        for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
            command, shown = step.split("\n", 1)
            done = subprocess.run(
                command,
                shell=True,
                cwd=tmp_path,
                env={"PATH": programs + os.pathsep + os.defpath, "HOME": str(tmp_path)} | own_tree,
                capture_output=True,
                text=True,
            )
            has_finding = "error[" in shown or "Verdict: deny" in shown
            assert (done.stdout, done.returncode) == (shown, has_finding), done.stderr
            ran.append(command)
    assert ran[0].startswith("episem-guard init") and ran[-1] == "python omissions.py"


def test_the_example_holds_the_files_of_the_tutorial():
    files = [path for path in ROOT.glob("examples/refunds/*") if path.suffix in (".py", ".yaml")]
    example = {path.name: path.read_text(encoding="utf-8") for path in files}
    assert example == {file: text for _, file, text in BLOCKS if file}
