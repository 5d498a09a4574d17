"""Where the policies and pages that come with the package are."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def shipped_policy(name: str) -> Path:
    return shipped_folder("policies") / f"{name}.yaml"


def shipped_names() -> list[str]:
    files = shipped_folder("policies").glob("*.yaml")
    return sorted(path.stem for path in files if "." not in path.stem)


def shipped_folder(name: str) -> Path:
    """The wheel holds it inside the package; a checkout, at its top."""
    folder = _PACKAGE / name
    return folder if folder.is_dir() else _PACKAGE.parents[1] / name
