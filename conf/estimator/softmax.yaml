name: softmax
chains: 4
warmup: 300
draws: 1000
