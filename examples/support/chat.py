"""A support chat in the terminal, with a login, guarded reads, the user's yes and a reviewer.

    pip install langgraph-checkpoint-sqlite
    python chat.py [--model openai:gpt-4o]

Stop it whenever you like. When you start it again, it goes on where it was.
"""

import argparse
import shlex
from contextlib import closing, suppress
from pathlib import Path

import help_desk
import scripted_agent
from langchain.agents import create_agent
from langgraph.checkpoint.sqlite import SqliteSaver

from episem_guard import EvidenceGuard

POLICY = Path(__file__).with_name("support.yaml")
PROMPT = (
    "You are a shop's support agent. Log the customer in first. Make a change as soon as they ask"
    " for it: the system asks them to confirm it."
)


def chat(agent, guard, thread_id, journal):
    config = {"configurable": {"thread_id": thread_id}}
    # With None, the agent goes on with the call that it was stopped or paused at.
    request = None
    while True:
        if request is not None or agent.get_state(config).next:
            state = agent.invoke(request, config)
            if "__interrupt__" in state:
                for question in guard.questions(thread_id):
                    print(f"A reviewer has to approve this: {question.text}")
                    print(f"  episem-guard questions approve {question.id} --by NAME", end=" ")
                    print("--journal", shlex.quote(journal))
                input("Run that in another terminal, then press Enter here. ")
                request = None
                continue
            print("Agent:", state["messages"][-1].text)
        text = input("You: ").strip()
        request = {"messages": [("user", text)]} if text else None


def main():
    parser = argparse.ArgumentParser(description="A guarded support chat. Ctrl-D ends it.")
    parser.add_argument("--model", help="a LangChain model's name; by default, a scripted one")
    parser.add_argument("--thread", default="chat-1", help="the conversation to go on with")
    parser.add_argument(
        "--folder", type=Path, default="support-chat", help="its files; delete it to start afresh"
    )
    options = parser.parse_args()
    folder = options.folder.resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    journal = f"sqlite:///{folder / 'journal.db'}"
    with (
        closing(EvidenceGuard(POLICY, journal=journal)) as guard,
        SqliteSaver.from_conn_string(str(folder / "checkpoints.db")) as saver,
        suppress(EOFError, KeyboardInterrupt),
    ):
        agent = create_agent(
            options.model or scripted_agent.model,
            help_desk.tools(folder / "orders.json"),
            system_prompt=PROMPT,
            middleware=[guard],
            checkpointer=saver,
        )
        print("Ask about an order." if options.model else scripted_agent.HELP)
        chat(agent, guard, options.thread, journal)
    print()


if __name__ == "__main__":
    main()
