name: gaussian
