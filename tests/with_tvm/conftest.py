"""These tests ask real TVM 0.19, and are skipped without it. docs/architecture.md says how to run them."""

import pytest


@pytest.fixture(scope="session", autouse=True)
def tvm():
    pytest.importorskip("tvm.relay")
    return pytest.importorskip("tvm")
