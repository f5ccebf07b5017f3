"""The parser, and the builders that make nodes for the grammar's rules."""
