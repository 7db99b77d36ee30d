"""The object that gets registered, and everything that scoring needs."""
