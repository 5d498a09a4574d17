"""The guard in a hand-built graph."""

from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from payment_tools import POLICY, TOOLS
from scripted_clerk import REQUEST, model, show

from episem_guard import EvidenceGuard

guard = EvidenceGuard(POLICY)
tools = ToolNode(TOOLS, wrap_tool_call=guard.wrap_tool_call, awrap_tool_call=guard.awrap_tool_call)


def think(state):
    return {"messages": [model.bind_tools(TOOLS).invoke(state["messages"])]}


graph = StateGraph(MessagesState)
graph.add_node("think", think).add_node("tools", tools)
graph.add_edge(START, "think").add_conditional_edges("think", tools_condition)
graph.add_edge("tools", "think")
graph.compile().invoke(REQUEST)

show(guard)
