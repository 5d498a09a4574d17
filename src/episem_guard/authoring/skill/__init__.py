"""The skill that teaches a coding assistant to write a policy, in the Agent Skills format."""

import re
from pathlib import Path

from episem_guard.policy.shipped import shipped_folder

NAME = "episem-guard-policy"
_LINK_TO_A_PAGE = re.compile(r"\[([^\]]+)\]\(([\w/.-]+\.md)(?:#[\w-]+)?\)")


def install(parent: Path) -> Path:
    """Write the skill into a folder of its own, with the manual's pages that it links to."""
    skill = Path(__file__).with_name("SKILL.md").read_text(encoding="utf-8")
    pages = {Path(link).name for _, link in _LINK_TO_A_PAGE.findall(skill)}
    folder = parent / NAME
    (folder / "references").mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_text(skill, encoding="utf-8")
    for page in pages:
        text = (shipped_folder("docs") / page).read_text(encoding="utf-8")
        text = _LINK_TO_A_PAGE.sub(lambda link: link[0] if link[2] in pages else link[1], text)
        (folder / "references" / page).write_text(text, encoding="utf-8")
    return folder
