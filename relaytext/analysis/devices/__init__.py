"""Which device each value is on: what the annotations say, and what follows from them."""
