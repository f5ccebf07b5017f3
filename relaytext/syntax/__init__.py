"""Reading and writing Relay text and TVM's JSON."""
