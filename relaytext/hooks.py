"""What a lower layer needs from a higher one, which it may not import. The package's root fills this in."""

from collections.abc import Callable

#: ``str`` of a module or a function, which is the printer's job.
text_of: Callable[[object], str]
