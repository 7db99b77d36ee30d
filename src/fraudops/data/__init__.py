"""Reading, typing, validating, storing and splitting transactions."""
