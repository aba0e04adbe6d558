name: pair
separation: 1.0  # in units of σ/√λ; 0 is the instance's own θ
oracle: false  # keep the best arm and its mean
