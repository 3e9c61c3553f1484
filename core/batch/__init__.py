"""Scheduling a job over many cases, on this machine or on a cluster, and resuming an interrupted run."""
