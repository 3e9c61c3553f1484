"""Learning the templates, edge signs and parameters of the worm and ShRAC."""
