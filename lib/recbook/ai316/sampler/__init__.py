"""`OrdinalSampler`: Hamiltonian Monte Carlo for an ordered-probit bilinear model."""
