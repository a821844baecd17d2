"""Calibrated probabilities of steatosis and of raised stiffness from any panel. Numpy only, training included."""
