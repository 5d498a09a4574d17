"""From what a tool returned to the `result` that a source's expressions see."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from episem_guard.data.literals import read_literal
from episem_guard.data.patterns import as_utf8
from episem_guard.data.values import (
    DISPUTED,
    UnreadableError,
    frozen,
    leaves,
    read_json,
)
from episem_guard.evidence.returned import STRUCTURED, Returned, texts_in
from episem_guard.policy.document import MAX_BYTES, Document
from episem_guard.policy.errors import PolicyError
from episem_guard.policy.model import Parse

_ERROR_TEXT = re.compile(
    r"\s*+((?i:error|exception|traceback)\W+\w|[\w.]{1,80}(Error|Exception)\b)"
)
_SAYS_NONE = re.compile(
    r"(?i)\s*+(\[INFO\] )?(none|nothing( found)?|(there (are|were) |found )?(no|0) (\w++ ){0,2}?"
    r"(?!permissions|credentials|connections|rights|responses)[a-z]+[a-rt-z]s"
    r"( (were )?found)?( (for|on|in) [\w-]++( \w*+-?\d++)?)?)?[.!]?\s*+"
)


class MisfitError(UnreadableError):
    """The reply's text is not what `parse` declares. A parser's own message could quote it."""

    def __init__(self, text: str | None) -> None:
        super().__init__("it is not in the form that the source's `parse` declares")
        self.text = text


class ScalarText(str):
    """A reply such as `94107` or `true`, which only a fact's schema can tell from text."""

    __slots__ = ()


class Parsed(NamedTuple):
    forms: list[Any]
    """One `result`, or two where content and artifact differ in kind. Answers must agree."""
    documents: Any = None
    """An artifact of source documents. It is read only if the content holds no answer."""
    may_be_entry: bool = False
    """The reply is one text block, which is also how MCP sends a list of one entry."""
    has_notice: bool = False
    """Its text blocks are JSON and prose, so they are not the entries of one list."""
    has_empty_artifact: bool = False
    """It was passed over, since the content may say more."""


def parsed(returned: Returned, parse: Parse) -> Parsed:
    """Raises `UnreadableError` if the reply is not what `parse` declares, or is past a limit."""
    if returned.problem:
        raise UnreadableError(returned.problem.detail)
    content, artifact = returned.content, returned.artifact
    texts = texts_in(content)
    is_lone_block = artifact is None and type(content) is list and len(content) == len(texts) == 1
    is_structured = isinstance(artifact, dict) and artifact.keys() == {STRUCTURED}
    if parse is not None:
        if not texts and (is_structured or content is None) and artifact is not None:
            content = _unwrapped(artifact[STRUCTURED], None) if is_structured else artifact
        data = _declared(parse, texts or texts_in(content), content)
        return Parsed([data], may_be_entry=is_lone_block and parse in _PARSERS)
    if is_structured:
        return Parsed([_structured(artifact[STRUCTURED], texts)])
    data = _undeclared(content, texts)
    if artifact is None:
        kinds = set(map(type, data)) if len(texts) > 1 and len(texts) == len(content) else set()
        has_notice = str in kinds and bool(kinds & {dict, list})
        return Parsed([data], may_be_entry=is_lone_block, has_notice=has_notice)
    return _with_artifact(data, as_result(_undeclared(artifact, texts_in(artifact))))


def data_of(returned: Returned, parse: Parse = None) -> Any:
    """The `result` that a source sees; the content's, if the artifact offers another."""
    return as_result(parsed(returned, parse).forms[0])


def as_result(form: Any) -> Any:
    return read_json(form) if type(form) is ScalarText else form


def looks_like_error(form: Any) -> bool:
    """A guess, so it may only withhold a value or name a cause. It never supplies a value."""
    if isinstance(form, dict):
        return bool(form.get("error") or form.get("errors"))
    return type(form) is str and _ERROR_TEXT.match(form) is not None


def _declared(parse: Parse, texts: list[str], content: Any) -> Any:
    if parse in _PARSERS:
        # A tool's own dict or list is what its JSON would be parsed into.
        parts = [parse_text(str(parse), text) for text in texts]
        return content if not texts else parts[0] if len(parts) == 1 else parts
    if not texts:
        raise MisfitError(None)
    text = "\n".join(texts)
    if parse is None or isinstance(parse, str):
        return text
    # RE2's `$` knows no carriage return.
    clean = as_utf8(text.removeprefix("\ufeff").replace("\r\n", "\n"))
    if (match := parse.search(clean)) is None:
        raise MisfitError(text)
    return {name: group for name, group in match.groupdict().items() if group is not None}


