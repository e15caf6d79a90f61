def included(x):
    return burn(x)  # @included
