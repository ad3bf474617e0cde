"""What people decide about live tasks, with no deploy: modes, sizes, bans, goals and deadlines."""
