"""Assigning lessons as homework, and marking the submissions."""
