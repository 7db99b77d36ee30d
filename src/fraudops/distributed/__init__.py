"""Spark. Executors run the same code as one machine, each on its part of the rows."""
