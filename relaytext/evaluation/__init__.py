"""Running programs, on numpy."""
