"""Tools for testing compiler passes: golden files, random programs and a reducer.

``strategies`` needs hypothesis and the ``relay_golden`` fixture needs pytest. ``reduce`` needs neither.
"""
