"""Reading and writing Relay text and TVM's JSON. The files here are the entry points."""
