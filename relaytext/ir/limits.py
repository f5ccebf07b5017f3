"""The limits on what can be read, built and printed. docs/limits.md explains them."""

from relaytext.errors import RelayValueError

#: Types, patterns and attribute values are handled by recursion, at most three frames a level.
MAX_DEPTH = 250
#: Blocks are not, but their indentation makes the text quadratic in their depth.
MAX_BLOCKS = 500
#: A type or attribute value that shares its parts is written out in full, so its unfolded size is bounded.
MAX_PARTS = 2_000_000
#: An absent ``meta[...]`` keeps its index, which can leave this many empty slots in a table.
MAX_META_INDEX = 1_000_000
#: The characters of a text, without its metadata.
MAX_CODE = 256_000_000
#: The tokens on one line, which leaves room for 100,000 parameters with their types and devices.
MAX_LINE_TOKENS = 1_500_000
#: The characters of one tensor type or one device.
MAX_COARSE_TOKEN = 1_000_000
#: The characters of one number. Converting a long one takes quadratic time.
MAX_DIGITS = 400


def check_extent(what: str, depth: int, parts: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise RelayValueError(f"this {what} is nested more than {MAX_DEPTH} deep")
    if parts > MAX_PARTS:
        raise RelayValueError(f"this {what} has more than {MAX_PARTS:,} parts")
