"""The scripted reference agents, which calibrate the benchmark."""
