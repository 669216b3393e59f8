"""Seeded random use of the real window, watched for crashes, hangs, errors and growth."""
