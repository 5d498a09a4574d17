"""Every check, on one policy."""

from collections.abc import Mapping

from episem_guard.authoring.check.against_tools import ToolCheck
from episem_guard.authoring.check.conversation import check_conversation
from episem_guard.authoring.check.findings import CheckFinding, Findings, Reporter
from episem_guard.authoring.check.layering import check_layering
from episem_guard.authoring.check.load_errors import report_load_errors
from episem_guard.authoring.check.structure import check_structure
from episem_guard.authoring.check.tool_gaps import check_loopholes
from episem_guard.authoring.check.unseen_errors import check_errors
from episem_guard.authoring.check.variables import check_expressions
from episem_guard.authoring.signatures import Signature
from episem_guard.policy.compile import parse_policy
from episem_guard.policy.errors import PolicyError


def check_policy(text: str, file: str, tools: Mapping[str, Signature] | None) -> list[CheckFinding]:
    findings = Findings(file, text)
    try:
        rulebook = parse_policy(text, file)
    except PolicyError as error:
        report_load_errors(findings, error, text, file)
        return findings.in_order()
    reporter = Reporter(findings, rulebook.document)
    check_structure(reporter, rulebook)
    check_layering(reporter, rulebook, tools or ())
    check_expressions(reporter, rulebook, tools or {})
    check_conversation(reporter, rulebook)
    check_errors(reporter, rulebook, tools or {})
    check_loopholes(reporter, rulebook, tools or {})
    if tools is not None:
        ToolCheck(reporter, rulebook, tools).run()
    return findings.in_order()
