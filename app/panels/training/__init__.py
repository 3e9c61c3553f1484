"""The Examples tab, which manages a structure's training set."""
