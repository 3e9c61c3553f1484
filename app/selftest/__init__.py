"""The checks of `wormtrail selftest`. Each runs on synthetic data, and compares with its ground truth."""
