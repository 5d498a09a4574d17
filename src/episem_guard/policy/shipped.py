"""Where the policies that come with the package are."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def shipped_policy(name: str) -> Path:
    return _folder() / f"{name}.yaml"


def shipped_names() -> list[str]:
    return sorted(path.stem for path in _folder().glob("*.yaml") if "." not in path.stem)


def _folder() -> Path:
    """The wheel holds them inside the package; a checkout, at its top."""
    folder = _PACKAGE / "policies"
    return folder if folder.is_dir() else _PACKAGE.parents[1] / "policies"
