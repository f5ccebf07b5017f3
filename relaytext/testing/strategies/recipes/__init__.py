"""Plausible attributes and arguments for each operator that well-typed programs use.

A recipe need not be right, since the type rule refuses what does not fit, and it leaves out the arguments
that the rule can infer. But it must keep clear of the calls that TVM wrongly refuses or gives a wrong type.
"""

from relaytext.testing.strategies.recipes.book import RECIPES
from relaytext.testing.strategies.recipes.layers import LAYERS
from relaytext.testing.strategies.recipes.tensors import ANY_CALL, as_it_comes, binary

__all__ = ["ANY_CALL", "LAYERS", "RECIPES", "as_it_comes", "binary"]
