"""Work on other machines, as Celery tasks: what they are, who sends them, and `agora worker`."""
