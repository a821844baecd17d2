"""Running frozen networks: compiled by OpenVINO on the CPU, or as they are by torch."""
