"""Spear: a tree search for the start order, guided by a policy network."""