def parse_text(parser: str, text: str) -> Any:
    if parser != "json" and len(text) > MAX_BYTES:
        raise UnreadableError(f"it is longer than the limit of {MAX_BYTES:,} characters")
    try:
        return _PARSERS[parser](text)
    except UnreadableError:
        raise
    except (ValueError, SyntaxError, TypeError, OverflowError, RecursionError, MemoryError):
        raise MisfitError(text) from None


def _read_yaml(text: str) -> Any:
    try:
        return Document(text, "", read_json).data
    except PolicyError as error:
        if limit := re.fullmatch(r"the file ([\w ]+ the limit of [\w, ]+)", error.cause):
            raise UnreadableError(f"it {limit[1]}") from None
        raise


_PARSERS: dict[Parse | str, Callable[[str], Any]] = {
    "json": read_json,
    "python": read_literal,
    "yaml": _read_yaml,
}


def _undeclared(content: Any, texts: list[str]) -> Any:
    """JSON is parsed, and other text is left alone. Several text blocks are a list."""
    parts = [_json_or_text(text) for text in texts]
    if type(content) is list and len(parts) < len(content):
        # Beside images or links, only JSON is plainly the answer.
        return parts[0] if len(parts) == 1 and isinstance(parts[0], dict | list) else content
    return content if not parts else parts[0] if len(parts) == 1 else list(map(as_result, parts))


def _json_or_text(text: str) -> Any:
    try:
        data = read_json(text)
    except UnreadableError:
        raise
    except ValueError:
        return text
    return ScalarText(text) if type(data) in (int, float, Decimal, bool) else data


def _unwrapped(structured: Any, content: Any) -> Any:
    """MCP servers wrap whatever is not an object. The text beside it is not wrapped."""
    is_wrapped = isinstance(structured, dict) and structured.keys() == {"result"}
    return structured["result"] if is_wrapped and content != structured else structured


def _structured(structured: Any, texts: list[str]) -> Any:
    """MCP's structured content, less what JSON in the text beside it contradicts."""
    is_quoted = len(texts) != 1 or texts[0] in leaves(structured)
    stated = None if is_quoted else as_result(_json_or_text(texts[0]))
    data = _unwrapped(structured, stated)
    if type(data) is str:
        return _json_or_text(data)
    if isinstance(data, dict):
        stated = stated if isinstance(stated, dict) else {}
        return {key: _agreed(stated.get(key, item), item) for key, item in data.items()}
    says_nothing_else = stated is None or type(stated) is str or data == [stated]
    is_wrapper = isinstance(stated, dict) and data is not None
    return data if says_nothing_else or is_wrapper else _agreed(stated, data)


def _with_artifact(content: Any, artifact: Any) -> Parsed:
    # Tools also send an empty artifact for "no artifact", so the text has to say the same.
    if type(content) is str:
        says_more = not _SAYS_NONE.fullmatch(content)
    else:
        says_more = type(content) is not list and any(leaves(as_result(content)))
    if isinstance(artifact, str) or (artifact in ([], {}) and says_more):
        return Parsed([content], has_empty_artifact=not isinstance(artifact, str))
    if content is None or type(content) is str:
        return Parsed([artifact])
    if isinstance(content, dict) and isinstance(artifact, dict):
        shared = {key: _agreed(content.get(key, item), item) for key, item in artifact.items()}
        return Parsed([content | shared])
    if isinstance(artifact, list) and artifact and all(map(_is_document, artifact)):
        return Parsed([content], documents=artifact)
    if isinstance(content, list) and isinstance(artifact, list):
        if 0 < len(content) <= len(artifact) and all(map(_is_excerpt, content, artifact)):
            return Parsed([artifact])
        if len(content) != len(artifact):
            return Parsed([DISPUTED])
    return Parsed([content, artifact])


def _is_excerpt(shown: Any, entry: Any) -> bool:
    """A tool may show the model only some columns of its first rows."""
    are_rows = isinstance(shown, dict) and isinstance(entry, dict)
    return are_rows and frozen(shown) == frozen({k: v for k, v in entry.items() if k in shown})


def _agreed(first: Any, second: Any) -> Any:
    return second if frozen(first) == frozen(second) else DISPUTED


def _is_document(entry: Any) -> bool:
    return isinstance(entry, dict) and "page_content" in entry
