"""TVM's JSON node graph, for whole programs and for the metadata of a text."""
