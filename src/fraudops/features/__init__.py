"""From transactions to the numbers that a model reads."""
