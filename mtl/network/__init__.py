"""The CNNs over an encoder's vectors, the heads, and the losses of sharing."""
