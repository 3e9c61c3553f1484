"""The NIfTI reader and the NIfTI mask writer."""
