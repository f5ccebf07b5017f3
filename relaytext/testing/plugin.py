"""The pytest plugin. Every run of pytest loads it, so it imports the rest only when that is asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from relaytext.testing.golden import Golden


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("relaytext").addoption(
        "--relay-update",
        action="store_true",
        help="write the goldens of relay_golden that are missing or differ, and list unused ones",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("relay_update"):
        from relaytext.testing.ledger import Ledger

        config.pluginmanager.register(Ledger(config), "relaytext-ledger")


@pytest.fixture
def relay_golden(request: pytest.FixtureRequest) -> Golden:
    """``relay_golden.check(module_or_text, name=None)`` compares a program with a file under goldens/."""
    from relaytext.testing.golden import Golden

    return Golden(request.node)
