"""Tells people of trouble, once: in the log, in a metric, and through Apprise."""
