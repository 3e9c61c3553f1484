"""The Segment tab: running a method, replaying its search and reviewing its result."""
