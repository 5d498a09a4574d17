"""Moving an open question out of a journal of format 2, when its call is made again.

No migration can do this: that format held neither a question's tool nor its thread's id, and left
it in place once it was answered. Only the call's key can find it.
"""

from episem_guard.evidence.records import Confirmation
from episem_guard.guard import stubs
from episem_guard.guard.asking import plainly, secrets_in
from episem_guard.guard.attempt import Attempt
from episem_guard.guard.effects import Steps
from episem_guard.guard.exchanges import id_for, own_questions
from episem_guard.guard.questions import Question, body_of


def upgrade_question(attempt: Attempt) -> Steps[None]:
    """Log the call's older question in today's form, if it has one."""
    host, thread = attempt.host, attempt.host.thread
    if not thread.log.of("question") or any(own_questions(attempt)):
        return
    keys = [name for key in host.run_keys for name in (key, f"{key}:{attempt.tool}")]
    for key in keys:
        if (event := thread.get("question", key)) and event.body and event.body["questions"]:
            *earlier, old = event.body["questions"]
            lines = [None, old["description"], *old["description"].splitlines()]
            sent = plainly(attempt.sent.given)
            entries = [entry for entry in attempt.rules.confirms if entry.by == "reviewer"]
            question = Question(
                id=id_for(attempt, host.run_keys[0], 0),
                policy=thread.rulebook.name,
                tool=attempt.tool,
                thread_id=thread.id,
                call_id=attempt.sent.id,
                caller=attempt.caller,
                asked_at=event.at,
                confirmations=[
                    Confirmation(by="reviewer", text=text, when=confirm.when.text)
                    for text in lines
                    for confirm in entries[:1]
                ],
                expires=min((entry.expires for entry in entries if entry.expires), default=None),
                **secrets_in(attempt, old["args"], sent),
                sent=sent,
                given=sent if old["edited_args"] is None else old["edited_args"],
                is_edited=old["edited_args"] is not None,
                answers_before=len(earlier) if host.keeps_answers else 0,
                **{name: old[name] for name in ("args", "description", "rules", "missing")},
            )
            yield from thread.write(stubs.leave(attempt, question.id))
            yield from thread.write([("asked", question.id, body_of(question))])
            yield from thread.write([("question", key, {})], replace=True)
            yield from thread.refresh()
            return
