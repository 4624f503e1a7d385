"""Starts the actors from options, and stops them in order. Everything here runs on Trio."""
