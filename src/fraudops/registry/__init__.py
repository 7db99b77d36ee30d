"""Versions, the champion, promotion, and sharing between copies of a workspace."""
