"""Spear's hot loops. Any change to this folder has them compiled again."""
