import pytest

from liverd.daemon.hl7.listener import Hl7Listener
from tests.hl7.messages import Site
from tests.support.environment import free_port


@pytest.fixture
def site(settings, database):
    return Site(settings, database)


@pytest.fixture
def listen(site):
    """Start a listener with these `[hl7]` keys, and return it with its `port`."""
    started = []

    def start(limits=None, **hl7):
        site.configure(hl7={"port": free_port(), **hl7}, limits=limits or {})
        started.append(listener := Hl7Listener(site.settings, site.database))
        listener.port = site.settings.hl7.port
        listener.start()
        return listener

    yield start
    for listener in started:
        listener.stop()
