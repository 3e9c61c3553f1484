"""The study browser: a searchable list of patients, studies and series."""
