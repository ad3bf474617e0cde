"""Two advantage actor-critic agents (Che and others, 2020): one starts tasks, the other switches nodes on and off."""
