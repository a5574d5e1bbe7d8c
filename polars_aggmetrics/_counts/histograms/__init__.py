"""Bounded histograms of scores, which merge in any order."""
