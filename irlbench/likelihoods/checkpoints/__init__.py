"""The walls that decisions on fixed arms put around the unseen rewards, at all rounds or at some."""
