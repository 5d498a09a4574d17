"""Three workers on one journal, for each host. Workers 0 and 1 block, and worker 2 is async."""

import asyncio
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config
from langgraph.errors import GraphInterrupt
from langgraph.types import Command

from episem_guard import EvidenceGuard, Guard, JournalError
from episem_guard.evidence import events
from episem_guard.scripted import ScriptedModel
from tests.hosts.proxy_driver import Proxied
from tests.simulation import shop

WORKERS = 3
CALLER = "acme"
"""The user who speaks, and for whom calls are made unless they name another."""


class Reply(NamedTuple):
    text: str
    """For the model or, if the call is paused, for the reviewer."""
    asks: str | None = None
    """`person` if it is paused until it gets an answer, or `chat` if the user is to be asked."""
    question_id: str | None = None


class ToolError(Exception):
    """What the shop's tools raise."""


class Workers:
    is_remote = False
    """If so, it has no user's words, turns, edits, reloads, second caller or hang-ups."""
    resumes_turns = False
    """A retry makes all the calls of a turn again."""

    def __init__(self, url, release, fault):
        self.release, self.fault = release, fault
        self.replies = {}
        """For each call that reached the guard in this step, a `Reply` for each time it did."""
        self.put = {}
        """For each thread, the question that the user was given in this step, and its caller."""
        self.ids = {}
        """The simulation's id for each call that the guard has made itself."""
        self._running = {}
        self.options = {"journal": url, "lock_timeout": 20}
        self.options |= {"query_timeout": 60, "recovery_timeout": 60}
        if url.startswith("postgres"):
            # The server's clock cannot be made to step.
            self.options["clock"] = lambda: datetime.now(UTC)

    def worker(self, number):
        """Until another is asked for, events are written and read as by this one's process."""
        if self.options["journal"] != "memory://":
            events._IMPORT = f"worker {number % WORKERS}"
        if number % WORKERS not in self._running:
            self._running[number % WORKERS] = self.start()
        return self._running[number % WORKERS]

    def restart(self, *numbers):
        for number in numbers or list(self._running):
            if number in self._running:
                self.stop(self._running.pop(number))

    def reload(self):
        shop.publish(self.release)
        for worker in self._running.values():
            self.guard_of(worker).reload()

    def close(self):
        self.restart()

    def stop(self, worker):
        self.guard_of(worker).close()

    def guard_of(self, worker):
        return worker

    def guard(self, number=None):
        return self.guard_of(
            self.worker(min(self._running, default=0) if number is None else number)
        )

    def can_answer(self, call):
        return True

    def would_fork(self, call):
        return False

    def was_made(self, call):
        return True

    def send(self, number, calls, answers):
        """The calls go to this worker and, if they run apart, to the next ones."""
        parts = self.apart(calls)
        workers = [self.worker(number + place) for place in range(len(parts))]
        if len(parts) == 1 and number != 2 and "hangs up" not in (self.fault().kind or ""):
            return self.send_blocking(workers[0], parts[0], answers)
        sending = [self.send_async(*each, answers) for each in zip(workers, parts, strict=True)]
        return self.wait(self._until_hung_up(sending))

    def apart(self, calls):
        return [[call] for call in calls]

    def wait(self, work):
        async def to_the_end():
            await work
            while others := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(others)

        asyncio.run(to_the_end())

    async def _until_hung_up(self, sending):
        loop, tasks = asyncio.get_running_loop(), list(map(asyncio.create_task, sending))
        self.fault().hang_up = lambda: [loop.call_soon_threadsafe(each.cancel) for each in tasks]
        await asyncio.wait(tasks)
        for task in tasks:
            if not task.cancelled():
                task.result()

    @contextmanager
    def failing(self):
        """A tool's error reaches the caller, and so may the journal's, while it has a fault."""
        try:
            yield
        except ToolError:
            pass
        except Exception:
            if not self.fault().has_struck:
                raise

    def note(self, call_id, reply):
        self.replies.setdefault(call_id, []).append(reply)


