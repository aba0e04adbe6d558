"""What a log says of θ. Each package turns a learner and its log into arrays, and works on those."""
