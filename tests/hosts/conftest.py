import pytest

from episem_guard import Policy
from tests.hosts import drivers
from tests.hosts.adapter_drivers import OpenAIAgents, PydanticAI
from tests.hosts.proxy_driver import Proxied

BLOCKING, ASYNC = drivers.BLOCKING, [*drivers.ASYNC, Proxied, PydanticAI, OpenAIAgents]


async def _starter(kind):
    started = []

    def start(policy, tools, **options):
        started.append(kind(Policy.parse(policy), tools, **options))
        return started[-1]

    start.kind = kind
    yield start
    for driver in started:
        await driver.close()


@pytest.fixture(params=BLOCKING + ASYNC, ids=lambda kind: kind.__name__)
async def host(request):
    """Starts a driver from a policy's text, plain functions and the guard's options."""
    async for start in _starter(request.param):
        yield start


@pytest.fixture(params=ASYNC, ids=lambda kind: kind.__name__)
async def async_host(request):
    async for start in _starter(request.param):
        yield start


@pytest.fixture
def retrying(host):
    """A host that can be given the same call again."""
    drivers.skip_unless_it_retries(host)
    return host
