"""From a scored payment to a decision and its cause."""
