def shares(counts):
    return counts / counts.sum()
