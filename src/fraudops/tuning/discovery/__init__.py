"""Finding hidden entities, and the further features that pay, on the rows before the test."""

from fraudops.tuning.discovery.entities import with_columns
from fraudops.tuning.discovery.refinement import JudgedRows, Refined, refine, standard

__all__ = ["JudgedRows", "Refined", "refine", "standard", "with_columns"]
