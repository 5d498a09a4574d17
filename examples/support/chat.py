"""A support chat with login, guarded reads, consent and an approval threshold.

Every turn gets a new guard and a new agent, as it might on another worker. Only two SQLite files
are shared: the guard's journal and the agent's checkpoints. Needs `langgraph-checkpoint-sqlite`.
"""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from help_desk import REFUNDS, TOOLS
from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from episem_guard import EvidenceGuard
from episem_guard.scripted import ScriptedModel, call

POLICY = Path(__file__).with_name("support.yaml")

# What the user says, and the calls that a careless scripted model then makes.
CHAT = {
    "Show me order A-1.": [call("get_order", order_id="A-1")],
    "I am ada@example.com, and my code is 4821.": [
        call("log_in", email="ada@example.com", code="4821"),
        call("get_order", order_id="A-1"),
    ],
    "What is in order B-1?": [call("get_order", order_id="B-1")],
    "NO. Do not refund the kettle.": [call("refund", order_id="A-1", amount=40)],
    "Yes, refund the kettle after all.": [
        call("refund", order_id="A-1", amount=40),
        call("refund", order_id="A-2", amount=100),  # the yes has been spent
    ],
    "Yes, and refund the sofa.": [call("refund", order_id="A-2", amount=900)],
}


def take_turn(folder, request, script):
    """Prints what the model was told, and returns the question for a supervisor, if any."""
    guard = EvidenceGuard(POLICY, journal=f"sqlite:///{folder}/journal.db")
    with closing(guard), SqliteSaver.from_conn_string(f"{folder}/checkpoints.db") as saver:
        agent = create_agent(ScriptedModel(script), TOOLS, middleware=[guard], checkpointer=saver)
        question = None
        for update in agent.stream(request, {"configurable": {"thread_id": "chat-1"}}):
            for message in update.get("tools", {}).get("messages", []):
                print(f"  {message.name}:", message.text.replace("\n", "\n    "))
            for interrupt in update.get("__interrupt__", []):
                question = interrupt.value["action_requests"][0]["description"]
        return question


with TemporaryDirectory() as folder:
    for text, script in CHAT.items():
        print("User:", text)
        if question := take_turn(folder, {"messages": [("user", text)]}, script):
            print("Supervisor approves:", question)  # your approval UI goes here
            take_turn(folder, Command(resume={"decisions": [{"type": "approve"}]}), script)

print("Refunds:", REFUNDS)