class GuardWorkers(Workers):
    def start(self):
        policy, tools = shop.policy(self.release), shop.tools(self.release)
        return Guard(policy, tools, **self.options)

    def hear(self, number, thread, text):
        """Whether it went through. An application that is told otherwise does not go on."""
        with self.failing():
            self.worker(number).conversation(thread, context={"org": CALLER}).hear(text)
            return True
        return False

    hear_again = hear

    def ask(self, number, thread):
        with self.failing():
            chat = self.worker(number).conversation(thread, context={"org": CALLER})
            self.put[thread] = chat.ask(), CALLER

    def send_blocking(self, guard, calls, answers):
        with self.failing():
            self._note(self._send(guard, *calls, answers, "call"))

    async def send_async(self, guard, calls, answers):
        with self.failing():
            self._note(await self._send(guard, *calls, answers, "acall"))

    def _send(self, guard, call, answers, form):
        send = getattr(guard.conversation(call.thread, context={"org": call.caller}), form)
        answer = answers.get(call.id)
        return send(call.name, call.args, call_id=call.id, answer=answer, turn=call.turn)

    def _note(self, outcome):
        if outcome.status != "paused":
            reply = Reply(outcome.message)
        elif outcome.by == "user":
            reply = Reply(outcome.message, "chat")
        else:
            reply = Reply(outcome.question, "person", outcome.question_id)
        self.note(outcome.call_id, reply)


class ProxyWorkers(Workers):
    """A cancelled commit keeps its scope for real seconds, so no caller hangs up here."""

    is_remote = True

    def __init__(self, *given):
        super().__init__(*given)
        self._loop = asyncio.Runner()

    def start(self):
        async def start():
            policy, tools = shop.policy(self.release), shop.tools(self.release)
            driver = Proxied(policy, tools, **self.options)
            await asyncio.wait([driver.client, driver.running], return_when="FIRST_COMPLETED")
            return driver

        return self._loop.run(start())

    def stop(self, worker):
        self._loop.run(worker.close())

    def close(self):
        super().close()
        self._loop.close()

    def guard_of(self, worker):
        return worker.guard

    def wait(self, work):
        self._loop.run(work)

    def send_blocking(self, *given):
        self.wait(self.send_async(*given))

    async def send_async(self, driver, calls, answers):
        (call,) = calls
        if call.name in [tool.__name__ for tool in driver.tools]:
            with self.failing():
                options = {"thread": call.thread, "call_id": call.id}
                result = await driver.call(
                    call.name, call.args, **options, answer=answers.get(call.id)
                )
                self.note(
                    call.id, Reply(result.text, "person" if result.status == "paused" else None)
                )


class _Checkpoints(InMemorySaver):
    """A dead worker saves nothing."""

    def __init__(self, fault):
        super().__init__()
        self._fault = fault

    def put(self, *given):
        self._require_life()
        return super().put(*given)

    def put_writes(self, *given, **options):
        self._require_life()
        return super().put_writes(*given, **options)

    def _require_life(self):
        if self._fault().is_dead:
            raise JournalError("the worker has died")


class _Witness(AgentMiddleware):
    """Stands outside the guard, and notes what it makes of each call."""

    def __init__(self, workers):
        self._workers = workers

    def wrap_tool_call(self, request, handler):
        with self._watching(request):
            return self._noted(handler(request))

    async def awrap_tool_call(self, request, handler):
        with self._watching(request):
            return self._noted(await handler(request))

    def _noted(self, message):
        call_id = self._workers.ids.get(message.tool_call_id, message.tool_call_id)
        asks = "chat" if "the user will be asked" in message.text else None
        self._workers.note(call_id, Reply(message.text, asks))
        return message

    @contextmanager
    def _watching(self, request):
        workers, call_id = self._workers, request.tool_call["id"]
        thread = request.runtime.config["configurable"]["thread_id"]
        message = next(m for m in request.state["messages"][::-1] if m.type == "ai")
        turn = message.tool_calls
        if message.response_metadata.get("episem_journal", "") is None:
            # The journal was away, so nothing will show that an unanswered call never ran.
            shop.backend.model.threads[thread].lacks_commits = True
        if call_id.startswith("call_"):
            shop.backend.adopt(thread, turn, request.runtime.context["org"])
        call_id = workers.ids.get(call_id, call_id)
        workers.unfinished[thread] = [workers.ids.get(call["id"], call["id"]) for call in turn]
        workers.checkpoints[call_id] = request.runtime.execution_info.checkpoint_id
        try:
            yield
        except GraphInterrupt as pause:
            (interrupt,) = pause.args[0]
            (action,) = interrupt.value["action_requests"]
            workers.interrupts[call_id] = interrupt.id
            workers.note(call_id, Reply(f"{action['description']} {action['args']}", "person"))
            raise


