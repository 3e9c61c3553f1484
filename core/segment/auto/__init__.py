"""The default method, which uses learned pose regression and boundary costs."""
