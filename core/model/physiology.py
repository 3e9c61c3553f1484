"""The plausible ranges of the patient's height, weight and heart rate."""

PHYSIOLOGY_RANGES = {"height_cm": (30, 250), "weight_kg": (0.5, 400), "heart_rate_bpm": (20, 300)}
"""The inclusive ranges, by the name of the field in `SeriesMetadata` and of the column in a cases table."""
