"""Benchmarks of speed, accuracy and calibration. README.md lists the commands."""
