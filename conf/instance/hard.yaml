name: hard
angle: 0.01
