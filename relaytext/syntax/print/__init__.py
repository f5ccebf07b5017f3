"""The one layout of a program, and the styles that spell its parts."""
