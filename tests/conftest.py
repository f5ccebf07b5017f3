import pytest
from hypothesis import HealthCheck, settings

from relaytext.cli import main

pytest_plugins = ["pytester"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def command(capsys):
    """Runs ``relaytext`` in this process, and gives its status, output and error output."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return (status, *capsys.readouterr())

    return run
