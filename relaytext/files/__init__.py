"""Programs, weights, logs and archives in files, and the guard on writing them."""
