"""The investigators' desk: the queue of reviews, the verdicts on them, and the pages for both."""
