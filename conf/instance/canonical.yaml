name: canonical
gap: 0.5
