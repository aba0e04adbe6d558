name: movielens
path: null  # a zip, a folder or the ratings file
users: 6000
movies: most_rated  # or random
ridge: 0.05
sweeps: 30
centre: false
rescale: true  # so that θ has the scale of the default prior
