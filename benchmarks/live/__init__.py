"""The live service under a midnight, thousands of held tasks, and kills."""
