"""The Worklist dock, for reviewing a cohort case by case."""
