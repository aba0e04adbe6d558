name: paper
beta: null
gamma: null
simplices: 16
