"""Three workers on one journal, for each host. Workers 0 and 1 block, and worker 2 is async."""

import asyncio
from contextlib import contextmanager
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
from episem_guard.scripted import ScriptedModel
from tests.hosts.proxy_driver import Proxied
from tests.simulation import shop

WORKERS = 3
OPTIONS = {"lock_timeout": 20, "query_timeout": 60, "recovery_timeout": 60}


class Reply(NamedTuple):
    text: str
    """For the model or, if the call is paused, for the reviewer."""
    is_paused: bool = False


class ToolError(Exception):
    """What the shop's tools raise."""


class Workers:
    hears = edits = hangs_up = True
    has_turns = False
    """The host knows which calls were made without sight of each other's replies."""

    def __init__(self, url, release, fault):
        self.url, self.release, self.fault = url, release, fault
        self.replies = {}
        """For each call that reached the guard in this step, a `Reply` for each time it did."""
        self._running = {}

    def worker(self, number):
        if number % WORKERS not in self._running:
            self._running[number % WORKERS] = self.start()
        return self._running[number % WORKERS]

    def restart(self, *numbers):
        for number in numbers or list(self._running):
            if number in self._running:
                self.stop(self._running.pop(number))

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
        return Guard(policy, tools, journal=self.url, **OPTIONS)

    def hear(self, number, thread, text):
        """Whether it went through. An application that is told otherwise does not go on."""
        with self.failing():
            self.worker(number).conversation(thread).hear(text)
            return True
        return False

    hear_again = hear

    def send_blocking(self, guard, calls, answers):
        (call,) = calls
        with self.failing():
            send = guard.conversation(call.thread).call
            self._note(send(call.name, call.args, call_id=call.id, answer=answers.get(call.id)))

    async def send_async(self, guard, calls, answers):
        (call,) = calls
        with self.failing():
            send, answer = guard.conversation(call.thread).acall, answers.get(call.id)
            self._note(await send(call.name, call.args, call_id=call.id, answer=answer))

    def _note(self, outcome):
        is_paused = outcome.status == "paused"
        text = f"{outcome.question} {outcome.args}" if is_paused else outcome.message
        self.note(outcome.call_id, Reply(text, is_paused))


class ProxyWorkers(Workers):
    """A cancelled commit keeps its scope for real seconds, so no caller hangs up here."""

    hears = edits = hangs_up = False

    def __init__(self, *given):
        super().__init__(*given)
        self._loop = asyncio.Runner()

    def start(self):
        async def start():
            policy, tools = shop.policy(self.release), shop.tools(self.release)
            driver = Proxied(policy, tools, journal=self.url, **OPTIONS)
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
                self.note(call.id, Reply(result.text, result.status == "paused"))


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
        self._workers.note(message.tool_call_id, Reply(message.text))
        return message

    @contextmanager
    def _watching(self, request):
        workers, call_id = self._workers, request.tool_call["id"]
        workers.checkpoints[call_id] = request.runtime.execution_info.checkpoint_id
        try:
            yield
        except GraphInterrupt as pause:
            (interrupt,) = pause.args[0]
            (action,) = interrupt.value["action_requests"]
            workers.interrupts[call_id] = interrupt.id
            workers.note(call_id, Reply(f"{action['description']} {action['args']}", True))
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


class LangChainWorkers(Workers):
    """Each turn of the scripted model is one run of the agent. A retry resumes or replays it."""

    has_turns = True

    def __init__(self, *given):
        super().__init__(*given)
        self.saver = _Checkpoints(self.fault)
        self.checkpoints, self.interrupts = {}, {}
        self._next_turn, self._unfinished = {}, {}

    def start(self):
        guard = EvidenceGuard(shop.policy(self.release), journal=self.url, **OPTIONS)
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
        return call.id in self._unfinished.get(call.thread, ())

    def would_fork(self, call):
        return call.id in self.checkpoints and not self.can_answer(call)

    def apart(self, calls):
        """A thread has one run at a time."""
        threads = dict.fromkeys(call.thread for call in calls)
        return [list(dict.fromkeys(c for c in calls if c.thread == thread)) for thread in threads]

    def hear(self, number, thread, text):
        return self._hear(number, thread, {"messages": [("user", text)]})

    def hear_again(self, number, thread, text):
        return self._hear(number, thread, None)

    def _hear(self, number, thread, given):
        self._unfinished.pop(thread, None)
        self._next_turn.pop(thread, None)
        with self.failing():
            config = {"configurable": {"thread_id": thread}}
            self.worker(number)[1].invoke(given, config, durability="sync")
            return True
        return False

    def send_blocking(self, worker, calls, answers):
        with self.failing():
            state = worker[1].invoke(*self._input(calls, answers), durability="sync")
            self._note_end(calls, state)

    async def send_async(self, worker, calls, answers):
        with self.failing():
            state = await worker[1].ainvoke(*self._input(calls, answers), durability="sync")
            self._note_end(calls, state)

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
        self._unfinished[first.thread] = [call.id for call in calls]
        return given, {"configurable": place}

    def _note_end(self, calls, state):
        if "__interrupt__" not in state:
            del self._unfinished[calls[0].thread]


HOSTS = {"guard": GuardWorkers, "langchain": LangChainWorkers, "proxy": ProxyWorkers}
