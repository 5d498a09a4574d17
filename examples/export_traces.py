"""Each attempted commit as an OpenTelemetry span. Needs `opentelemetry-sdk`."""

from langchain.agents import create_agent
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
from payment_tools import POLICY, TOOLS
from scripted_clerk import REQUEST, model

from episem_guard import EvidenceGuard

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(ConsoleSpanExporter()))  # or an OTLP exporter
trace.set_tracer_provider(provider)

agent = create_agent(model, TOOLS, middleware=[EvidenceGuard(POLICY, trace_values=True)])
agent.invoke(REQUEST)
provider.shutdown()
