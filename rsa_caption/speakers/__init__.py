"""S0: what a speaker must offer, and the CNN and LSTM speaker that we train."""
