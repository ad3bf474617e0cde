"""Qin2 (Guan and Ababei): a small network for instance types that a job never ran on, and D-choices placement."""
