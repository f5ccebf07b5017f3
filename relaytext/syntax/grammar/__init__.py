"""The grammar's table and tokens, and what reading and printing must agree on."""
