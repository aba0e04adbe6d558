name: instance
