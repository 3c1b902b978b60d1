"""Model architectures behind one interface, with calibration and ensemble voting."""
