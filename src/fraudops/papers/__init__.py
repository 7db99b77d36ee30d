"""A paper's figures, beside ours under its own protocol and under the leak-free one."""

from fraudops.papers.reproduction import reproduce

__all__ = ["reproduce"]
