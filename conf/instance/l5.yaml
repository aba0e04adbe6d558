name: l5
