# The encoder's own: best for the one that ships with the package, and paper for any other.
defaults: [paper, _self_]
