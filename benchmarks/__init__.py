"""Timings of skinnb beside the plain library stack. Run with ``make bench`` on an idle machine."""