@cache
def _langchain_tool(function):
    async def on_the_loop(**args):
        reply = function(**args)
        await asyncio.sleep(0)
        return reply

    return StructuredTool.from_function(
        function, on_the_loop, description=function.__name__, handle_tool_error=True
    )


def _run_for(caller):
    return {"context": {"org": caller}, "durability": "sync"}


class LangChainWorkers(Workers):
    """Each turn of the scripted model is one run of the agent. A retry resumes or replays it."""

    resumes_turns = True

    def __init__(self, *given):
        super().__init__(*given)
        self.saver = _Checkpoints(self.fault)
        self.checkpoints, self.interrupts = {}, {}
        self._next_turn, self.unfinished = {}, {}

    def start(self):
        guard = EvidenceGuard(shop.policy(self.release), **self.options)
        agent = create_agent(
            ScriptedModel(self._script),
            list(map(_langchain_tool, shop.tools(self.release))),
            middleware=[_Witness(self), guard],
            checkpointer=self.saver,
        )
        return guard, agent

    def _script(self, messages):
        return self._next_turn.pop(get_config()["configurable"]["thread_id"], "Done.")

    def guard_of(self, worker):
        return worker[0]

    def can_answer(self, call):
        return call.id in self.unfinished.get(call.thread, ())

    def would_fork(self, call):
        return call.id in self.checkpoints and not self.can_answer(call)

    def was_made(self, call):
        """A run may fail before its model speaks."""
        return call.id in self.checkpoints

    def apart(self, calls):
        """A thread has one run at a time."""
        threads = dict.fromkeys(call.thread for call in calls)
        return [list(dict.fromkeys(c for c in calls if c.thread == thread)) for thread in threads]

    def hear(self, number, thread, text):
        return self._hear(number, thread, {"messages": [("user", text)]})

    def hear_again(self, number, thread, text):
        return self._hear(number, thread, None)

    def _hear(self, number, thread, given):
        self.unfinished.pop(thread, None)
        self._next_turn.pop(thread, None)
        with self.failing():
            config = {"configurable": {"thread_id": thread}}
            state = self.worker(number)[1].invoke(given, config, **_run_for(CALLER))
            self._note_end(thread, CALLER, state)

    def send_blocking(self, worker, calls, answers):
        with self.failing():
            state = worker[1].invoke(*self._input(calls, answers), **_run_for(calls[0].caller))
            self._note_end(calls[0].thread, calls[0].caller, state)

    async def send_async(self, worker, calls, answers):
        with self.failing():
            state = await worker[1].ainvoke(
                *self._input(calls, answers), **_run_for(calls[0].caller)
            )
            self._note_end(calls[0].thread, calls[0].caller, state)

    def _input(self, calls, answers):
        first, given = calls[0], None
        place = {"thread_id": first.thread}
        self._next_turn.pop(first.thread, None)
        if first.id not in self.checkpoints:
            given = {"messages": []}
            self._next_turn[first.thread] = [
                {"name": call.name, "args": call.args, "id": call.id} for call in calls
            ]
        elif self.would_fork(first):
            place["checkpoint_id"] = self.checkpoints[first.id]
        elif answers:
            given = Command(
                resume={self.interrupts[key]: {"decisions": [answers[key]]} for key in answers}
            )
        self.unfinished[first.thread] = [call.id for call in calls]
        return given, {"configurable": place}

    def _note_end(self, thread, caller, state):
        if "__interrupt__" not in state:
            self.unfinished.pop(thread, None)
            last = state["messages"][-1]
            self.put[thread] = last.text if last.id.startswith("episem_") else None, caller


HOSTS = {"guard": GuardWorkers, "langchain": LangChainWorkers, "proxy": ProxyWorkers}
