"""The folder of a run: its format, its migrations, and its records as tables."""
