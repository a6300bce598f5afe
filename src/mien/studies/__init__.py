"""Experiments on dials: a plan of runs, a tidy table and a report."""
